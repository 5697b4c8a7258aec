use std::sync::OnceLock;

use batchling_kafka::qemu::{Device, Footprint, Image};
use batchling_security::{Authority, Flaw};

use crate::Sent;
use crate::broker::{Broker, PASSWORD, USER, listener_with};

pub fn image() -> &'static Image {
    static IMAGE: OnceLock<Image> = OnceLock::new();
    IMAGE.get_or_init(|| Image::build("firmware-tls", "firmware-tls"))
}

fn boot(broker: &Broker, listener: &str, ca: &Authority, password: &str) -> Device {
    let machine = image().machine().reaching(&broker.cluster.address(listener)).storing("key", key(listener));
    machine.storing("ca.der", &ca.der).storing("user", USER).storing("password", password).start()
}

fn key(listener: &str) -> String {
    format!("firmware over {listener}")
}

pub fn sasl_ssl_delivers_with_ecdsa_and_rsa(broker: &Broker) -> Sent {
    let run = |(listener, ca)| {
        let mut device = boot(broker, listener, ca, PASSWORD);
        let rounds = [(); 2].map(|()| device.wait_for("finished"));
        assert!(rounds.iter().all(|round| round.contains("delivered, ")), "{rounds:?}");
        println!("{listener}: {}\n{}\n{}", rounds[1], Footprint::HEADING, device.footprint());
        (key(listener), 1000)
    };
    broker.sound().map(run).into()
}

pub fn each_flaw_in_a_certificate_and_a_wrong_password_are_refused(broker: &Broker) -> Sent {
    let causes = ["Tls(UnknownIssuer)", "Tls(WrongName)", "Tls(Expired)", "Tls(BadCertificate)"];
    let flawed =
        Flaw::ALL.into_iter().zip(causes).map(|(flaw, cause)| (listener_with(flaw), &broker.ecdsa, PASSWORD, cause));
    // Only the signatures tell these CAs from the right ones.
    let namesakes = Broker::authorities();
    let others = [
        ("ECDSA", &namesakes.0, PASSWORD, "Tls(UnknownIssuer)"),
        ("RSA", &namesakes.1, PASSWORD, "Tls(UnknownIssuer)"),
        ("ECDSA", &broker.ecdsa, "wrong", "Sasl(WrongCredentials)"),
    ];
    for (listener, ca, password, cause) in flawed.chain(others) {
        let line = boot(broker, listener, ca, password).wait_for("finished");
        assert!(line.contains("kept, ") && line.contains(cause), "{line}");
    }
    Sent::new()
}
