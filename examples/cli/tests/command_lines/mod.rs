//! kcat's command lines, run by a shell on kcat and on batchling. Most come from kcat's manual and README.

use std::process::Command;
use std::{fs, thread};

use batchling_kafka::shared;
use tempfile::TempDir;

/// `$T` has one partition, with these records. `$M` has them over three, and `$A` has the broker's timestamps.
const RECORDS: &str = r#"{"timestamp":1000,"partition":0,"key":"k1","value":"plain"}
{"timestamp":2000,"partition":1,"value":"no key","headers":[{"name":"h","value":"1"},{"name":"h","value":"2"}]}
{"timestamp":3000,"partition":2,"key":"tombstone","value":null}
{"timestamp":4000,"partition":0,"key":"","value":"","headers":[{"name":"null","value":null},{"name":"empty","value":""}]}
{"timestamp":5000,"partition":1,"key":{"base64":"AP+AGw=="},"value":{"base64":"/wABH38="}}
{"timestamp":6000,"partition":2,"key":"é/\"","value":"two\r\nlines\t\\ \b\f\u001b 🦀"}
{"timestamp":7000,"partition":0,"key":"k1","value":"{\"a\":[1,2]}"}
"#;

/// `$G` is a new group.
const READING: &str = r#"kcat -C -t $T -e
kcat -Ceqt$T
kcat -C -t $T -c 3
kcat -C -t $T -c 0 -e -p -1 -u
kcat -C -t $T -o beginning -e -X auto.offset.reset=latest
kcat -C -t $T -e -X auto.offset.reset=latest
kcat -C -t $T -o end -e
kcat -C -t $T -o 4 -e
kcat -C -t $T -p 0 -o -2000 -e
kcat -C -t $T -p 0 -o -2 -e
kcat -C -t $T -o-1 -c1
kcat -C -X broker.version.fallback=0.8.2.1 -t $T -p 0 -o -100 -e
kcat -C -t $M -o -1 -e -f '%p %o\n' | sort
kcat -C -t $M -p 1 -o -1 -e
kcat -C -t $T -o s@2500 -e
kcat -C -t $T -o s@9000 -e
kcat -C -t $T -o e@3000
kcat -C -t $T -o s@2000 -o e@5001
kcat -C -t $M -o s@2000 -o e@6500 -e -f '%T\n' | sort
kcat -C -t $T -o stored -X group.id=$G -e
kcat -C -t $T -o stored -X group.id=$G -X topic.auto.offset.reset=earliest -c 2
kcat -C -t $T -e -K:
kcat -C -t $T -e -K '\t' -Z
kcat -C -t $T -e -K= -D '\x1e'
kcat -C -t $T -e -D ''
kcat -C -t $T -e -D '\n---\n' -z snappy -E -O -m 30
kcat -C -t $T -e -f 'Topic %t[%p], offset: %o, key: %k, payload: %S bytes: %s\n'
kcat -C -t $T -e -f 'Headers: %h: Message value: %s\n'
kcat -C -t $T -e -f '\nKey (%K bytes): %k\t\nValue (%S bytes): %s\nTimestamp: %T\tPartition: %p\tOffset: %o\n--\n'
kcat -C -t $T -e -f '%R%s'
kcat -C -t $T -e -Z -K: -f '-%k=%s 100%%\x21\033\65\\\q\r\n'
kcat -C -t $T -e -J
kcat -C -t $T -e -J -Z -D ,
kcat -C -t $M -e -J | sort
kcat -C -t $A -e -J
kcat -C -t $T -e -Z -K: -s key=H -s 'value=b Bh c'
kcat -C -t $T -e -s '>I s$'
kcat -C -t $T -o 4 -c 1 -s 'i B$' -f '%K %S %s\n'
kcat -C -t $T -o 5 -e -s key=h -s 'value=q' -K ' '
kcat -C -t $T -e -s Q -J
kcat -C -t $T -p 5 -e
kcat -G $G $T -e
kcat -G $G $T -o beginning -e -K:
kcat -G $G $T -o -2 -e
kcat -G $G -o beginning -e -f '%t %p %o\n' $T $M | sort
kcat -G $G -X auto.offset.reset=earliest -e -f '%t %o\n' "^$T\$" $A | sort
kcat -G $G -X auto.offset.reset=earliest -c 2 $T && kcat -G $G -e $T
kcat -Q -m 60 -t $T:0:2500
kcat -Q -m 60 -t $M:2:1 -t $T:0:9000 -t $M:0:4000
kcat -Q -m 60 -t $M:0:-1 -t $M:1:-2 -t $T:0:-1 -J
kcat -L -m 60 -t $M | sed -e 1d -e 's/ (controller)//' | sort
kcat -L -m 60 | grep -A3 "\"$M\""
kcat -L -m 60 -J -t $M | sed 's/.*"query"/"query"/; s/"controllerid":[0-9]*,"brokers":[^]]*]//'
kcat -L -m 60 -X allow.auto.create.topics=false -t $G | tail -n 2"#;

/// `$N` is a new topic with three partitions. kcat then prints what it holds.
const WRITING: &str = r#"printf 'a\r\n\n \nb' | kcat -t $N -p 0 -z snappy
kcat -P -t $N -p 0 -k file records /dev/null records
kcat -P -t $N -p 1 -l records
seq 40 | sed 's/.*/key &:&/' | kcat -P -t $N -K:
printf 'abc:\n:v\nno separator\n' | kcat -t $N -p 2 -Z -K:
echo hello there | kcat -t $N -p 0 -H 'header1=header value' -H nullheader -H emptyheader= -H header1=duplicateIsOk
printf 'a;;b\nc;' | kcat -P -t $N -D ';' -k fixed -X enable.idempotence=true
seq 9 | kcat -P -t $N -p 0 -c 3 -T -e -q
seq 20 | sed 's/.*/&=&/' | kcat -P -t $N -K= -X partitioner=murmur2_random"#;

const READ_BACK: &str = r#"command kcat -b $B -C -t $N -e -f '%p %o %K:%k %S:%s %h\n' | sort"#;

/// Under `-o stored`, kcat gives up if a new cluster's coordinator is still loading.
const AWAIT_COORDINATOR: &str =
    "$OURS consume -b $B -t $T -o stored -c 1 -X group.id=$G -X enable.auto.commit=false --timeout 120";

struct Shell {
    folder: TempDir,
    topics: [String; 3],
}

impl Shell {
    fn new() -> Self {
        let (kafka, keep) = (shared(), ("retention.ms", "-1"));
        let stamped = kafka.new_topic(1, &[("message.timestamp.type", "LogAppendTime")]);
        let topics = [kafka.new_topic(1, &[keep]), kafka.new_topic(3, &[keep]), stamped];
        let shell = Self { folder: TempDir::new().unwrap(), topics };
        fs::write(shell.folder.path().join("records"), RECORDS).unwrap();
        let fill =
            "for to in $T $A \"$M --keep-partitions\"; do $OURS produce -b $B --jsonl records -t $to || exit; done";
        let (is_ok, _, said) = shell.run(fill, &[]);
        assert!(is_ok, "{said}");
        shell
    }

    /// Gives whether the line succeeded, what it printed, and what it said on standard error.
    fn run(&self, line: &str, variables: &[(&str, &str)]) -> (bool, String, String) {
        let script = format!("kcat() {{ timeout 120 \"$PROGRAM\" -F none -b $B \"$@\"; }}; {line}");
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail", "-c", &script]).current_dir(&self.folder).envs(variables.iter().copied());
        shell.envs([("B", shared().bootstrap()), ("OURS", env!("CARGO_BIN_EXE_batchling")), ("LC_ALL", "C")]);
        let ended = shell.envs(["T", "M", "A"].into_iter().zip(&self.topics)).output().unwrap();
        (ended.status.success(), ended.stdout.escape_ascii().to_string(), String::from_utf8_lossy(&ended.stderr).into())
    }

    /// Runs a line on both programs. Describes the difference, if there is one.
    fn compare(&self, number: usize, line: &str) -> Option<String> {
        let [theirs, ours] = [("kcat", "kcat"), ("ours", env!("CARGO_BIN_EXE_batchling"))].map(|(name, program)| {
            let group = format!("{}-{number}-{name}", self.topics[0]);
            let new = line.contains("$N").then(|| shared().new_topic(3, &[]));
            let line = if new.is_some() { format!("{line} && {READ_BACK}") } else { line.into() };
            let variables = [("PROGRAM", program), ("G", &group), ("N", new.as_deref().unwrap_or_default())];
            if line.contains("-o stored") {
                self.run(AWAIT_COORDINATOR, &variables);
            }
            let (is_ok, printed, said) = self.run(&line, &variables);
            new.inspect(|topic| shared().delete_topic(topic));
            (is_ok, printed.replace(&group, "$G"), said)
        });
        // Only the line that names a missing partition may fail, so that two failures do not pass for agreement.
        let agrees = theirs.0 != line.contains("-p 5") && (theirs.0, &theirs.1) == (ours.0, &ours.1);
        (!agrees).then(|| format!("{line}\n  kcat: {theirs:?}\n  ours: {ours:?}"))
    }
}

#[test]
fn each_prints_and_stores_the_same_bytes_as_kcat() {
    let (shell, lines) = (Shell::new(), Vec::from_iter(READING.lines().chain(WRITING.lines()).enumerate()));
    let differences: Vec<String> = thread::scope(|scope| {
        let compare =
            |lines: &[_]| Vec::from_iter(lines.iter().filter_map(|&(number, line)| shell.compare(number, line)));
        let threads = Vec::from_iter(lines.chunks(5).map(|lines| scope.spawn(move || compare(lines))));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    shell.topics.iter().for_each(|topic| shared().delete_topic(topic));
    assert!(differences.is_empty(), "{} of {} differ:\n{}", differences.len(), lines.len(), differences.join("\n"));
}

#[test]
fn a_copy_through_the_pipe_is_the_same_to_kcat() {
    let (shell, copy) = (Shell::new(), shared().new_topic(3, &[("retention.ms", "-1")]));
    let pipe = "$OURS consume -b $B -t $M -e --jsonl | $OURS produce -b $B -t $N --jsonl --keep-partitions";
    assert_eq!(shell.run(pipe, &[("N", &copy)]), (true, String::new(), String::new()));
    let [from, to] = [&shell.topics[1], &copy].map(|topic| {
        let read = "for p in 0 1 2; do kcat -C -t $N -p $p -e -f '%p %o %T %K:%k %S:%s %h|'; done";
        shell.run(read, &[("PROGRAM", "kcat"), ("N", topic)]).1
    });
    shell.topics.iter().chain([&copy]).for_each(|topic| shared().delete_topic(topic));
    assert_eq!(from.matches('|').count(), RECORDS.lines().count());
    assert!(from.contains(r"1 1 5000 4:\x00\xff\x80\x1b 5:\xff\x00\x01\x1f\x7f |"), "{from}");
    assert_eq!(from, to);
}
