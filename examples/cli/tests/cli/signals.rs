//! Ctrl-C, SIGTERM and terminals.

use std::fs::File;
use std::io::Read;

use batchling_testkit::Fault;
use nix::sys::signal::Signal;

use crate::harness::{Site, wait_until};

#[test]
fn a_signal_flushes_whole_lines_and_then_reports() {
    for (signal, status) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
        let site = Site::new();
        let running = site.produce("-K: -X linger.ms=3600000 --timeout 1000").input("a:1\nb:2\nmark\nc:cut sh").start();
        running.wait_to_say("line 3");
        running.signal(signal);
        running.wait().exits(status).saying("interrupted: 2 records delivered, 0 undelivered");
        assert_eq!(site.values(), ["1", "2"]);
    }
}

#[test]
fn a_second_signal_gives_up_the_flush() {
    let site = Site::new();
    site.cluster.inject(Fault::hang().after_append().always());
    let mut running = site.produce("--timeout 1000").input("1\n").start();
    wait_until("the record to be sent", || site.values() == ["1"]);
    running.signal(Signal::SIGINT);
    running.wait_to_say("interrupt again");
    wait_until("the command to end", || {
        running.signal(Signal::SIGINT);
        running.child.try_wait().unwrap().is_some()
    });
    running.wait().exits(130).saying("0 records delivered, 1 undelivered (the broker may have 1 of those)");
}

#[test]
fn an_interrupted_perf_prints_no_figures() {
    let site = Site::new();
    let running =
        site.batchling("perf -b BROKERS -t t --records 1000000000000 --size 1000 -X buffer.memory=65536").start();
    wait_until("the first batch", || !site.cluster.batches().is_empty());
    running.signal(Signal::SIGINT);
    assert_eq!(running.wait().exits(130).saying("0 undelivered").stdout, "");
}

#[test]
fn a_terminal_shows_progress() {
    let (site, terminal) = (Site::new(), nix::pty::openpty(None, None).unwrap());
    let mut call = site.produce("").input("1\n2\n");
    call.command.stderr(terminal.slave);
    let (running, mut screen) = (call.start(), File::from(terminal.master));
    let mut shown = Vec::new();
    wait_until("progress", || {
        screen.by_ref().take(16).read_to_end(&mut shown).unwrap();
        String::from_utf8_lossy(&shown).contains("2 delivered, 0 waiting")
    });
    running.finish().succeeds();
}
