//! Prints the flash and RAM of the product with a 4 KiB input buffer, and fails if either is over budget.

use std::process::ExitCode;

use batchling_kafka::product::schema::Settings;
use batchling_kafka::product::{self, FLASH_TARGET, RAM_TARGET, TOPICS};
use batchling_kafka::qemu::{Footprint, Image};
use batchling_security::{ALL_VERSIONS, Authority, Secured, SupportedProtocolVersion};
use batchling_testkit::{Cluster, Fault};

fn main() -> ExitCode {
    let image = product::with_small_records();
    let mut footprints = Vec::new();
    println!("{:40}{}  heap peak", "bytes", Footprint::HEADING);
    for (keys, ca) in [("P-256", Authority::new("root")), ("RSA-2048", Authority::rsa("root"))] {
        for version in ALL_VERSIONS {
            for is_mutual in [false, true] {
                let (footprint, heap_peak) = run(&image, &ca, version, is_mutual);
                let login = if is_mutual { "client certificate" } else { "PLAIN" };
                println!("{:40}{footprint}{heap_peak:11}", format!("{keys}, {:?}, {login}", version.version));
                footprints.push(footprint);
            }
        }
    }
    let deepest = |stack: fn(&Footprint) -> u64| footprints.iter().map(stack).max().expect("there were runs");
    let (task_stack, interrupt_stack) = (deepest(|it| it.task_stack), deepest(|it| it.interrupt_stack));
    let worst = Footprint { task_stack, interrupt_stack, ..footprints[0] };
    println!("The statics include the heap. The targets are {FLASH_TARGET} of flash and {RAM_TARGET} of RAM.");
    println!("flash_bytes={} ram_bytes={} image={}", worst.flash, worst.ram(), image.path().display());
    if product::is_within_budget(&worst) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Takes the product through a lost reply and three wakes. Gives its footprint, and the peak of its heap.
fn run(image: &Image, ca: &Authority, version: &'static SupportedProtocolVersion, is_mutual: bool) -> (Footprint, u64) {
    let cluster = TOPICS.iter().fold(Cluster::new(1), |cluster, topic| cluster.with_topic(topic, 8));
    cluster.inject(Fault::disconnect().after_append());
    // The product's heap is sized for a client key on P-256.
    let clients = Authority::new("clients");
    let (chain, key) = clients.issue().to_der();
    let mut settings = product::settings("meter", &ca.der);
    if is_mutual {
        settings = Settings { certificate: Some((&chain, &key)), ..settings };
    } else {
        cluster.require_sasl(&["PLAIN"]);
        cluster.set_password("meter", "its password");
        settings = Settings { login: Some(("meter", "its password")), ..settings };
    }
    let listener = Secured::new(&cluster, version, &ca.intermediate().issue(), is_mutual.then_some(&clients)).listen();
    let mut device = product::machine(image, &settings, &listener.bootstrap()).start();
    for _ in 0..3 {
        assert_eq!(device.wait_for("asleep: "), "asleep: delivered");
    }
    let heap_peak = device.figure("heap_peak");
    (device.footprint(), heap_peak)
}
