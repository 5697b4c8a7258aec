//! What `tests/kcat.rs` does not compare with kcat: its files of properties, and mistakes.

use crate::harness::{Site, batchling};

#[test]
fn only_kcats_modes_read_its_property_file() {
    let site = Site::new();
    site.write("kcat.conf", format!("bootstrap.servers={}", site.listener.bootstrap()));
    let run = |line: &str| {
        let mut call = site.batchling(line).input("a\n");
        call.command.env("KCAT_CONFIG", "kcat.conf");
        call.run()
    };
    run("-Pt t").succeeds();
    assert_eq!(site.values(), ["a"]);
    run("-Pt t -F none").exits(2).saying("no brokers");
    run("produce -t t").exits(2).saying("no brokers");
}

#[test]
fn a_file_that_is_too_large_for_a_record_is_named_and_the_rest_are_sent() {
    let site = Site::new();
    site.write("large", vec![b'\n'; 2 << 20]).write("small", "a\nb\n");
    site.batchling("-P -F none -b BROKERS -t t large small").run().exits(1).saying("large: line 1: too large");
    assert_eq!(site.values(), ["a\nb\n"]);
}

#[test]
fn mistakes_are_explained() {
    for (line, cause) in [
        ("-C -t t -y", "'-y'"),
        ("-C -t t -f %z", "after % comes"),
        ("-C -t t stray", "--group"),
        ("-G g", "--topic"),
        ("-Q -t t:0", "TOPIC:PARTITION:MS"),
        ("-L -t", "a value is required"),
    ] {
        batchling(line).run().exits(2).saying(cause);
    }
}
