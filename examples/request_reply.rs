//! A service that answers in capitals, and a client that asks it.
//!
//! `cargo run --example request_reply [HOST:PORT]`, on the topics `shout-requests` and `shout-replies`. Without an
//! address it starts a test cluster in this process.

use std::thread;
use std::time::Duration;

use batchling_std::consumer::{Listener, Replies, Requester, Responder, Subscription};
use batchling_std::{Error, Producer, Record};
use batchling_testkit::Cluster;

fn main() -> anyhow::Result<()> {
    if let Some(address) = std::env::args().nth(1) {
        return converse(&address);
    }
    let cluster = Cluster::new(3).with_topic("shout-requests", 3).with_topic("shout-replies", 1).listen()?;
    println!("No address given, so using a test cluster at {}", cluster.bootstrap());
    converse(&cluster.bootstrap())
}

fn converse(address: &str) -> anyhow::Result<()> {
    let listener = Listener::connect(address, Subscription::new("shout-requests").group("shouters"))?;
    let stopper = listener.stopper();
    let service = thread::spawn(|| serve(listener));
    let asked = ask(address);
    stopper.stop();
    service.join().expect("the service panicked")?;
    asked
}

fn serve(mut listener: Listener) -> Result<(), Error> {
    let responder = Responder::new(listener.producer());
    listener.run(|request| {
        let answer = request.value().unwrap_or_default().to_ascii_uppercase();
        Ok(responder.reply(request, Record::new(&answer))?)
    })
}

fn ask(address: &str) -> anyhow::Result<()> {
    let producer = Producer::connect(address)?;
    let shouter = Requester::new(&producer.topic("shout-requests")?, Replies::on("shout-replies"))?;
    for words in ["hello", "is anyone there"] {
        // A new group can take a few seconds to form, so this allows more than the default of 5.
        let reply = shouter.request(Record::new(words), Duration::from_secs(30))?;
        println!("{words} -> {}", String::from_utf8_lossy(reply.value().unwrap_or_default()));
    }
    Ok(())
}
