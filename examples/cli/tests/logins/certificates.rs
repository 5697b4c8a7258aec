//! Brokers' certificates, as batchling, Java and kcat judge them with their checks on.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use batchling_kafka::java;
use batchling_std::{Cause, TlsFailure};

use crate::{KAFKA, STORES, all_deliver, property_file, refused};

/// Each shows the certificate of its name.
pub const LISTENERS: [&str; 20] = [
    "V1",
    "V1OLD",
    "SELF",
    "CN",
    "ADDRESS",
    "FLAGGED",
    "P521",
    "P521OLD",
    "SHA512",
    "PLAIN",
    "WIDE",
    "MINTED",
    "STRANGER",
    "EXPIRED",
    "OVERRULED",
    "CLIENT",
    "UNDERLING",
    "OUTSIDE",
    "SIGNER",
    "SHA1",
];

/// The listener, and the CA that is trusted.
const SOUND: [(&str, &str); 11] = [
    ("V1", "ca"),
    ("V1OLD", "ca"),
    ("SELF", "self"),
    ("CN", "ca"),
    ("ADDRESS", "ca"),
    ("FLAGGED", "ca"),
    ("P521", "ca-521"),
    ("P521OLD", "ca-521"),
    ("SHA512", "ca-256"),
    ("PLAIN", "plain"),
    ("WIDE", "ca"),
];

const UNSOUND: [(&str, &str, TlsFailure); 15] = [
    ("V1", "ca-256", TlsFailure::UnknownIssuer),
    ("V1", "namesake", TlsFailure::UnknownIssuer),
    ("SELF", "ca", TlsFailure::UnknownIssuer),
    ("SELF", "namesake-self", TlsFailure::UnknownIssuer),
    ("P521", "namesake-521", TlsFailure::UnknownIssuer),
    ("MINTED", "plain", TlsFailure::BadCertificate),
    ("UNDERLING", "stranger", TlsFailure::BadCertificate),
    ("STRANGER", "ca", TlsFailure::WrongName),
    ("OVERRULED", "ca", TlsFailure::WrongName),
    ("EXPIRED", "ca", TlsFailure::Expired),
    ("CLIENT", "ca", TlsFailure::BadCertificate),
    ("UNDERLING", "ca", TlsFailure::BadCertificate),
    ("OUTSIDE", "ca", TlsFailure::BadCertificate),
    ("SHA1", "ca", TlsFailure::BadCertificate),
    ("SIGNER", "signer", TlsFailure::BadCertificate),
];

#[test]
fn old_and_unusual_certificates_deliver() {
    all_deliver(SOUND.map(|(listener, ca)| (listener, format!("ssl.ca.location={ca}.pem"))));
}

#[test]
fn unsound_ones_are_refused_with_the_cause() {
    for (listener, ca, failure) in UNSOUND {
        refused(listener, &format!("ssl.ca.location={ca}.pem")).exits(1).saying(&Cause::Tls(failure).to_string());
    }
    // The common name is localhost, and an address is never looked for there.
    let by_address = format!("ssl.ca.location=ca.pem\nbootstrap.servers={}", KAFKA.address("V1"));
    refused("V1", &by_address).exits(1).saying(&Cause::Tls(TlsFailure::WrongName).to_string());
}

#[test]
fn waiving_the_name_waives_nothing_else() {
    let waiving = |ca| format!("ssl.ca.location={ca}.pem\nssl.endpoint.identification.algorithm=");
    all_deliver([("STRANGER", waiving("ca"))]);
    refused("V1", &waiving("namesake")).exits(1).saying(&Cause::Tls(TlsFailure::UnknownIssuer).to_string());
}

#[test]
fn java_and_kcat_both_take_just_those_that_batchling_takes() {
    let cases = Vec::from_iter(SOUND.into_iter().chain(UNSOUND.map(|(listener, ca, _)| (listener, ca))));
    let files = |prefix: &str| {
        Vec::from_iter(cases.iter().map(|(listener, ca)| property_file(listener, &format!("{prefix}={ca}.pem"))))
    };
    let for_java = files("ssl.truststore.type=PEM\nssl.truststore.location");
    let by_java = java::command("Connects").args(&for_java).current_dir(&*STORES).output().unwrap();
    assert!(by_java.status.success(), "{}", String::from_utf8_lossy(&by_java.stderr));
    let by_java = Vec::from_iter(String::from_utf8(by_java.stdout).unwrap().lines().map(|line| line == "true"));

    let for_kcat = files("broker.address.family=v4\nssl.endpoint.identification.algorithm=https\nssl.ca.location");
    for (index, (case, file)) in cases.iter().zip(&for_kcat).enumerate() {
        let by_kcat = kcat_connects(file);
        println!("{case:?}: Java {}, kcat {by_kcat}", by_java[index]);
        assert_eq!(by_java[index] && by_kcat, SOUND.contains(case), "{case:?}");
    }
}

/// kcat goes on trying after a failed handshake, so it is ended at the first.
fn kcat_connects(file: &Path) -> bool {
    let mut kcat = Command::new("kcat");
    kcat.args(["-L", "-m", "60", "-F"]).arg(file).current_dir(&*STORES).stdout(Stdio::null()).stderr(Stdio::piped());
    let mut kcat = kcat.spawn().unwrap();
    let mut said = BufReader::new(kcat.stderr.take().unwrap()).lines().map(Result::unwrap);
    let has_refused = said.any(|line| line.contains("certificate verify failed"));
    if has_refused {
        kcat.kill().unwrap();
    }
    assert!(kcat.wait().unwrap().success() || has_refused);
    !has_refused
}
