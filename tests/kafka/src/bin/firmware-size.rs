//! Prints what batchling adds to a firmware, and fails if that is over budget.

use std::process::ExitCode;

use batchling_kafka::qemu::{Footprint, Image};
use batchling_kafka::wait_for;
use batchling_testkit::{Cluster, Fault};

const FLASH_TARGET: u64 = 30 * 1024;
const RAM_TARGET: u64 = 9 * 1024;
const WHOLE_TARGET: u64 = 100_000;

fn main() -> ExitCode {
    let (with, without) =
        (Image::build_without_logs("firmware", "firmware"), Image::build_without_logs("checks", "baseline"));
    let (whole, baseline) = (run_producer(&with), run_baseline(&without));
    let added = whole - baseline;
    println!("{:20}{}", "bytes", Footprint::HEADING);
    println!("{:20}{whole}\n{:20}{baseline}\n{:20}{added}", "with batchling", "without", "added");

    let mut passed = true;
    for (what, size, target) in [
        ("added flash", added.flash, FLASH_TARGET),
        ("added RAM", added.ram(), RAM_TARGET),
        ("whole firmware", whole.flash + whole.ram(), WHOLE_TARGET),
    ] {
        println!("{what}: {size} of {target}{}", if size > target { ", OVER BUDGET" } else { "" });
        passed &= size <= target;
    }
    let known = without.symbols();
    for symbol in with.symbols().iter().filter(|symbol| is_unwanted(symbol) && !known.contains(symbol)) {
        println!("batchling should not bring in {symbol}");
        passed = false;
    }
    if with.section_bytes(".data") > without.section_bytes(".data") {
        println!("batchling's memory should be in .bss, not in .data");
        passed = false;
    }
    let (flash, ram) = (added.flash, added.ram());
    println!("flash_bytes={flash} ram_bytes={ram} with={} without={}", with.path().display(), without.path().display());
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn is_unwanted(symbol: &str) -> bool {
    ["core::fmt", "crc32fast"].iter().any(|unwanted| symbol.contains(unwanted))
}

/// Takes the producer down its deep paths: routing a backlog, changing leaders and sending again.
fn run_producer(image: &Image) -> Footprint {
    let cluster = Cluster::new(3).with_topic("readings", 8);
    let listener = cluster.listen().expect("loopback has free ports");
    cluster.inject(Fault::disconnect().after_append());
    let mut device = image.machine().reaching(&listener.bootstrap()).start();
    for round in 1..=3 {
        wait_for("readings", || {
            device.assert_running();
            (cluster.records("readings").len() >= 500 * round as usize).then_some(())
        });
        (0..8).for_each(|partition| cluster.set_leader("readings", partition, 1 + (partition + round) % 3));
    }
    device.footprint()
}

fn run_baseline(image: &Image) -> Footprint {
    let sink = std::net::TcpListener::bind("127.0.0.1:0").expect("loopback has free ports");
    let mut device = image.machine().forward(9092, sink.local_addr().expect("it is bound").port()).start();
    wait_for("readings", || {
        device.assert_running();
        (device.traffic().bytes_sent > 10_000).then_some(())
    });
    device.footprint()
}
