//! A newcomer's first program: sends its third argument to the topic that is its second.

use std::time::Duration;

use batchling_std::{Producer, Record};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().collect();
    let producer = Producer::connect(&arguments[1])?;
    producer.topic(&arguments[2])?.send(Record::new(&arguments[3]))?;
    Ok(producer.close(Duration::from_secs(120))?)
}
