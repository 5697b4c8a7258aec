//! Trust stores, key stores and encrypted keys.

use std::fs;

use batchling_kafka::PATIENCE;
use batchling_std::{Cause, Config, Producer, Record, Tls, TlsFailure};

use crate::{KAFKA, SECRET, all_deliver, path, produce, property_file, refused};

const TRUST_STORES: [&str; 3] = ["trust-pkcs12.jks", "trust.jks", "trust-openssl.p12"];
const KEY_STORES: [&str; 4] = ["openssl.p12", "legacy.pfx", "keytool.p12", "encrypted.both"];

/// The certificate, and its key.
const ENCRYPTED_KEYS: [(&str, &str); 5] =
    [("v1", "aes"), ("v1", "des"), ("v1", "pbe"), ("v1", "traditional"), ("p521", "traditional-521")];

fn trust_store(file: &str, password: &str) -> String {
    format!("ssl.truststore.location={file}\nssl.truststore.password={password}")
}

fn key_store(file: &str, password: &str) -> String {
    format!("ssl.ca.location=ca.pem\nssl.keystore.location={file}\nssl.keystore.password={password}")
}

fn key((chain, key): (&str, &str), password: &str) -> String {
    let files = format!("ssl.certificate.location={chain}.pem\nssl.key.location={key}.key");
    format!("ssl.ca.location=ca.pem\n{files}\nssl.key.password={password}")
}

#[test]
fn each_kind_of_trust_store_delivers() {
    let open = ["trust.jks", "ca.der"].map(|file| trust_store(file, ""));
    all_deliver(TRUST_STORES.map(|file| trust_store(file, SECRET)).into_iter().chain(open).map(|lines| ("V1", lines)));
}

#[test]
fn each_kind_of_key_store_and_key_delivers() {
    let jks = key_store("keys.jks", SECRET) + "\nssl.key.password=Hunter2-key";
    let others = [jks, key_store("open.p12", ""), key(("v1", "v1"), ""), key(("p521", "p521"), "")];
    let all = KEY_STORES.map(|file| key_store(file, SECRET)).into_iter().chain(others);
    let all = all.chain(ENCRYPTED_KEYS.map(|files| key(files, SECRET))).map(|lines| ("MUTUAL", lines));
    all_deliver(all.chain([("MUTUALOLD", key_store("keytool.p12", SECRET)), ("MUTUALOLD", key(("p521", "p521"), ""))]));
}

#[test]
fn a_wrong_or_missing_password_is_named_and_never_shown() {
    let wrong = "Hunter2-wrong";
    let stores = TRUST_STORES.map(|file| trust_store(file, wrong)).into_iter();
    let stores = stores.chain(KEY_STORES.into_iter().chain(["keys.jks"]).map(|file| key_store(file, wrong)));
    for lines in stores.chain(ENCRYPTED_KEYS.map(|files| key(files, wrong))) {
        refused("MUTUAL", &lines).exits(2).saying("password is wrong");
    }
    refused("MUTUAL", &key_store("keys.jks", SECRET)).exits(2).saying("keys.jks: the key's password is wrong");
    let missing = [key_store("keys.jks", ""), key_store("openssl.p12", ""), key(("v1", "aes"), "")];
    for lines in missing.into_iter().chain([trust_store("trust-pkcs12.jks", "")]) {
        refused("MUTUAL", &lines).exits(2).saying("needs its password");
    }
}

#[test]
fn a_store_that_holds_the_wrong_thing_is_refused() {
    let says = |failure| Cause::Tls(failure).to_string();
    refused("P521", &trust_store("trust.jks", SECRET)).exits(1).saying(&says(TlsFailure::UnknownIssuer));
    // The CA in a key's chain is not trusted for being there.
    refused("CN", &trust_store("openssl.p12", SECRET)).exits(1).saying(&says(TlsFailure::UnknownIssuer));
    refused("MUTUAL", &key(("self", "self"), "")).exits(1).saying(&says(TlsFailure::ClientCertificate));
    refused("MUTUAL", &key_store("trust.jks", SECRET)).exits(2).saying("it may be a trust store");
    refused("MUTUAL", &key(("cn", "aes"), SECRET)).exits(2).saying("does not belong to the client certificate");
}

#[test]
fn a_store_that_is_cut_short_or_altered_is_refused() {
    let damaged = tempfile::NamedTempFile::new().unwrap();
    let sound = fs::read(path("trust.jks")).unwrap();
    for at in 0..sound.len() {
        let mut altered = sound.clone();
        altered[at] ^= 0x10;
        for bytes in [&sound[..at], &altered] {
            fs::write(&damaged, bytes).unwrap();
            assert!(Tls::trust_store(&damaged, SECRET).is_err(), "byte {at}");
        }
    }
    let sound = fs::read(path("trust-openssl.p12")).unwrap();
    fs::write(&damaged, &sound[..sound.len() / 2]).unwrap();
    assert!(Tls::trust_store(&damaged, SECRET).unwrap_err().to_string().contains("damaged"));
}

#[test]
fn passwords_come_from_the_environment() {
    let topic = KAFKA.new_topic(1, &[]);
    let file = property_file("MUTUAL", "ssl.truststore.location=trust-pkcs12.jks\nssl.keystore.location=openssl.p12");
    let mut call = produce(&file, &topic);
    call.command.env("BATCHLING_SSL_TRUSTSTORE_PASSWORD", SECRET).env("BATCHLING_SSL_KEYSTORE_PASSWORD", SECRET);
    call.run().succeeds();
    assert_eq!(KAFKA.end_offsets(&topic), [1]);
}

#[test]
fn the_library_takes_the_same_files() {
    let trusting = || Tls::trust_store(path("trust-pkcs12.jks"), SECRET).unwrap();
    let topic = KAFKA.new_topic(1, &[]);
    for tls in [
        trusting().key_store(path("keytool.p12"), SECRET),
        trusting().client_files_with_password(path("v1.pem"), path("aes.key"), SECRET),
    ] {
        let config = Config::new(format!("localhost:{}", KAFKA.broker(1).address("MUTUAL").port()));
        let producer = Producer::builder(config).tls(tls.unwrap()).connect().unwrap();
        producer.topic(&topic).unwrap().send(Record::new("1")).unwrap();
        producer.close(PATIENCE).unwrap();
    }
    assert_eq!(KAFKA.end_offsets(&topic), [2]);
}
