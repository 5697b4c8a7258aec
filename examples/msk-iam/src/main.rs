//! Sends a record to Amazon MSK, logging in with IAM. **This has not been run against MSK.**
//!
//! ```sh
//! AWS_REGION=eu-west-1 cargo run -- BROKER:9098 TOPIC VALUE
//! ```
//!
//! The role needs `kafka-cluster:Connect`, `DescribeTopic`, `WriteData` and `WriteDataIdempotently`.

mod iam;

use std::env;
use std::time::Duration;

use anyhow::{Context, bail};
use batchling_std::{Config, Producer, Record, Tls};

fn main() -> anyhow::Result<()> {
    let [brokers, topic, value] = &Vec::from_iter(env::args().skip(1))[..] else {
        bail!("usage: msk-iam BROKERS TOPIC VALUE");
    };
    let region = env::var("AWS_REGION").context("set AWS_REGION to the cluster's region")?;
    // MSK limits the rate of IAM logins, and AWS advises a back-off of at least a second.
    let config = Config::new(brokers.clone()).reconnect_backoff(Duration::from_secs(1), Duration::from_secs(10));
    let producer = Producer::builder(config.sasl(iam::credentials(region))).tls(Tls::system_roots()?).connect()?;
    producer.topic(topic)?.send(Record::new(value))?;
    Ok(producer.close(Duration::from_secs(30))?)
}
