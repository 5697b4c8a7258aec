//! batchling, with its defaults.

use std::time::Duration;

use anyhow::Result;
use batchling_std::amqp::{Message, Publisher};

use crate::{BODY, QUEUE};

pub fn publish(port: u16, messages: u32) -> Result<()> {
    let publisher = Publisher::connect(format!("amqp://127.0.0.1:{port}"))?;
    (0..messages).try_for_each(|_| publisher.publish("", QUEUE, Message::new(&BODY)))?;
    Ok(publisher.close(Duration::from_secs(600))?)
}
