//! The flags that say which cluster to use, and how.

use std::path::PathBuf;

use anyhow::Result;
use batchling_std::{Builder, Properties};

use crate::exit::misuse;

#[derive(clap::Args)]
pub struct Connection {
    /// The brokers to ask first; optional if -F or -X sets bootstrap.servers
    #[arg(short, long, value_name = "HOST:PORT[,..]")]
    brokers: Option<String>,

    /// Read properties from a file such as client.properties, in Java's or librdkafka's spelling
    #[arg(short = 'F', long = "config", value_name = "FILE")]
    property_files: Vec<PathBuf>,

    /// Set one of Kafka's properties, over those of -F and of variables such as BATCHLING_SASL_PASSWORD
    #[arg(short = 'X', long = "property", value_name = "NAME=VALUE")]
    properties: Vec<String>,
}

impl Connection {
    /// The properties of the environment, `-F`, `-X` and `-b`. Each of these overrides those before it.
    pub fn properties(&self) -> Result<Properties> {
        let mut properties = Properties::new();
        properties.load_env("BATCHLING_").map_err(misuse)?;
        for file in &self.property_files {
            properties.load(file).map_err(misuse)?;
        }
        for property in &self.properties {
            // clap does not parse this, because its errors would quote the value, which may be a password.
            let (name, value) = property.split_once('=').ok_or_else(|| misuse("-X takes NAME=VALUE"))?;
            properties.set(name, value).map_err(misuse)?;
        }
        match &self.brokers {
            Some(brokers) => _ = properties.set("bootstrap.servers", brokers)?,
            None if properties.get("bootstrap.servers").is_some() => {}
            None => return Err(misuse("no brokers: give -b HOST:PORT, or -F FILE with bootstrap.servers in it")),
        }
        Ok(properties)
    }

    pub fn producer(&self) -> Result<Builder> {
        without_transactions(self.properties()?)
    }
}

/// The producer of any command but `produce`. The property file may belong to a service that has a `transactional.id`.
pub fn without_transactions(mut properties: Properties) -> Result<Builder> {
    properties.set("transactional.id", "")?.builder().map_err(misuse)
}
