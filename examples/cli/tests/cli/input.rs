//! How files and pipes become lines.

use crate::harness::{Site, as_people_save, wait_until};

const CLEAN: &str = "Zoë:crème brûlée\n東京:21,5 °C\nlast: 🙂 \n";
const RECORDS: [&str; 3] = ["Zoë=crème brûlée", "東京=21,5 °C", "last= 🙂 "];

#[test]
fn a_file_gives_the_same_records_however_it_was_saved() {
    for (name, bytes) in as_people_save(CLEAN) {
        let site = Site::new();
        site.write("input", &bytes).produce("-K: input - input").input(&bytes).run().succeeds();
        assert_eq!(site.pairs(), RECORDS.repeat(3), "{name}");
    }
}

#[test]
fn files_that_were_joined_keep_no_bom() {
    let site = Site::new();
    site.produce("-K:").input(format!("\u{feff}{CLEAN}").repeat(2)).run().succeeds();
    assert_eq!(site.pairs(), RECORDS.repeat(2));
}

#[test]
fn lines_that_end_with_cr_alone_are_not_taken_for_one() {
    let site = Site::new();
    site.write("input", CLEAN.replace('\n', "\r"));
    site.produce("-K: input").run().exits(1).saying(r"split it with -D '\r'");
    site.produce(r"-K: -D \r input").run().succeeds();
    assert_eq!(site.pairs(), RECORDS);
}

#[test]
fn bytes_that_are_not_utf8_pass() {
    let site = Site::new();
    site.produce("").input(b"\xffcaf\xe9\0\r!\n").run().succeeds();
    assert_eq!(site.cluster.records("t")[0].value.as_deref(), Some(&b"\xffcaf\xe9\0\r!"[..]));
}

#[test]
fn with_a_delimiter_bytes_pass_untouched() {
    let site = Site::new();
    site.produce(r"-D \n").input("\u{feff}a\r\n\n \nb\n").run().succeeds();
    site.produce("-D ;;").input("c\nd;;e;f;;;g").run().succeeds();
    assert_eq!(site.values(), ["\u{feff}a\r", "", " ", "b", "c\nd", "e;f", ";g"]);

    let site = Site::new();
    site.produce("-D ,").input(b"\xff\xfea\0").run().succeeds();
    assert_eq!(site.cluster.records("t")[0].value.as_deref(), Some(&b"\xff\xfea\0"[..]));
}

#[test]
fn a_file_that_cannot_be_read_is_found_before_anything_is_sent() {
    let site = Site::new();
    site.write("good", "1\n");
    site.produce("good missing").run().exits(2).saying("cannot read missing");
    site.produce("good .").run().exits(2).saying("directory");
    assert_eq!(site.cluster.requests(), []);
}

#[test]
fn bad_lines_are_reported_by_file_and_number_and_the_rest_are_sent() {
    let site = Site::new();
    site.write("first", "a:1\n\nno separator\nb:2\n");
    site.write("second", format!("c:{}\nd:{}\ne:3", "x".repeat(990), "x".repeat(300_000)));
    (site.produce("-K: -X max.request.size=1000 first second").run().exits(1))
        .saying("first: line 3: it lacks the key separator \":\"")
        .saying("second: line 1: too large")
        .saying("second: line 2: too large")
        .saying("3 records delivered, 0 undelivered, 3 lines refused");
    assert_eq!(site.pairs(), ["a=1", "b=2", "e=3"]);
}

#[test]
fn the_limit_on_a_line_follows_the_request_limit() {
    let site = Site::new();
    site.cluster.set_max_message_bytes(4 << 20);
    site.write("fits", "x".repeat((1 << 20) - 100)).write("large", "x".repeat(1 << 20 | 1));
    site.produce("fits large").run().exits(1).saying("large: line 1: too large").saying("1 record delivered");
    site.produce("-X message.max.bytes=2000000 large").run().succeeds();
    assert_eq!(Vec::from_iter(site.values().iter().map(String::len)), [(1 << 20) - 100, 1 << 20 | 1]);
}

#[cfg(target_os = "linux")]
#[test]
fn an_endless_line_is_reported_at_once_and_grows_no_memory() {
    let site = Site::new();
    let mut running = site.produce("").input(vec![b'x'; 2 << 20]).start();
    running.wait_to_say("line 1: too large");
    let status = format!("/proc/{}/status", running.child.id());
    let peak_kib = || -> u64 {
        let status = std::fs::read_to_string(&status).unwrap();
        status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let before = peak_kib();
    running.write(vec![b'x'; 32 << 20]);
    assert!(peak_kib() < before + 4096, "from {before} KiB to {} KiB", peak_kib());
    running.write("\nnext\n");
    running.finish().exits(1).saying("1 line refused");
    assert_eq!(site.values(), ["next"]);
}

#[test]
fn a_line_from_a_slow_pipe_leaves_without_waiting_for_the_next() {
    let site = Site::new();
    // Half of this timeout, which would end any linger, is beyond the test's patience.
    let mut running = site.produce("--timeout 1000").start();
    for (sent, bytes) in ["1\n", "2\r\n3", "\n"].into_iter().enumerate() {
        running.write(bytes);
        wait_until("the line to arrive", || site.values().len() > sent);
    }
    running.finish().succeeds();
    assert_eq!(site.values(), ["1", "2", "3"]);
}

#[test]
fn input_larger_than_the_pool_arrives_in_order() {
    let site = Site::new();
    let lines: Vec<_> = (0..3000).map(|number| format!("{number:0width$}", width = number % 700)).collect();
    site.write("input", lines.join("\n")).produce("-X buffer.memory=262144 input").run().succeeds();
    assert_eq!(site.values(), lines);
}
