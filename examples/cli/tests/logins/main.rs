//! Certificates, stores and logins from property files, against Apache Kafka. `tests/lib/stores.sh` makes the files.
#![cfg(unix)]

mod certificates;
#[expect(dead_code, reason = "the tests on the test kit use the rest")]
#[path = "../cli/harness.rs"]
mod harness;
mod oidc;
mod stores;
mod token_server;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use batchling_kafka::{Cluster, Listener, Settings};
use harness::{Call, Ended, batchling};
use tempfile::{NamedTempFile, TempPath};

/// Every password and secret of these tests starts so, the wrong ones too.
const SECRET: &str = "Hunter2";

static STORES: LazyLock<PathBuf> =
    LazyLock::new(|| env::var_os("BATCHLING_STORES").expect("`tests/run kafka-logins` makes the files").into());

static KAFKA: LazyLock<Cluster> = LazyLock::new(|| {
    let mut settings = Cluster::with_brokers(1).property("num.network.threads", "1");
    for name in certificates::LISTENERS {
        settings = with_tls(settings, Listener::new(name, "SSL"), name, &name.trim_end_matches("OLD").to_lowercase());
    }
    for name in ["MUTUAL", "MUTUALOLD"] {
        let ssl = format!("listener.name.{}.ssl", name.to_lowercase());
        settings = with_tls(settings, Listener::new(name, "SSL"), name, "v1")
            .property(&format!("{ssl}.client.auth"), "required")
            .property(&format!("{ssl}.truststore.type"), "PEM")
            .property(&format!("{ssl}.truststore.location"), &path("clients.pem"));
    }
    // This module takes unsigned tokens, and checks their dates and scope.
    let module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \
                  unsecuredLoginStringClaim_sub=broker unsecuredValidatorRequiredScope=kafka;";
    with_tls(settings, Listener::new("OIDC", "SASL_SSL"), "OIDC", "v1")
        .property("listener.name.oidc.sasl.enabled.mechanisms", "OAUTHBEARER")
        .property("listener.name.oidc.oauthbearer.sasl.jaas.config", module)
        .start()
});

/// A listener whose name ends in OLD speaks only TLS 1.2.
fn with_tls(settings: Settings, listener: Listener, name: &str, identity: &str) -> Settings {
    let ssl = format!("listener.name.{}.ssl", name.to_lowercase());
    settings
        .listener(listener.named())
        .property(&format!("{ssl}.enabled.protocols"), if name.ends_with("OLD") { "TLSv1.2" } else { "TLSv1.3" })
        .property(&format!("{ssl}.keystore.type"), "PEM")
        .property(&format!("{ssl}.keystore.location"), &path(&format!("{identity}.both")))
}

fn path(file: &str) -> String {
    STORES.join(file).display().to_string()
}

/// A property file for a listener. The paths in it are relative to [`STORES`].
fn property_file(listener: &str, lines: &str) -> TempPath {
    let (file, port) = (NamedTempFile::new().unwrap().into_temp_path(), KAFKA.broker(1).address(listener).port());
    fs::write(&file, format!("bootstrap.servers=localhost:{port}\nsecurity.protocol=SSL\n{lines}\n")).unwrap();
    file
}

fn produce(file: &TempPath, topic: &str) -> Call {
    let mut call = batchling(&format!("produce -t {topic} -F")).arg(file).input("1\n");
    call.command.current_dir(&*STORES);
    call
}

/// Sends a record with each of these settings, and logs all that can be logged.
#[track_caller]
fn all_deliver(cases: impl IntoIterator<Item = (&'static str, String)>) {
    let (topic, mut count) = (KAFKA.new_topic(1, &[]), 0);
    for (listener, lines) in cases {
        println!("{listener}: {lines}");
        produce(&property_file(listener, &lines), &topic).arg("-vv").run().succeeds().never_saying(SECRET);
        count += 1;
    }
    assert_eq!(KAFKA.end_offsets(&topic), [count]);
}

#[track_caller]
fn refused(listener: &str, lines: &str) -> Ended {
    println!("{listener}: {lines}");
    produce(&property_file(listener, lines), "refused").arg("-vv").run().never_saying(SECRET)
}
