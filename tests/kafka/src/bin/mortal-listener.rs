//! A listener for a test to kill: `mortal-listener BROKERS TOPIC group|alone|threads`. It prints each value once it has
//! handled it, and fails those that begin with `bad`. It ends when its standard input does.

use std::io::{self, Read};
use std::time::Duration;
use std::{env, process, thread};

use batchling_std::consumer::{HandlerError, Listener, Received, Retries, Subscription};
use batchling_std::{Error, Producer};

fn main() -> Result<(), Error> {
    let [brokers, topic, mode] = Vec::from_iter(env::args().skip(1)).try_into().expect("three arguments");
    thread::spawn(|| {
        _ = io::stdin().read(&mut [0]);
        process::exit(0)
    });
    let subscription = Subscription::new(&topic).commit_interval(Duration::from_millis(20));
    let subscription = match &*mode {
        "group" => subscription.group(&topic).session_timeout(Duration::from_secs(6)),
        _ => subscription.commit_as(&topic),
    };
    let retries = Retries::new().attempts(2).backoff(Duration::from_millis(5), Duration::from_millis(5));
    let mut listener = Listener::new(&Producer::connect(brokers)?, subscription, retries)?;
    let handler = |record: Received<'_>| {
        let value = str::from_utf8(record.value().unwrap_or_default())?;
        thread::sleep(Duration::from_millis(2));
        if value.starts_with("bad") {
            return Err(HandlerError::retry("it is bad"));
        }
        println!("{value}");
        Ok(())
    };
    while let Err(error) = if mode == "threads" { listener.run_on_threads(3, handler) } else { listener.run(handler) } {
        eprintln!("{error}");
    }
    Ok(())
}
