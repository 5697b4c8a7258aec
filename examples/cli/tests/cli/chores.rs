//! How the chores ask, refuse and report. `tests/run kafka-cli` checks what they do on real Kafka.

use batchling_testkit::{Cluster, Foreign};
use serde_json::{Value, json};

use crate::harness::{Site, batchling};

/// The topic `t` has two records. `dlt` has a letter from it, a bare record, and another letter.
fn site() -> Site {
    let cluster = Cluster::new(1).with_topic("t", 1).with_topic("dlt", 1);
    cluster.append("t", 0, Foreign::of(["a", "b"]));
    let letter = |value| Foreign::of([value]).header("kafka_dlt-original-topic", "t");
    [letter("c"), Foreign::of(["bare"]), letter("d")].into_iter().for_each(|it| cluster.append("dlt", 0, it));
    Site::of(cluster)
}

fn is_untouched(site: &Site) -> bool {
    site.cluster.partitions("t") == Some(1) && site.values().len() == 2 && site.cluster.committed("g", "t", 0).is_none()
}

const CHANGES: [&str; 4] = [
    "topic grow -b BROKERS -t t --partitions 2",
    "group reset -b BROKERS -G g -t t --to-latest --json",
    "replay -b BROKERS -t dlt --skip-failed",
    "topic delete -b BROKERS -t t",
];

#[test]
fn without_a_terminal_a_change_needs_its_flag_whatever_the_input_says() {
    let site = site();
    for line in CHANGES {
        site.batchling(line).input("y\n").run().exits(2).saying("give --yes");
    }
    let plan = site.batchling("group reset -b BROKERS -G g -t t --to-offset 9 --dry-run").run().succeeds();
    assert_eq!(
        plan.saying("outside the log").stdout,
        "TOPIC  PARTITION  FROM  TO  NEW LAG\nt      0          -     2   0\n"
    );
    site.batchling("replay -b BROKERS -t dlt --dry-run").run().succeeds();
    assert!(is_untouched(&site) && site.cluster.committed("dlt-replay", "dlt", 0).is_none());
}

#[cfg(unix)]
#[test]
fn a_terminal_is_shown_the_plan_and_asked() {
    use std::io::{Read, Write};

    for (line, shown) in CHANGES.into_iter().zip(["cannot be undone", "NEW LAG", "oldest letters", "2 records"]) {
        let site = site();
        for (answer, agrees) in [("\n", false), ("no\n", false), (" Yes\n", true)] {
            let (terminal, mut call) = (nix::pty::openpty(None, None).unwrap(), site.batchling(line));
            call.command.stdin(terminal.slave.try_clone().unwrap()).stderr(terminal.slave);
            let (running, mut screen, mut text) = (call.start(), std::fs::File::from(terminal.master), String::new());
            while !text.ends_with("[y/N] ") {
                assert_eq!(Read::by_ref(&mut screen).take(1).read_to_string(&mut text).unwrap(), 1);
            }
            assert!(text.contains(shown), "{text}");
            screen.write_all(answer.as_bytes()).unwrap();
            let ended = running.wait();
            assert!(is_untouched(&site) != agrees && (agrees || ended.status == Some(1)), "{line}: {ended:?}");
        }
    }
}

#[test]
fn a_closed_output_does_not_keep_a_reset_from_being_made() {
    let (site, (reader, writer)) = (site(), std::io::pipe().unwrap());
    drop(reader);
    let mut call = site.batchling("group reset -b BROKERS -G g -t t --to-latest --yes");
    call.command.stdout(writer);
    call.run().succeeds();
    assert_eq!(site.cluster.committed("g", "t", 0), Some(2));
}

#[test]
fn a_replay_takes_a_services_properties_and_skips_only_on_request() {
    let site = site();
    site.write("service.properties", "group.id=g\ntransactional.id=x\nauto.offset.reset=latest\n");
    let run = |flags| site.batchling(&format!("replay -b BROKERS -F service.properties -t dlt -yJ {flags}")).run();
    let counts = |stdout: String| {
        let fields: Value = serde_json::from_str(&stdout).unwrap();
        json!([fields["replayed"], fields["skipped"], fields["remaining"]])
    };
    assert_eq!(
        counts(run("").exits(1).saying("offset 1 of partition 0").saying("--skip-failed").stdout),
        json!([1, 0, 2])
    );
    assert_eq!(counts(run("--skip-failed").exits(1).saying("offset 1 of partition 0").stdout), json!([1, 1, 0]));
    assert_eq!(counts(run("").succeeds().stdout), json!([0, 0, 0]));
    assert_eq!(site.values(), ["a", "b", "c", "d"]);
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_replay_after_a_commit() {
    use batchling_testkit::{ApiKey, Fault};

    let site = site();
    site.cluster.inject(Fault::hang().after_append());
    let running = site.batchling("replay -b BROKERS -t dlt -y --skip-failed").start();
    crate::harness::wait_until("a letter", || site.cluster.requests().iter().any(|it| it.api == ApiKey::Produce));
    running.signal(nix::sys::signal::Signal::SIGINT);
    site.cluster.restart_broker(1);
    running.wait().exits(130).saying("carries on");
    assert_eq!((site.values().len(), site.cluster.committed("dlt-replay", "dlt", 0)), (3, Some(1)));
}

#[test]
fn a_time_is_read_with_its_zone_or_refused() {
    let site = site();
    let offsets = |time: &str| site.batchling("offsets -b BROKERS -t t -J --time").arg(time).run();
    let millis =
        |time| serde_json::from_str::<Value>(&offsets(time).succeeds().stdout).unwrap()["time"].as_u64().unwrap();
    for time in ["1700000000000", "2023-11-14T22:13:20Z", "2023-11-14 23:13:20.000+01:00"] {
        assert_eq!(millis(time), 1_700_000_000_000);
    }
    let age = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() - millis("2h 30m ago") / 1000;
    assert!((8800..=9000).contains(&age), "{age}");
    offsets("1700000000").exits(2).saying("add 000");
    offsets("2023-11-14T22:13:20").exits(2).saying("with its zone");
}

#[test]
fn a_groups_name_cannot_control_the_terminal() {
    let site = site();
    site.batchling("group reset -b BROKERS -t t --to-earliest -y -G")
        .arg("\u{1b}[2J\tx")
        .run()
        .succeeds()
        .never_saying("\u{1b}");
    let listed = site.batchling("group list -b BROKERS").run().succeeds().stdout;
    assert_eq!(listed, "GROUP         PROTOCOL  STATE  MEMBERS  LAG\n\\u{1b}[2J\\tx  classic   Empty  0        2\n");
}

#[test]
fn each_shell_gets_completions_with_the_subcommands_and_flags() {
    for shell in ["bash", "zsh", "fish", "powershell", "elvish"] {
        let script = batchling("completions").arg(shell).run().succeeds().stdout;
        assert!(["produce", "reset", "to-earliest"].iter().all(|word| script.contains(word)), "{shell}");
    }
}
