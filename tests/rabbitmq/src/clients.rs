//! Reading queues with clients that others wrote: the programs in `tests/java/rabbitmq`.

use std::iter;
use std::process::Stdio;

use batchling_kafka::java;

use crate::RabbitMq;

/// A message, as a Java program saw it.
#[derive(Debug, PartialEq, Eq)]
pub struct Received {
    /// Its properties or, from Spring, the class that it was converted to.
    pub description: String,
    /// Its body.
    pub body: Vec<u8>,
}

impl RabbitMq {
    /// Empties a queue with RabbitMQ's Java client.
    pub fn drain(&self, queue: &str) -> Vec<Received> {
        self.receive("Drain", queue)
    }

    /// The same, keeping only the bodies, as text.
    pub fn drain_texts(&self, queue: &str) -> Vec<String> {
        self.drain(queue).into_iter().map(|message| String::from_utf8(message.body).expect("UTF-8")).collect()
    }

    /// Empties a queue with Spring's `RabbitTemplate.receiveAndConvert`.
    pub fn drain_with_spring(&self, queue: &str) -> Vec<Received> {
        self.receive("SpringReceive", queue)
    }

    fn receive(&self, class: &str, queue: &str) -> Vec<Received> {
        let mut program = java::command(class);
        let output =
            program.args([&self.port().to_string(), queue]).stdin(Stdio::null()).output().expect("running Java");
        assert!(output.status.success(), "{class} failed: {}", String::from_utf8_lossy(&output.stderr));
        let mut rest = &output.stdout[..];
        let mut field = || {
            let len = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
            Some(rest.split_off(..len as usize).expect("a whole field").to_vec())
        };
        iter::from_fn(|| Some(Received { description: String::from_utf8(field()?).expect("UTF-8"), body: field()? }))
            .collect()
    }
}
