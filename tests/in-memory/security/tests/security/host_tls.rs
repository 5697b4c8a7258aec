use std::fs;

use batchling_security::{Authority, Identity, Secured};
use batchling_std::{Producer, Tls};
use batchling_testkit::Listener;
use rustls::ALL_VERSIONS;
use rustls::version::TLS13;

use super::*;

fn trusting(ca: &Authority) -> Tls {
    Tls::ca_pem(&ca.pem).unwrap()
}

fn serve(identity: &Identity, clients: Option<&Authority>) -> Listener {
    Secured::new(&cluster(1), &TLS13, identity, clients).listen()
}

fn send_to(listener: &Listener, tls: Tls) -> Result<(), Error> {
    send_from_host(Producer::builder(Config::new(listener.bootstrap())).tls(tls))
}

/// The first trouble that a producer has beyond connecting.
fn trouble(builder: batchling_std::Builder) -> Cause {
    let producer = builder.flush_on_drop(Duration::ZERO).connect().unwrap();
    producer.topic("t").unwrap().send(Record::new("value")).unwrap();
    let mut causes = (0..6000).filter_map(|_| match producer.flush(Duration::from_millis(20)) {
        Err(Error::TimedOut(trouble)) => Some(trouble?.cause()),
        other => panic!("{other:?}"),
    });
    causes.find(|&cause| cause != Cause::StillConnecting).unwrap()
}

#[test]
fn large_records_cross_tls_1_2_and_1_3_with_an_intermediate_ca() {
    let ca = Authority::new("root");
    for version in ALL_VERSIONS {
        let cluster = cluster(1);
        let listener = Secured::new(&cluster, version, &ca.intermediate().issue(), None).listen();
        let producer = Producer::builder(Config::new(listener.bootstrap())).tls(trusting(&ca)).connect().unwrap();
        let values = ["a", "b", "c"].map(|letter| letter.repeat(300_000));
        values.iter().for_each(|value| producer.topic("t").unwrap().send(Record::new(value)).unwrap());
        producer.close(PATIENCE).unwrap();
        assert!(cluster.values("t") == values);
    }
}

#[test]
fn each_flaw_in_a_certificate_is_refused_by_name() {
    let ca = Authority::new("root");
    for flaw in Flaw::ALL {
        for version in ALL_VERSIONS {
            let cluster = cluster(1);
            let listener = Secured::new(&cluster, version, &ca.issue_with(flaw), None).listen();
            assert_eq!(kept(send_to(&listener, trusting(&ca))), refusal(flaw));
            assert_eq!(cluster.requests(), []);
        }
    }
}

#[test]
fn a_ca_with_the_right_name_and_another_key_is_refused() {
    let listener = serve(&Authority::new("root").issue(), None);
    assert_eq!(kept(send_to(&listener, trusting(&Authority::new("root")))), refusal(Flaw::WrongCa));
}

#[test]
fn accepting_any_name_waives_nothing_else() {
    let ca = Authority::new("root");
    for flaw in Flaw::ALL {
        let sent = send_to(&serve(&ca.issue_with(flaw), None), trusting(&ca).danger_accept_any_name());
        assert_eq!(kept(sent), if flaw == Flaw::WrongName { Ok(()) } else { refusal(flaw) });
    }
}

#[test]
fn accepting_any_name_leaves_a_config_of_ones_own_its_verifier() {
    let ca = Authority::new("root");
    let builder = rustls::ClientConfig::builder_with_provider(batchling_security::provider());
    let roots = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(ca.roots());
    let tls = Tls::from(roots.with_no_client_auth()).danger_accept_any_name();
    assert_eq!(send_to(&serve(&ca.issue(), None), tls.clone()), Ok(()));
    for flaw in Flaw::ALL {
        assert_eq!(kept(send_to(&serve(&ca.issue_with(flaw), None), tls.clone())), refusal(flaw));
    }
}

#[test]
fn mutual_tls_needs_a_certificate_from_the_right_ca() {
    let ca = Authority::new("root");
    let refused = Err(Cause::Tls(TlsFailure::ClientCertificate));
    let showing = |client: Identity| trusting(&ca).client_pem(client.chain, client.key).unwrap();
    for version in ALL_VERSIONS {
        let listener = Secured::new(&cluster(1), version, &ca.issue(), Some(&ca)).listen();
        assert_eq!(send_to(&listener, showing(ca.intermediate().issue())), Ok(()));
        assert_eq!(kept(send_to(&listener, trusting(&ca))), refused);
        assert_eq!(kept(send_to(&listener, showing(ca.issue_with(Flaw::WrongCa)))), refused);
        assert_eq!(kept(send_to(&listener, showing(ca.issue_with(Flaw::Expired)))), refused);
    }
}

#[test]
fn tls_on_one_side_only_is_named() {
    let ca = Authority::new("root");
    let (plain, secure) = (cluster(1).listen().unwrap(), serve(&ca.issue(), None));
    let builder = |listener: &Listener| Producer::builder(Config::new(listener.bootstrap()));
    assert_eq!(trouble(builder(&plain).tls(trusting(&ca))), Cause::Tls(TlsFailure::NotTls));
    assert_eq!(trouble(builder(&secure)), Cause::ExpectsTls);
}

#[test]
fn pem_files_work_however_they_were_saved() {
    let ca = Authority::new("root");
    let (listener, client) = (serve(&ca.issue(), Some(&ca)), ca.intermediate().issue());
    let folder = tempfile::tempdir().unwrap();
    let (roots, store) = (folder.path().join("ca.pem"), folder.path().join("client.pem"));
    let styles: [fn(&str) -> String; 6] = [
        |pem| pem.into(),
        |pem| format!("\u{feff}{}", pem.replace('\n', "\r\n")),
        |pem| pem.trim_end().replace('\n', " "),
        |pem| pem.replace('\n', ""),
        |pem| pem.replace('\n', "\n\n    "),
        |pem| pem.replace("-----BEGIN", "Bag Attributes\n    friendlyName: café\n-----BEGIN"),
    ];
    for style in styles {
        fs::write(&roots, style(&(Authority::new("another").pem + &ca.pem))).unwrap();
        fs::write(&store, style(&format!("{}{}", client.key, client.chain))).unwrap();
        assert_eq!(send_to(&listener, Tls::ca_file(&roots).unwrap().client_files(&store, &store).unwrap()), Ok(()));
    }
}

#[test]
fn a_file_that_cannot_serve_says_why() {
    let ca = Authority::new("root");
    let (client, folder) = (ca.issue(), tempfile::tempdir().unwrap());
    let huge = folder.path().join("huge.pem");
    fs::File::create(&huge).unwrap().set_len(1 << 30).unwrap();
    let with_key = |key: &str| trusting(&ca).client_pem(&client.chain, key);
    let cases = [
        (Tls::ca_file(folder.path().join("missing.pem")), "missing.pem: "),
        (Tls::ca_file(&huge), "huge.pem: the file is over 16 MiB"),
        (Tls::ca_file(&ca.pem), "PEM text, not a path"),
        (Tls::ca_pem(""), "it is empty"),
        (Tls::ca_pem(&client.key), "there is no certificate"),
        (Tls::ca_pem("<html>"), "not PEM, PKCS12, JKS or a DER certificate"),
        (Tls::ca_pem(&ca.pem[..200]), "damaged"),
        (Tls::ca_pem(client.key.replace("PRIVATE KEY", "CERTIFICATE")), "damaged"),
        (with_key(&client.chain), "no PEM private key"),
        (with_key(&client.key.replace("PRIVATE", "ENCRYPTED PRIVATE")), "the key is encrypted"),
        (
            with_key(&client.key.replacen(
                "KEY-----",
                "KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: DES-EDE3-CBC,00",
                1,
            )),
            "the key is encrypted",
        ),
        (with_key(&ca.issue().key), "does not belong to the client certificate"),
    ];
    for (result, wanted) in cases {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(wanted), "{message}");
    }
}
