//! `batchling publish`, which `tests/run` builds and names in `BATCHLING_CLI`.

use std::process::Command;

use super::*;

/// Gives the exit status and the last words.
fn publish(flags: &str, name: &str, lines: &str) -> (i32, String) {
    let mut command = Command::new(std::env::var_os("BATCHLING_CLI").expect("run this through `tests/run`"));
    command.args(["publish", "--url", &NODE.url()]).args(flags.split(' '));
    if !flags.contains("--timeout") {
        command.args(["--timeout", "120"]);
    }
    let output = command.arg(NODE.write(name, lines)).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn lines_become_strings_and_a_failure_becomes_the_exit_status() {
    drop(publisher_with("lines"));
    assert_eq!(publish("-r lines", "saved", "\u{feff}é\r\n\r\nb"), (0, String::new()));
    assert_eq!(publish("-r lines --tx", "whole", "c\nd\n"), (0, String::new()));
    for (flags, words) in [
        ("-r unbound", "unroutable"),
        ("-r unbound --tx", "unroutable"),
        ("-e missing -r lines --timeout 5", "no exchange 'missing'"),
        ("-e missing -r lines --tx", "no exchange 'missing'"),
    ] {
        let (status, said) = publish(flags, "failing", "x\ny\n");
        assert!(status == 1 && said.contains(words) && said.contains("0 records delivered"), "{flags}: {said}");
    }
    let received = NODE.drain_with_spring("lines");
    assert!(received.iter().all(|message| message.description == "String"));
    assert_eq!(Vec::from_iter(received.iter().map(|it| str::from_utf8(&it.body).unwrap())), ["é", "b", "c", "d"]);
}
