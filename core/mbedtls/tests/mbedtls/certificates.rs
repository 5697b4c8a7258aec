use batchling_mbedtls::Error as SetupError;
use batchling_security::Flaw;
use rcgen::{KeyPair, PKCS_ECDSA_P384_SHA384};

use super::*;

fn refusal(flaw: Flaw) -> Result<(), TlsFailure> {
    Err(match flaw {
        Flaw::WrongCa => TlsFailure::UnknownIssuer,
        Flaw::WrongName => TlsFailure::WrongName,
        Flaw::Expired => TlsFailure::Expired,
        Flaw::SignedByLeaf => TlsFailure::BadCertificate,
    })
}

fn each_kind_of_ca() -> [Authority; 3] {
    let p384 = Authority::with_keys("P-384", || KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384).unwrap());
    [Authority::new("P-256"), p384, Authority::rsa("RSA")]
}

#[test]
fn any_of_several_cas_is_trusted_and_each_flaw_is_refused_by_name() {
    let (mut heap, cas) = (heap(), each_kind_of_ca());
    let der = cas.each_ref().map(|ca| &ca.der[..]).concat();
    let tls = Tls::new(&mut *heap, &der, random, clock).unwrap();
    for (ca, namesake) in cas.iter().zip(each_kind_of_ca()) {
        assert_outcome(&tls, &ca.intermediate().issue(), Ok(()));
        assert_outcome(&tls, &namesake.issue(), Err(TlsFailure::UnknownIssuer));
        assert_outcome(&tls, &ca.intermediate_until(2025).issue(), Err(TlsFailure::Expired));
        Flaw::ALL.into_iter().for_each(|flaw| assert_outcome(&tls, &ca.issue_with(flaw), refusal(flaw)));
    }
}

#[test]
fn an_address_is_checked_but_is_not_sent_as_a_name() {
    let (mut heap, ca) = (heap(), Authority::new("root"));
    let tls = trusting(&mut *heap, &ca);
    for (host, address) in [("127.0.0.1", "127.0.0.1:9092"), ("::1", "[::1]:9092"), ("one.test", "one.test:9092")] {
        for (name, expected) in [(host, Ok(())), ("127.0.0.2", Err(Cause::Tls(TlsFailure::WrongName)))] {
            let cluster = cluster();
            cluster.move_broker(1, &format!("{host}:9092"));
            for server in servers(&cluster, &ca.issue_for(&[name]), None) {
                let (simulation, written) = (Simulation::new(&server), Default::default());
                let transport = streams::Tapped { transport: simulation.transport(), written: &written };
                assert_eq!(run(&simulation, Config::battery(address), tls.over(transport), send), expected, "{host}");
                let is_sent = written.take().windows(host.len()).any(|bytes| bytes == host.as_bytes());
                assert_eq!(is_sent, host == "one.test", "{host}");
            }
        }
    }
}

#[test]
fn a_client_logs_in_by_each_kind_of_certificate_and_is_told_when_it_has_none_that_serves() {
    let (mut heap, ca) = (heap(), Authority::new("root"));
    for clients in each_kind_of_ca() {
        let servers = servers(&cluster(), &ca.issue(), Some(&clients));
        let refused = Err(Cause::Tls(TlsFailure::ClientCertificate));
        for (identity, expected) in [(clients.intermediate().issue(), Ok(())), (ca.issue(), refused)] {
            let (chain, key) = identity.to_der();
            let tls = trusting(&mut *heap, &ca).client_certificate(&chain, &key).unwrap();
            servers.iter().for_each(|server| assert_eq!(send_to(server, &tls), expected));
        }
        let tls = trusting(&mut *heap, &ca);
        servers.iter().for_each(|server| assert_eq!(send_to(server, &tls), refused));
    }
}

#[test]
fn a_running_producer_takes_a_new_ca_and_keeps_its_records() {
    let (mut heap, cluster, [old, new]) = (heap(), cluster(), ["old", "new"].map(Authority::new));
    let simulation = Simulation::new(&servers(&cluster, &new.issue(), None)[0]);
    let (producer, mut runner) =
        simulation.producer_and_runner(Config::new(Cluster::BOOTSTRAP), Memory::<16, 8>::CAPACITY);
    for (ca, values) in [(old, 0), (new, 2)] {
        producer.topic("t").unwrap().try_send(Record::new("value")).unwrap();
        simulation.run_for(PATIENCE, runner.run(trusting(&mut *heap, &ca).over(simulation.transport())));
        assert_eq!(cluster.values("t").len(), values);
    }
}

#[test]
fn records_wait_while_the_clock_is_not_set_or_is_behind() {
    let (mut heap, ca) = (heap(), Authority::new("root"));
    let tls = trusting(&mut *heap, &ca);
    for (year, outcome) in
        [(None, Err(TlsFailure::NoClock)), (Some(1970), Err(TlsFailure::NotYetValid)), (Some(2030), Ok(()))]
    {
        YEAR.set(year);
        assert_outcome(&tls, &ca.issue(), outcome);
    }
}

#[test]
fn without_a_clock_only_expiry_since_the_known_date_goes_unnoticed() {
    let (mut heap, ca) = (heap(), Authority::new("root"));
    let tls = trusting(&mut *heap, &ca).danger_without_clock();
    for year in [2010, 2030] {
        YEAR.set(Some(year));
        assert_outcome(&tls, &ca.intermediate().issue(), Ok(()));
        // The leaf starts in 2020, which shows that its CA has expired.
        assert_outcome(&tls, &ca.intermediate_until(2015).issue(), Err(TlsFailure::Expired));
        for flaw in Flaw::ALL {
            let expected = if (flaw, year) == (Flaw::Expired, 2010) { Ok(()) } else { refusal(flaw) };
            assert_outcome(&tls, &ca.issue_with(flaw), expected);
        }
    }
}

#[test]
fn unusable_certificates_and_keys_are_refused_at_once() {
    let (mut heap, ca) = (heap(), Authority::new("root"));
    let with_trailer = [&ca.der[..], &[0xff; 8]].concat();
    for cas in [&[], ca.pem.as_bytes(), &ca.der[..100], &with_trailer] {
        assert_eq!(Tls::new(&mut *heap, cas, random, clock).unwrap_err(), SetupError::BadCa);
    }
    let (identity, (_, other_key)) = (ca.issue(), ca.issue().to_der());
    let (chain, key) = identity.to_der();
    let cases: [(&[u8], &[u8], _); 6] = [
        (identity.chain.as_bytes(), &key, SetupError::BadCertificate),
        (&[], &key, SetupError::BadCertificate),
        (&chain.repeat(12), &key, SetupError::ChainTooLong),
        (&chain, identity.key.as_bytes(), SetupError::BadKey),
        (&chain, &[], SetupError::BadKey),
        (&chain, &other_key, SetupError::WrongKey),
    ];
    for (chain, key, error) in cases {
        assert_eq!(trusting(&mut *heap, &ca).client_certificate(chain, key).unwrap_err(), error);
    }
}
