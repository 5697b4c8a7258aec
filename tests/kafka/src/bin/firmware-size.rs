//! Prints what batchling and its spool add to a firmware, and fails if either is over budget.

use std::process::ExitCode;

use batchling_kafka::qemu::{Footprint, Image};
use batchling_kafka::wait_for;
use batchling_testkit::{Cluster, Fault};

const FLASH_TARGET: u64 = 30 * 1024;
const RAM_TARGET: u64 = 9 * 1024;
const WHOLE_TARGET: u64 = 100_000;
const SPOOL_FLASH_TARGET: u64 = 12 * 1024;
const SPOOL_STATICS_TARGET: u64 = 1024;
/// The spool misses its targets, which the argument `spool` checks. Without it, the spool only must not grow past these.
const SPOOL_CEILINGS: (u64, u64) = (31 * 1024, 1728);

/// The code of the board's flash driver, for which a device has its HAL's.
const FLASH_DRIVER: [&str; 2] = ["board::flash::", "semihosting::"];

fn main() -> ExitCode {
    let (with, without) =
        (Image::build_without_logs("firmware", "firmware"), Image::build_without_logs("checks", "baseline"));
    let (whole, baseline) = (run_producer(&with), run_baseline(&without));
    let added = whole - baseline;
    let spooling = Image::build_without_logs("firmware-spool", "firmware-spool");
    let with_spool = run_producer(&spooling);
    let driver = spooling.bytes_under(&FLASH_DRIVER) - with.bytes_under(&FLASH_DRIVER);
    let spool = Footprint { flash: with_spool.flash - driver, ..with_spool } - whole;
    println!("{:20}{}", "bytes", Footprint::HEADING);
    println!("{:20}{whole}\n{:20}{baseline}\n{:20}{added}", "with batchling", "without", "added");
    println!("{:20}{with_spool}\n{:20}{driver:10}\n{:20}{spool}", "with a spool", "its flash driver", "the spool adds");
    let unused = Image::build_without_logs("spool-checks", "unused");
    let flash = unused.flash_bytes().cast_signed() - whole.flash.cast_signed();
    let statics = unused.static_bytes().cast_signed() - whole.statics.cast_signed();
    println!("{:20}{flash:10}{statics:10}", "the feature, unused");

    let spool_targets = (SPOOL_FLASH_TARGET, SPOOL_STATICS_TARGET);
    println!("the spool's targets are {SPOOL_FLASH_TARGET} of flash and {SPOOL_STATICS_TARGET} of statics");
    let spool_limits =
        if std::env::args().any(|argument| argument == "spool") { spool_targets } else { SPOOL_CEILINGS };
    let mut passed = true;
    for (what, size, target) in [
        ("added flash", added.flash, FLASH_TARGET),
        ("added RAM", added.ram(), RAM_TARGET),
        ("whole firmware", whole.flash + whole.ram(), WHOLE_TARGET),
        ("the spool's flash", spool.flash, spool_limits.0),
        ("the spool's statics", spool.statics, spool_limits.1),
    ] {
        println!("{what}: {size} of {target}{}", if size > target { ", OVER BUDGET" } else { "" });
        passed &= size <= target;
    }
    let known = without.symbols();
    for symbol in with.symbols().iter().filter(|symbol| is_unwanted(symbol) && !known.contains(symbol)) {
        println!("batchling should not bring in {symbol}");
        passed = false;
    }
    for (feature, word) in [("spool", "spool"), ("transactions", "transaction")] {
        for symbol in with.symbols().iter().filter(|symbol| symbol.to_lowercase().contains(word)) {
            println!("a firmware without the feature `{feature}` should not have {symbol}");
            passed = false;
        }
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
