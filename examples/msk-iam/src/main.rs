//! Sends a record to Amazon MSK, logging in with IAM. **This has not been run against MSK.**
//!
//! ```sh
//! AWS_REGION=eu-west-1 cargo run -- BROKER:9098 TOPIC VALUE
//! ```
//!
//! The AWS SDK finds the region and the credentials as it does for any program. The role needs `kafka-cluster:Connect`,
//! `DescribeTopic`, `WriteData` and `WriteDataIdempotently`.

use std::error::Error;
use std::time::{Duration, UNIX_EPOCH};

use aws_config::Region;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_msk_iam_sasl_signer::generate_auth_token_from_credentials_provider;
use batchling_std::sasl::{self, Token};
use batchling_std::{Config, Producer, Record, Tls};
use tokio::runtime::{Builder, Runtime};

const LIMIT: Duration = Duration::from_secs(30);

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [brokers, topic, value] = &arguments[..] else { return Err("usage: msk-iam BROKERS TOPIC VALUE".into()) };

    let runtime = Builder::new_current_thread().enable_all().build()?;
    let aws = runtime.block_on(aws_config::load_from_env());
    let region = aws.region().ok_or("no region; set AWS_REGION")?.clone();
    let provider = aws.credentials_provider().ok_or("the AWS SDK has no source of credentials")?;

    // This runs on a thread of its own, whenever a login needs a new token.
    let credentials = sasl::oauth_bearer(move || {
        let signed = sign(&runtime, region.clone(), provider.clone());
        let (token, life) = signed.inspect_err(|error| eprintln!("cannot sign a token: {error}")).ok()?;
        Some(Token::new(token, life))
    });
    // MSK limits the rate of IAM logins, and AWS advises a back-off of at least a second.
    let config = Config::new(brokers.clone()).reconnect_backoff(Duration::from_secs(1), Duration::from_secs(10));
    let producer = Producer::builder(config.sasl(credentials)).tls(Tls::system_roots()?).connect()?;
    producer.topic(topic)?.send(Record::new(value))?;
    Ok(producer.close(LIMIT)?)
}

/// A token, which is a presigned URL in Base64, and its life.
fn sign(
    runtime: &Runtime,
    region: Region,
    provider: SharedCredentialsProvider,
) -> Result<(String, Duration), Box<dyn Error>> {
    let signing = generate_auth_token_from_credentials_provider(region, provider);
    let (token, expiry_ms) = runtime.block_on(async { tokio::time::timeout(LIMIT, signing).await })??;
    Ok((token, Duration::from_millis(expiry_ms.try_into()?).saturating_sub(UNIX_EPOCH.elapsed()?)))
}

#[cfg(test)]
mod tests {
    use aws_credential_types::Credentials;
    use base64ct::{Base64UrlUnpadded, Encoding};

    use super::*;

    /// The credentials are fixed, so the SDK looks for none.
    #[test]
    fn a_token_is_a_presigned_url_that_lasts_a_quarter_of_an_hour() {
        let provider = SharedCredentialsProvider::new(Credentials::new("DUMMYID", "dummy-secret", None, None, "test"));
        let runtime = Builder::new_current_thread().enable_time().build().unwrap();
        let (token, life) = sign(&runtime, Region::new("eu-west-1"), provider).unwrap();
        let url = String::from_utf8(Base64UrlUnpadded::decode_vec(&token).unwrap()).unwrap();
        assert!(url.starts_with("https://kafka.eu-west-1.amazonaws.com/?Action=kafka-cluster%3AConnect"), "{url}");
        assert!(url.contains("X-Amz-Credential=DUMMYID") && url.contains("X-Amz-Signature="), "{url}");
        assert!(!url.contains("dummy-secret"));
        assert!((840..=900).contains(&life.as_secs()), "{life:?}");
    }
}
