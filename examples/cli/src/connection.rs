//! The flags that say which cluster to use, and how.

use std::time::Duration;

use anyhow::Result;
use batchling_std::{Builder, Config, Producer};

use crate::exit::misuse;

#[derive(clap::Args)]
pub struct Connection {
    /// The brokers to ask first
    #[arg(short, long, value_name = "HOST:PORT[,..]")]
    brokers: String,

    /// Set one of Kafka's properties
    #[arg(short = 'X', long = "property", value_name = "NAME=VALUE")]
    properties: Vec<String>,
}

impl Connection {
    pub fn producer(&self) -> Result<Builder> {
        self.properties.iter().try_fold(Producer::builder(Config::new(self.brokers.clone())), |builder, property| {
            let (name, value) = property.split_once('=').ok_or_else(|| misuse("-X takes NAME=VALUE"))?;
            let number: usize = value.parse().map_err(|_| misuse(format_args!("{name} must be a number")))?;
            match name {
                "batch.size" => Ok(builder.configure(|config| config.batch_size(number))),
                "buffer.memory" => Ok(builder.buffer_memory(number)),
                "linger.ms" => Ok(builder.configure(|config| config.linger(Duration::from_millis(number as u64)))),
                _ => Err(misuse(format_args!("unknown property {name}"))),
            }
        })
    }
}
