//! The flags of `produce`.

use batchling_testkit::{Cluster, Compression};

use crate::harness::{Site, batchling};

#[test]
fn each_line_is_a_record_and_success_is_silent() {
    let site = Site::new();
    let ended = site.produce("").input("one\n  two \nthree").run().succeeds().never_saying("record");
    assert_eq!(ended.stdout, "");
    assert_eq!(site.pairs(), ["null=one", "null=  two ", "null=three"]);
}

#[test]
fn no_input_is_no_failure() {
    let site = Site::new();
    site.produce("").run().succeeds();
    assert_eq!(site.cluster.requests(), []);
}

#[test]
fn a_line_splits_at_its_first_separator() {
    let site = Site::new();
    site.produce("-K:").input("a:1\nb:2:3\n:4\nc:\n").run().succeeds();
    assert_eq!(site.pairs(), ["a=1", "b=2:3", "=4", "c="]);
}

#[test]
fn separators_can_be_long_and_escaped() {
    let spellings = [
        (r"\t", "\t"),
        ("::", "::"),
        ("→", "→"),
        ("->", "->"),
        (r"\x1f", "\x1f"),
        (r"\x54!\x45\x53T", "T!EST"),
        (r"\0", "\0"),
        (r"\x00\x1", "\0\x01"),
        (r"\\", r"\"),
        (r"\", r"\"),
    ];
    let site = Site::new();
    for (typed, meant) in spellings {
        site.produce("-K").arg(typed).input(format!("k{meant}v\n")).run().succeeds();
    }
    assert_eq!(site.pairs(), spellings.map(|_| "k=v"));
    site.produce("-K").arg("").run().exits(2).saying("at least one byte");
    site.produce(r"-D \xg").run().exits(2).saying("hexadecimal");
}

#[test]
fn a_separator_that_is_joined_to_its_flag_can_start_with_an_equals_sign() {
    let site = Site::new();
    site.produce("-K=").input("a=1\n").run().succeeds();
    site.produce("-K=> -D==").input("b=>2==c=>3").run().succeeds();
    assert_eq!(site.pairs(), ["a=1", "b=2", "c=3"]);
}

#[test]
fn empty_fields_can_be_sent_as_null() {
    let site = Site::new();
    site.produce("-K: -Z").input("a:\n:1\n:\nb:2\n").run().succeeds();
    assert_eq!(site.pairs(), ["a=null", "null=1", "null=null", "b=2"]);
}

#[test]
fn a_fixed_key_serves_the_lines_that_have_none() {
    let site = Site::new();
    site.produce("-k fixed").input("a:1\n").run().succeeds();
    site.produce("-k fixed -K: -Z").input("a:2\n3\n:4\n").run().succeeds();
    assert_eq!(site.pairs(), ["fixed=a:1", "a=2", "fixed=3", "fixed=4"]);
}

#[test]
fn headers_go_on_every_record() {
    let site = Site::new();
    site.produce("-H a=b=c -H empty= -H null").input("1\n2\n").run().succeeds();
    let expected = [("a", Some("b=c")), ("empty", Some("")), ("null", None)];
    let expected = expected.map(|(name, value)| (name.to_owned(), value.map(Vec::from)));
    let headers: Vec<_> = site.cluster.records("t").into_iter().map(|record| record.headers).collect();
    assert_eq!(headers, [expected.clone(), expected]);
}

#[test]
fn a_named_partition_overrides_the_key() {
    let site = Site::of(Cluster::new(3).with_topic("t", 12));
    site.produce("-k foobar -p 2").input("named\n").run().succeeds();
    site.produce("-k foobar -p -1").input("as in Java\n").run().succeeds();
    assert_eq!(Vec::from_iter(site.cluster.records("t").iter().map(|record| record.partition)), [2, 6]);
}

#[test]
fn each_codec_can_be_chosen() {
    let codecs = [
        ("none", Compression::None),
        ("gzip", Compression::Gzip),
        ("snappy", Compression::Snappy),
        ("lz4", Compression::Lz4),
        ("ZSTD", Compression::Zstd),
    ];
    let (site, value) = (Site::new(), "again and ".repeat(100));
    for (name, _) in codecs {
        site.produce("-X compression.codec=gzip -z").arg(name).input(&value).run().succeeds();
    }
    let used: Vec<_> = site.cluster.batches().iter().map(|batch| batch.compression).collect();
    assert_eq!(used, codecs.map(|(_, codec)| codec));
    assert_eq!(site.values(), codecs.map(|_| value.clone()));
}

#[test]
fn mistakes_in_the_command_exit_with_2() {
    let site = Site::new();
    site.batchling("produce -t t").run().exits(2).saying("give -b");
    site.batchling("produce -b BROKERS").run().exits(2).saying("--topic");
    site.batchling("produce -b BROKERS -t a/b").run().exits(2).saying("a topic's name");
    site.batchling("produce -b 127.0.0.1:port -t t").run().exits(2).saying("host:port");
    site.produce("-X no.such.thing=1").input("1\n").run().exits(2).saying("unknown property no.such.thing");
    site.produce("-X hunter2").run().exits(2).saying("NAME=VALUE").never_saying("hunter2");
    site.produce("-X acks=1 -X enable.idempotence=true").run().exits(2).saying("acks=all");
    site.produce("-F missing.properties").run().exits(2).saying("cannot read missing.properties");
    site.produce("--timeout 0").run().exits(2).saying("above 0");
    assert_eq!(site.cluster.requests(), []);
}

#[test]
fn it_tells_its_version_and_its_use() {
    assert_eq!(batchling("--version").run().succeeds().stdout, format!("batchling {}\n", env!("CARGO_PKG_VERSION")));
    batchling("").run().exits(2).saying("produce");
    let help = batchling("produce --help").run().succeeds().stdout;
    for flag in
        ["-b,", "-t,", "-p,", "-K,", "-k,", "-H,", "-Z,", "-z,", "-D,", "-F,", "-X,", "--timeout", "Exit status"]
    {
        assert!(help.contains(flag), "{flag} is not in {help}");
    }
}
