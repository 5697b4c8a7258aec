use std::thread;
use std::time::{Duration, Instant, UNIX_EPOCH};

use base64ct::{Base64UrlUnpadded, Encoding};
use batchling_kafka::{PATIENCE, wait_for};
use batchling_security::{Authority, Flaw};
use batchling_std::sasl::{self, Token};
use batchling_std::{Builder, Cause, Config, Error, Producer, Record, Sasl, SaslFailure, Tls, TlsFailure};

use crate::Sent;
use crate::broker::{Broker, MECHANISMS, PASSWORD, TOPIC, USER, listener_with};

/// With a wrong `password`, the token has expired.
fn credentials(password: &'static str) -> [Sasl; 4] {
    let bearer = sasl::oauth_bearer(move || Some(token(if password == PASSWORD { 600 } else { -600 })));
    [sasl::plain(USER, password), sasl::scram_sha_256(USER, password), sasl::scram_sha_512(USER, password), bearer]
}

/// An unsigned JWT of 8 KiB.
fn token(seconds_left: i64) -> Token {
    let (expiry, groups) = (UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 + seconds_left, "g".repeat(6 * 1024));
    let claims = format!(r#"{{"sub":"{USER}","exp":{expiry},"groups":"{groups}"}}"#);
    let [header, claims] = [r#"{"alg":"none"}"#, &claims].map(|part| Base64UrlUnpadded::encode_string(part.as_bytes()));
    Token::new(format!("{header}.{claims}."), Duration::from_secs(600)).extension("logicalCluster", "lkc-1")
}

fn to(broker: &Broker, listener: &str) -> Builder {
    Producer::builder(Config::new(broker.cluster.address(listener))).flush_on_drop(Duration::ZERO)
}

fn logging_in(builder: Builder, sasl: Sasl) -> Builder {
    builder.configure(|config| config.sasl(sasl))
}

fn trusting(ca: &Authority) -> Tls {
    Tls::ca_pem(&ca.pem).unwrap()
}

fn deliver(builder: Builder, key: String) -> (String, u64) {
    let producer = builder.connect().unwrap();
    let topic = producer.topic(TOPIC).unwrap();
    (0..2000).for_each(|number| topic.send(Record::new(&format!("{number:08}")).key(&key)).unwrap());
    assert_eq!(producer.flush(PATIENCE), Ok(()), "{key}");
    (key, 2000)
}

#[track_caller]
fn refused(builder: Builder) -> Cause {
    let producer = builder.connect().unwrap();
    let mut receipt = producer.topic(TOPIC).unwrap().send_tracked(Record::new("value").key("refused")).unwrap();
    match receipt.wait_within(PATIENCE) {
        Err(Error::Kept(trouble)) => trouble.cause(),
        other => panic!("{other:?}"),
    }
}

fn wait_for_trouble(builder: Builder, cause: Cause) {
    let producer = builder.connect().unwrap();
    producer.topic(TOPIC).unwrap().send(Record::new("value").key("refused")).unwrap();
    wait_for(&cause.to_string(), || producer.trouble().filter(|trouble| trouble.cause() == cause));
}

pub fn each_mechanism_logs_in_over_tls_with_ecdsa_and_rsa(broker: &Broker) -> Sent {
    let each = |(listener, ca)| {
        credentials(PASSWORD).map(|sasl| {
            let key = format!("{} over {listener}", sasl.mechanism());
            deliver(logging_in(to(broker, listener).tls(trusting(ca)), sasl), key)
        })
    };
    broker.sound().map(each).concat()
}

pub fn tls_1_2_and_mutual_tls_deliver(broker: &Broker) -> Sent {
    let client = broker.ecdsa.intermediate().issue();
    let mutual = trusting(&broker.ecdsa).client_pem(client.chain, client.key).unwrap();
    vec![
        deliver(to(broker, "OLD").tls(trusting(&broker.ecdsa)), "TLS 1.2".into()),
        deliver(to(broker, "MUTUAL").tls(mutual), "mutual TLS".into()),
    ]
}

pub fn each_flaw_in_a_certificate_is_refused(broker: &Broker) -> Sent {
    use TlsFailure::{BadCertificate, Expired, UnknownIssuer, WrongName};
    let cause = |listener, tls| refused(logging_in(to(broker, listener).tls(tls), sasl::plain(USER, PASSWORD)));
    let causes = Flaw::ALL.map(|flaw| cause(listener_with(flaw), trusting(&broker.ecdsa)));
    assert_eq!(causes, [UnknownIssuer, WrongName, Expired, BadCertificate].map(Cause::Tls));
    assert_eq!(cause("RSA", Tls::system_roots().unwrap()), Cause::Tls(UnknownIssuer));
    Sent::new()
}

pub fn wrong_settings_fail_at_once_and_say_so(broker: &Broker) -> Sent {
    use SaslFailure::{NotOffered, TokenRefused, WrongCredentials};
    let (tls, plain) = (|| trusting(&broker.ecdsa), || sasl::plain(USER, PASSWORD));
    let causes = credentials("wrong").map(|sasl| refused(logging_in(to(broker, "ECDSA").tls(tls()), sasl)));
    assert_eq!(causes, [WrongCredentials, WrongCredentials, WrongCredentials, TokenRefused].map(Cause::Sasl));
    let not_enabled = refused(logging_in(to(broker, "SCRAM"), plain())).to_string();
    assert_eq!(not_enabled, "this SASL mechanism is not enabled; the port offers SCRAM-SHA-512");
    assert_eq!(refused(to(broker, "SCRAM")).to_string(), "the port needs SASL; give credentials for SCRAM-SHA-512");
    assert_eq!(refused(logging_in(to(broker, "PLAINTEXT"), plain())), Cause::Sasl(NotOffered));

    let stranger = broker.ecdsa.issue_with(Flaw::WrongCa);
    for tls in [tls(), tls().client_pem(stranger.chain, stranger.key).unwrap()] {
        assert_eq!(refused(to(broker, "MUTUAL").tls(tls)), Cause::Tls(TlsFailure::ClientCertificate));
    }
    wait_for_trouble(to(broker, "PLAINTEXT").tls(tls()), Cause::Tls(TlsFailure::NotTls));
    wait_for_trouble(to(broker, "OLD"), Cause::ExpectsTls);
    Sent::new()
}

pub fn five_second_sessions_lose_and_repeat_nothing_in_a_minute_of_load(broker: &Broker) -> Sent {
    let producers = credentials(PASSWORD).map(|sasl| logging_in(to(broker, "COUNTED"), sasl).connect().unwrap());
    let topics = producers.each_ref().map(|producer| producer.topic(TOPIC).unwrap());
    let keys = MECHANISMS.map(|mechanism| format!("{mechanism} renewed"));
    let started = Instant::now();
    for number in 0..30_000 {
        if number % 10 == 0 {
            thread::sleep((Duration::from_millis(2) * number).saturating_sub(started.elapsed()));
        }
        for (topic, key) in topics.iter().zip(&keys) {
            topic.send(Record::new(&format!("{number:08}")).key(key)).unwrap();
        }
    }
    assert_eq!(producers.each_ref().map(|producer| producer.flush(PATIENCE)), [Ok(()); 4]);
    // Without renewal the broker would hang up on each producer eleven times or more. A machine that stalls for a
    // second can cost a connection too, so it is the simulation that shows that none is lost.
    let connections = broker.cluster.broker(1).proxy("COUNTED").connections();
    println!("4 producers with 5 s sessions made {connections} connections in {:?}", started.elapsed());
    assert!(connections <= 4 * 6);
    keys.map(|key| (key, 30_000)).into()
}
