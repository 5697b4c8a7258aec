//! `batchling request`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use batchling_std::consumer::{Replies, Requester};
use batchling_std::{Error, Record};

use crate::connection::Connection;
use crate::exit::misuse;

/// Send one request, with Spring Kafka's headers, and print its reply
#[derive(clap::Args)]
pub struct Request {
    #[command(flatten)]
    connection: Connection,

    /// The topic to send the request to
    #[arg(short, long)]
    topic: String,

    /// The topic that the reply is to come back on
    #[arg(long, value_name = "TOPIC")]
    reply_topic: String,

    /// The partition to ask for the reply on. All of the topic's are read
    #[arg(long, value_name = "N", default_value_t = 0)]
    reply_partition: u32,

    /// The request's key
    #[arg(short, long)]
    key: Option<OsString>,

    /// How long to wait for the reply
    #[arg(long, value_name = "SECONDS", default_value = "5", value_parser = crate::watch::seconds)]
    timeout: Duration,

    /// The request's value
    value: OsString,
}

impl Request {
    pub fn run(self) -> Result<()> {
        let producer = self.connection.producer()?.connect().map_err(misuse)?;
        let replies = Replies::on(&self.reply_topic).partition(self.reply_partition).from_any_partition();
        let requester =
            producer.topic(&self.topic).and_then(|topic| Requester::new(&topic, replies)).map_err(misuse)?;
        let record = Record::new(self.value.as_encoded_bytes());
        let record = self.key.as_ref().map_or(record, |key| record.key(key.as_encoded_bytes()));
        let reply = requester.request(record, self.timeout);
        // A request that has not left by now is of no use to anyone.
        _ = producer.close(Duration::ZERO);
        if let Err(Error::Kept(refusal)) = reply {
            bail!("the request was refused: {refusal}");
        }
        let reply = reply.with_context(|| format!("no reply on {}", self.reply_topic))?;
        Ok(io::stdout().write_all(&[reply.value().unwrap_or_default(), b"\n"].concat())?)
    }
}
