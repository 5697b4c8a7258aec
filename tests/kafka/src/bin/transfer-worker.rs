//! Turns each transfer into a debit and a credit, exactly once. tests/kafka/tests/transfers.rs describes the test.

use std::time::Duration;
use std::{env, io, process, thread};

use batchling_std::consumer::{HandlerError, Listener, Received, Retries, Subscription};
use batchling_std::{Cause, Config, Error, Producer, Record};

fn main() -> Result<(), Error> {
    let [id, brokers] = &Vec::from_iter(env::args().skip(1))[..] else { panic!("give an id and the brokers") };
    // The test holds the other end, so no worker outlives it.
    thread::spawn(|| {
        io::stdin().lines().for_each(drop);
        process::exit(0)
    });
    let config = Config::new(brokers.clone())
        .transactional_id(id.clone())
        .transaction_timeout(Duration::from_secs(4))
        .request_timeout(Duration::from_secs(2));
    let producer = Producer::builder(config).connect()?;
    let (debits, credits) = (producer.topic("debits")?, producer.topic("credits")?);
    let subscription = Subscription::new("transfers")
        .group("tellers")
        .session_timeout(Duration::from_secs(3))
        .heartbeat_interval(Duration::from_millis(300))
        .transactional();
    let mut listener = Listener::new(&producer, subscription, Retries::new())?;

    let mut calls = 0;
    let mut apply = |transfer: Received<'_>| {
        let fields = Vec::from_iter(str::from_utf8(transfer.value().unwrap_or_default())?.split(' '));
        let [number, from, to, cents, kind] = fields[..] else { panic!("the transfer is {fields:?}") };
        calls += 1;
        let entry = |account| format!("{number} {account} {cents} {}-{calls}", process::id());
        debits.send(Record::new(&entry(from)).key(from))?;
        match kind {
            "bad" => return Err(HandlerError::give_up("the account is closed")),
            "flaky" if transfer.attempt() == 1 => return Err(HandlerError::retry("the account is busy")),
            // A fault is to find a transaction open, and a transfer half applied.
            _ => thread::sleep(Duration::from_millis(10)),
        }
        Ok(credits.send(Record::new(&entry(to)).key(to))?)
    };
    while let Err(error) = listener.run(&mut apply) {
        eprintln!("{id}: {error}");
        // One process at a time has the id, so there is no successor to fence.
        if let Error::Unavailable(Cause::Transaction(_)) = error {
            producer.reclaim_transactional_id();
        }
    }
    Ok(())
}
