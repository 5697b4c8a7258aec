//! Property names, values and the syntax of their files.

use batchling_std::Properties;
use batchling_testkit::Cluster;

use crate::harness::{Site, as_people_save};

fn read(text: &str, name: &str) -> String {
    Properties::new().load_text(text).unwrap().get(name).unwrap().into()
}

fn refusal(text: &str) -> String {
    let text = format!("bootstrap.servers=127.0.0.1:1\n{text}");
    Properties::new().load_text(&text).and_then(|properties| properties.builder()).unwrap_err().to_string()
}

#[test]
fn a_file_gives_the_same_settings_however_it_was_saved() {
    let site = Site::new();
    let brokers = site.listener.bootstrap();
    let clean = format!("bootstrap.servers={brokers}\n# Café\nclient.id=Zoë \\\n  à Paris\nacks=1\n");
    let mut saved = as_people_save(&clean);
    saved.extend([
        ("cr", clean.replace('\n', "\r").into()),
        ("padded", clean.replace('=', " = ").replace('\n', " \t\n  ").into()),
        ("colons", clean.replace('=', ": ").into()),
        ("capitals", clean.replace("acks", "ACKS").replace("client.id", "Client.Id").into()),
        ("by-java", clean.replace(':', r"\:").replace('ë', r"\u00EB").replace('à', r"\u00e0").into()),
    ]);
    for (name, bytes) in &saved {
        site.write("client.properties", bytes)
            .batchling("produce -F client.properties -t t")
            .input(name)
            .run()
            .succeeds();
        let request = site.cluster.requests().pop().unwrap();
        assert_eq!((request.client_id.as_deref(), request.acks), (Some("Zoë à Paris"), Some(1)), "{name}");
    }
    assert_eq!(site.values(), Vec::from_iter(saved.iter().map(|&(name, _)| name)));
}

#[test]
fn a_value_in_another_encoding_is_refused_and_a_comment_is_not() {
    let site = Site::new();
    site.write("p", b"# caf\xe9\nacks=all\n").produce("-F p").run().succeeds();
    site.write("p", b"acks=all\nclient.id=caf\xe9\n")
        .produce("-F p")
        .run()
        .exits(2)
        .saying("p: line 2")
        .saying("UTF-8");
}

#[test]
fn flags_override_the_file_under_either_name() {
    let site = Site::new();
    site.write("p", "metadata.broker.list=127.0.0.1:1\nrequest.required.acks=all\nclient.id=file\n");
    site.produce("-X topic.acks=1 -F p").input("1\n").run().succeeds();
    let request = site.cluster.requests().pop().unwrap();
    assert_eq!((request.client_id.as_deref(), request.acks), (Some("file"), Some(1)));
}

#[test]
fn java_escapes_are_read_and_librdkafka_passwords_have_none() {
    assert_eq!(read(r"client.id a\tb\\c\ud83d\ude42\ d#e", "client.id"), "a\tb\\c🙂 d#e");
    assert_eq!(read("! not \\\nclient.id=a\\\\\nacks=1", "client.id"), r"a\");
    assert_eq!(read("client.id=a\\\n\nacks=1", "client.id"), "a");
    assert_eq!(read("sasl.password=a\\n\\\\=\\\nacks=1", "sasl.password"), r"a\n\=\");
    assert_eq!(read(r"ssl.ca.location=C:\users\new\ca.pem", "ssl.truststore.location"), r"C:\users\new\ca.pem");
}

#[test]
fn a_login_module_gives_its_user_and_password() {
    for (options, password) in [
        (r#"required username="u" password="a b;c=d'e";"#, "a b;c=d'e"),
        (r#"REQUIRED password = 'a"b' username = u ;"#, "a\"b"),
        (
            r#"required \
            username\="u" \
            password\="a\\"b\\\\c\\101""#,
            "a\"b\\cA",
        ),
        (r#"required serviceName="kafka" username=u password=plain;"#, "plain"),
        (r#"/* the gateway */ required debug=true username=u /**/ password="a//b"; // since May"#, "a//b"),
    ] {
        let text = format!("sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule {options}");
        assert_eq!([read(&text, "sasl.username"), read(&text, "sasl.password")], ["u", password]);
    }
}

#[test]
fn partitioners_place_keys_as_their_namesakes_do() {
    let ways = [
        ("", 10),
        ("-X partitioner=murmur2_random", 10),
        ("-X partitioner=murmur2", 10),
        ("-X partitioner.class=org.apache.kafka.clients.producer.internals.DefaultPartitioner", 10),
        ("-X partitioner=consistent_random", 9),
        ("-X partitioner=consistent", 9),
    ];
    for (flags, partition) in ways {
        let site = Site::of(Cluster::new(1).with_topic("t", 15));
        site.produce(&format!("-k TT0124 {flags}")).input("1\n").run().succeeds();
        assert_eq!(site.cluster.records("t")[0].partition, partition, "{flags}");
    }
}

#[test]
fn batching_and_delivery_settings_reach_the_wire() {
    let site = Site::new();
    site.write(
        "p",
        "batch.size=200\nenable.idempotence=false\nqueue.buffering.max.ms=0.5\nmessage.timeout.ms=0\n\
         max.in.flight=1000000\nqueue.buffering.max.kbytes=512\nconnections.max.idle.ms=-1\n\
         retries=2147483647\nmax.block.ms=9223372036854775807\nreconnect.backoff.ms=5000\ncompression.level=-1",
    );
    site.produce("-F p").input("some twenty bytes...\n".repeat(50)).run().succeeds();
    assert_eq!(site.values().len(), 50);
    assert!(site.cluster.batches().iter().all(|batch| batch.bytes <= 200 && batch.producer_id == -1));

    let site = Site::of(Cluster::new(1));
    site.cluster.auto_create_topics(1);
    site.produce("-X allow.auto.create.topics=false --timeout 1").input("1").run().exits(1);
    site.produce("").input("1").run().succeeds();
}

#[test]
fn a_misspelt_name_is_an_error_with_a_suggestion() {
    assert_eq!(
        refusal("securty.protocol=SSL"),
        "line 2: unknown property securty.protocol; did you mean security.protocol?"
    );
    assert!(refusal("SECURITY_PROTOCOL=SSL").ends_with("did you mean security.protocol?"));
    assert!(refusal("ack=all").ends_with("did you mean acks?"));
    assert!(refusal("sasl.oauthbearer.scop=kafka").ends_with("did you mean sasl.oauthbearer.scope?"));
    assert_eq!(refusal("ssl.pinned.hash=1"), "line 2: unknown property ssl.pinned.hash");
    assert_eq!(
        Properties::new().set("my.own.setting", "1").unwrap_err().to_string(),
        "unknown property my.own.setting"
    );
}

#[test]
fn a_file_that_other_programs_share_is_taken() {
    let site = Site::new();
    let leftovers = "zookeeper.connect=zk:2181\nwrapper.for.nullables=true\nclient.id\nauto.offset.reset=error\n\
                     enable.auto.commit=0\nspring.json.trusted.packages=*\nproducer.ssl.truststore.location=a.jks";
    for (name, bytes) in as_people_save(&format!("{leftovers}\nbootstrap.servers={}/\n", site.listener.bootstrap())) {
        let ended = site.write(name, bytes).batchling(&format!("produce -t t -F {name}")).input("1").run().succeeds();
        ended.saying("spring.json.trusted.packages is not a property").never_saying("zookeeper");
        assert_eq!(site.cluster.requests().pop().unwrap().client_id.as_deref(), Some(""));
    }
}

#[test]
fn librdkafkas_codecs_and_levels_mean_what_they_mean_there() {
    for (lines, is_compressed) in [
        ("compression.codec=inherit", false),
        ("compression.codec=gzip\ntopic.compression.codec=inherit", true),
        ("compression.codec=gzip\ncompression.level=0", false),
        ("compression.codec=gzip\ncompression.level=12", true),
    ] {
        let site = Site::new();
        site.write("p", lines).produce("-F p").input("a".repeat(5000)).run().succeeds();
        assert_eq!(site.cluster.batches()[0].bytes < 5000, is_compressed, "{lines}");
    }
}

#[test]
fn the_environment_sets_properties_and_files_and_flags_override_it() {
    let site = Site::new();
    let run = |flags: &str, variable: &str| {
        let mut call = site.batchling(&format!("produce -t t {flags}")).input("1");
        call.command.env("BATCHLING_BOOTSTRAP_SERVERS", site.listener.bootstrap()).env(variable, "Hunter2");
        call.command.env("BATCHLING_SERVICE_PORT", "80");
        call.run()
    };
    site.write("p", "client.id=file");
    for (flags, client_id) in [("", "Hunter2"), ("-F p", "file"), ("-X client.id=flag", "flag")] {
        run(flags, "BATCHLING_CLIENT_ID").succeeds();
        assert_eq!(site.cluster.requests().pop().unwrap().client_id.as_deref(), Some(client_id));
    }
    let misspelt = run("", "BATCHLING_SASL_PASWORD").exits(2).never_saying("Hunter2");
    misspelt.saying("BATCHLING_SASL_PASWORD: unknown property sasl.pasword; did you mean sasl.password?");
}

#[test]
fn a_batch_that_expands_too_far_names_the_property_that_lets_it_be_read() {
    let site = Site::new();
    site.produce("-z gzip").input("a".repeat(50_000)).run().succeeds();
    let consume = |bytes| {
        let brokers = site.listener.bootstrap();
        site.batchling(&format!("consume -b {brokers} -t t -e -X max.batch.size={bytes}")).run()
    };
    consume(10_000).exits(1).saying("max.batch.size");
    consume(100_000).succeeds();
}

#[test]
fn a_protection_or_guarantee_is_never_dropped() {
    for (text, reason) in [
        ("sasl.username=u\nsasl.password=p", "set security.protocol"),
        ("security.protocol=SSL\nsasl.password=p", "set security.protocol"),
        ("sasl.mechanism=PLAIN", "set security.protocol"),
        ("sasl.jaas.config=PlainLoginModule required username=u password=p;", "sasl.jaas.config: it would go unused"),
        ("ssl.ca.location=ca.pem", "nothing would be encrypted"),
        ("security.protocol=SASL_PLAINTEXT\nssl.keystore.location=a.pem", "nothing would be encrypted"),
        ("bootstrap.servers=SASL_SSL://127.0.0.1:1", "needs security.protocol=SASL_SSL"),
        ("security.protocol=", "expected one of"),
        ("security.protocol=SASL_PLAINTEXT", "needs sasl.mechanism"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=PLAIN", "needs sasl.username"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=GSSAPI", "expected one of"),
        ("security.protocol=SASL_SSL\nsasl.mechanism=OAUTHBEARER", "token callback"),
        ("sasl.oauthbearer.client.secret=s", "set security.protocol"),
        ("spring.kafka.security.protocol=SSL", "set security.protocol"),
        ("sasl.jaas.config=ScramLoginModule required username=u password=p tokenauth=true;", "delegation tokens"),
        ("sasl.jaas.config=ScramLoginModule required username=u pasword=p;", "expected a login module"),
        ("org.apache.kafka.common.security.plain.PlainLoginModule required", "if it continues the line above"),
        ("sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required;", "only PlainLoginModule"),
        ("sasl.login.callback.handler.class=a.B", "cannot be loaded"),
        ("security.protocol=SSL\nenable.ssl.certificate.verification=false", "always verified"),
        ("security.protocol=SSL\nssl.enabled.protocols=TLSv1.3", "TLSv1.2 and TLSv1.3"),
        ("security.protocol=SSL\nssl.crl.location=revoked.pem", "not supported"),
        ("security.protocol=SSL\nssl.cipher.suites=TLS_AES_256_GCM_SHA384", "not supported"),
        ("transaction.two.phase.commit.enable=true", "two-phase commit is not supported"),
        ("enable.gapless.guarantee=true", "not supported"),
        ("interceptor.classes=a.Encrypt", "cannot be loaded"),
        ("partitioner.class=a.ByRegion", "expected one of"),
        ("partitioner=fnv1a", "expected one of"),
        ("acks=2", "expected one of"),
        ("linger.ms=-1", "milliseconds"),
        ("batch.size=16k", "whole number"),
        ("compression.type=brotli", "expected one of"),
    ] {
        assert!(refusal(text).contains(reason), "{text}: {}", refusal(text));
    }
    let unset = "bootstrap.servers=127.0.0.1:1\ntransactional.id=\nenable.gapless.guarantee=false\nsasl.jaas.config=";
    assert!(Properties::new().load_text(unset).unwrap().builder().is_ok());
}

#[test]
fn no_error_or_debug_output_holds_a_secret() {
    for text in [
        "sasl.password=Hunter2",
        "Hunter2",
        "Hunter2/abc+==",
        "eyJHunter2.abc.def=",
        "acks=Hunter2",
        "linger.ms=Hunter2",
        "bootstrap.servers=amqp://u:Hunter2@127.0.0.1",
        "sasl.jaas.config=Hunter2",
        "sasl.jaas.config=PlainLoginModule required username=u password=\"Hunter2",
        "sasl.jaas.config=PlainLoginModule required username=u password=a Hunter2;",
        "sasl.jaas.config=PlainLoginModule required username=u password=“Hunter2”;",
        "sasl.jaas.config=PlainLoginModule required username=u password=p;\npassword=\"Hunter2\";",
        "security.protocol=SSL\nssl.ca.location=-----BEGIN PRIVATE KEY----- Hunter2.",
        "security.protocol=SSL\nssl.ca.pem=-----BEGIN CERTIFICATE----- Hunter2",
    ] {
        assert!(!refusal(text).to_lowercase().contains("hunter2"), "{}", refusal(text));
    }
    let text = "bootstrap.servers=127.0.0.1:1\nsecurity.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n\
                sasl.username=u\nsasl.password=Hunter2";
    let mut properties = Properties::new();
    properties.load_text(text).unwrap();
    assert!(!format!("{properties:?} {:?}", properties.builder().unwrap()).contains("Hunter2"));
}
