//! The product firmware under QEMU, with TLS by Mbed TLS.

mod meter;
mod mishaps;

use std::sync::LazyLock;

use batchling_kafka::product::schema::{STATUS, Settings};
use batchling_kafka::product::{self, TOPICS};
use batchling_kafka::qemu::{Footprint, Image};
use batchling_security::{Authority, Flaw};

use crate::Sent;
use crate::broker::{Broker, PASSWORD, USER, listener_with};
use meter::Meter;
use mishaps::Mishap::{self, *};
use mishaps::Moment::*;

pub static SMALL_RECORDS: LazyLock<Image> = LazyLock::new(product::with_small_records);

/// The short form. Its parts run in turn, because they watch the same topics.
pub fn with_a_small_buffer_it_refuses_logs_in_and_delivers_within_budget(broker: &Broker) -> Sent {
    TOPICS.iter().for_each(|topic| broker.cluster.create_topic(topic, 4, &[]));
    refuses_each_flaw(&SMALL_RECORDS, broker);
    logs_in_by_certificate_and_over_tls_1_2(&SMALL_RECORDS, broker);
    let plans = [[Reset(Unheard), Cut(Handshake)], [Cut(Unheard), ResetOffline]];
    for ((listener, ca), mishaps) in broker.sound().into_iter().zip(plans) {
        let footprint = survives(&SMALL_RECORDS, broker, listener, ca, &mishaps);
        assert!(product::is_within_budget(&footprint), "{footprint:?}");
    }
    Sent::new()
}

#[test]
fn with_full_records_it_refuses_logs_in_and_delivers_through_resets_and_cuts() {
    let (image, small) = (product::with_full_records(), &*SMALL_RECORDS);
    assert!(image.flash_bytes() <= product::FLASH_TARGET, "{} bytes of flash", image.flash_bytes());
    let broker = &Broker::start();
    // The metadata of so many partitions fills a TLS record of 16 KiB.
    TOPICS.iter().for_each(|&topic| broker.cluster.create_topic(topic, if topic == STATUS { 600 } else { 4 }, &[]));
    refuses_each_flaw(&image, broker);
    assert_refused(small, broker, "ECDSA", logging_in("refused", &broker.ecdsa), "Tls(BufferTooSmall)");
    logs_in_by_certificate_and_over_tls_1_2(&image, broker);
    let round = [Reset(Unheard), Cut(Handshake), Reset(Any), ResetOffline, Cut(Unheard), Reset(Handshake), Cut(Any)];
    for (listener, ca) in broker.sound() {
        survives(&image, broker, listener, ca, &[&round[..], &[BrokerRestart], &round].concat());
    }
}

fn logging_in<'a>(device: &'a str, ca: &'a Authority) -> Settings<'a> {
    Settings { login: Some((USER, PASSWORD)), ..product::settings(device, &ca.der) }
}

fn assert_refused(image: &Image, broker: &Broker, listener: &str, settings: Settings<'_>, cause: &str) {
    let line = product::machine(image, &settings, &broker.cluster.address(listener)).start().wait_for("asleep: ");
    assert!(line.contains("Kept") && line.contains(cause), "{listener}: {line}");
    println!("{listener}: refused with {cause}");
}

fn refuses_each_flaw(image: &Image, broker: &Broker) {
    let refused = |listener, settings, cause| assert_refused(image, broker, listener, settings, cause);
    let sound = logging_in("refused", &broker.ecdsa);
    let causes = ["Tls(UnknownIssuer)", "Tls(WrongName)", "Tls(Expired)", "Tls(BadCertificate)"];
    for (flaw, cause) in Flaw::ALL.into_iter().zip(causes) {
        refused(listener_with(flaw), sound, cause);
    }
    // Only the signatures tell these CAs from the right ones.
    let namesakes = Broker::authorities();
    refused("ECDSA", logging_in("refused", &namesakes.0), "Tls(UnknownIssuer)");
    refused("RSA", logging_in("refused", &namesakes.1), "Tls(UnknownIssuer)");
    refused("ECDSA", Settings { login: Some((USER, "wrong")), ..sound }, "Sasl(WrongCredentials)");
    refused("MUTUAL", Settings { login: None, ..sound }, "Tls(ClientCertificate)");
    assert!(TOPICS.iter().flat_map(|topic| broker.cluster.end_offsets(topic)).all(|end| end == 0));
}

fn logs_in_by_certificate_and_over_tls_1_2(image: &Image, broker: &Broker) {
    let (chain, key) = broker.ecdsa.intermediate().issue().to_der();
    for (listener, certificate) in [("MUTUAL", Some((&chain[..], &key[..]))), ("OLD", None)] {
        let settings = Settings { certificate, ..product::settings(listener, &broker.ecdsa.der) };
        let mut meter = Meter::new(image, settings, broker.cluster.address(listener));
        let mut device = meter.boot();
        (0..2).for_each(|_| meter.deliver(&mut device));
        drop(device);
        meter.audit(&broker.cluster);
    }
}

fn survives(image: &Image, broker: &Broker, listener: &str, ca: &Authority, mishaps: &[Mishap]) -> Footprint {
    let mut meter = Meter::new(image, logging_in(listener, ca), broker.cluster.address(listener));
    let mut device = meter.boot();
    for mishap in mishaps {
        println!("{listener}: {mishap:?}");
        device = mishap.strike(&mut meter, device, &broker.cluster, listener);
    }
    meter.catch_up(&mut device);
    let waking = meter.follow(&mut device, "waking: ");
    meter.deliver(&mut device);
    let footprint = device.footprint();
    drop(device);
    println!("{listener}: {waking}\n{}\n{footprint}", Footprint::HEADING);
    meter.audit(&broker.cluster);
    footprint
}
