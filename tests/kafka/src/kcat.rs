//! Reading through kcat, and so through librdkafka.

use std::process::{Command, Stdio};

pub fn values(mut kcat: Command, topic: &str, partition: u32) -> Vec<Option<Vec<u8>>> {
    kcat.args(["-C", "-e", "-q", "-Xcheck.crcs=true", "-Xfetch.wait.max.ms=10", "-f", "%S %s"]);
    let output = kcat.args(["-t", topic, "-p", &partition.to_string()]).stderr(Stdio::inherit()).output();
    let output = output.expect("starting kcat");
    assert!(output.status.success(), "kcat failed: {}", output.status);

    let (mut rest, mut values) = (&output.stdout[..], Vec::new());
    while let Some(space) = rest.iter().position(|&byte| byte == b' ') {
        // The length of a null value is -1.
        let len = String::from_utf8_lossy(&rest[..space]).parse::<usize>().ok();
        rest = &rest[space + 1..];
        values.push(len.map(|len| rest.split_off(..len).expect("a whole value").to_vec()));
    }
    values
}
