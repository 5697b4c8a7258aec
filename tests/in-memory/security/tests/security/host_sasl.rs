use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use batchling_security::Authority;
use batchling_std::sasl::Token;
use batchling_std::{Producer, Tls};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn counted(fetch: fn(usize) -> Option<Token>) -> (Sasl, Arc<AtomicUsize>) {
    let fetches = Arc::new(AtomicUsize::new(0));
    let counter = fetches.clone();
    (sasl::oauth_bearer(move || fetch(counter.fetch_add(1, SeqCst))), fetches)
}

fn send_to(cluster: &Cluster, sasl: &Sasl) -> Result<(), Error> {
    send_from_host(Producer::builder(Config::new(cluster.address(1)).sasl(sasl.clone())))
}

#[test]
fn one_fetched_token_serves_many_connections() {
    let cluster = sasl_cluster(3);
    let _listener = cluster.listen().unwrap();
    let (sasl, fetches) = counted(|_| Some(Token::new(TOKEN, HOUR).extension("logicalCluster", "lkc-1")));
    (0..3).for_each(|_| send_to(&cluster, &sasl).unwrap());
    assert_eq!(fetches.load(SeqCst), 1);
}

#[test]
fn a_fetch_that_fails_or_panics_is_tried_again() {
    let cluster = sasl_cluster(1);
    let _listener = cluster.listen().unwrap();
    let (sasl, _) = counted(|fetches| match fetches {
        0 => None,
        1 => panic!("the identity provider is down"),
        _ => Some(Token::new(TOKEN, HOUR)),
    });
    assert_eq!(send_to(&cluster, &sasl), Ok(()));
}

#[test]
fn a_token_that_is_old_or_was_refused_is_replaced() {
    let cluster = sasl_cluster(1);
    let _listener = cluster.listen().unwrap();
    let (sasl, _) = counted(|fetches| match fetches {
        0 => Some(Token::new(TOKEN, Duration::ZERO)),
        1 => Some(Token::new("second", HOUR)),
        _ => Some(Token::new("third", HOUR)),
    });
    let producer = Producer::builder(Config::new(cluster.address(1)).sasl(sasl)).connect().unwrap();
    for accepted in [&[TOKEN, "second"][..], &["second"], &["third"]] {
        cluster.set_tokens(accepted);
        cluster.move_broker(1, &cluster.address(1));
        producer.topic("t").unwrap().send(Record::new("value")).unwrap();
        assert_eq!(producer.flush(PATIENCE), Ok(()), "{accepted:?}");
    }
}

struct Log(Mutex<String>);

impl log::Log for Log {
    fn enabled(&self, _: &log::Metadata) -> bool {
        true
    }

    fn log(&self, record: &log::Record) {
        *self.0.lock().unwrap() += &format!("{}\n", record.args());
    }

    fn flush(&self) {}
}

#[test]
fn no_secret_reaches_a_log_an_error_or_debug_even_when_the_broker_quotes_it() {
    static LOG: Log = Log(Mutex::new(String::new()));
    log::set_logger(&LOG).unwrap();
    log::set_max_level(log::LevelFilter::Trace);
    let cluster = sasl_cluster(1);
    let _listener = cluster.listen().unwrap();
    let (ca, mut said) = (Authority::new("root"), format!("{:?}", Token::new("hunter2", HOUR)));
    for sasl in credentials("hunter2", "hunter2") {
        let builder = Producer::builder(Config::new(cluster.address(1)).sasl(sasl.clone()));
        let error = send_from_host(builder.clone()).unwrap_err();
        said += &format!("{sasl:?} {builder:?} {error} {error:?}");
    }
    let client = ca.issue();
    let tls = || Tls::ca_pem(&ca.pem).unwrap();
    said += &format!("{:?}", tls().client_pem(&client.chain, &client.key).unwrap());
    said += &format!("{:?}", tls().client_pem(&client.chain, &client.key[..150]).unwrap_err());
    said += &format!("{:?}", tls().client_files(&client.key, &client.key).unwrap_err());
    said += &LOG.0.lock().unwrap();
    assert!(said.contains(&format!("{}: authentication failed", cluster.address(1))), "{said}");
    assert!(!said.contains("hunter2") && !said.contains(client.key.lines().nth(1).unwrap()), "{said}");
}
