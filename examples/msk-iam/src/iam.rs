//! MSK's IAM login: OAUTHBEARER, with a presigned URL as the token. Apache's `reqsign` finds the keys and signs.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use base64ct::{Base64UrlUnpadded, Encoding};
use batchling_std::Sasl;
use batchling_std::sasl::{self, Token};
use bytes::Bytes;
use reqsign_aws_v4::{DefaultCredentialProvider, EMPTY_STRING_SHA256, PayloadHash, RequestSigner};
use reqsign_core::time::Timestamp;
use reqsign_core::{Context, Env, Error, FileRead, HttpSend, OsEnv, ProvideCredential, SignRequest};
use reqsign_crypto_rustcrypto::RustCryptoProvider;
use ureq::http::{Request, Response};
use ureq::tls::TlsConfig;

const TOKEN_LIFE: Duration = Duration::from_secs(900);

/// Each new token looks for the keys again, so it follows a role's keys as they rotate.
pub fn credentials(region: String) -> Sasl {
    let context = context(OsEnv);
    sasl::oauth_bearer(move || {
        let signed = futures_lite::future::block_on(sign(&context, &region, Timestamp::now()));
        let (token, life) = signed.inspect_err(|error| eprintln!("cannot make a token for MSK: {error}")).ok()?;
        Some(Token::new(token, life))
    })
}

fn context(env: impl Env) -> Context {
    let context = Context::new().with_env(env).with_crypto(RustCryptoProvider::new());
    context.with_file_read(Blocking).with_http_send(Blocking)
}

/// A token, and its life. That ends early if the keys expire.
async fn sign(context: &Context, region: &str, now: Timestamp) -> anyhow::Result<(String, Duration)> {
    let keys = DefaultCredentialProvider::new().provide_credential(context).await?;
    let mut keys = keys.context("no AWS keys were found in the environment, a profile or a role")?;
    // As in AWS's signer, the URL always says 15 minutes. `reqsign` would refuse that for keys that end sooner.
    let keys_life = keys.expires_in.take().map(|end| end.as_system_time().duration_since(now.as_system_time()));
    let url = format!("https://kafka.{region}.amazonaws.com/?Action=kafka-cluster%3AConnect");
    let (mut request, ()) = Request::get(url).extension(PayloadHash::new(EMPTY_STRING_SHA256)?).body(())?.into_parts();
    let signer = RequestSigner::new("kafka-cluster", region).with_time(now);
    signer.sign_request(context, &mut request, Some(&keys), Some(TOKEN_LIFE)).await?;

    let token = Base64UrlUnpadded::encode_string(format!("{}&User-Agent=batchling", request.uri).as_bytes());
    Ok((token, keys_life.transpose().context("the AWS keys have expired")?.unwrap_or(TOKEN_LIFE).min(TOKEN_LIFE)))
}

/// Files and HTTP for `reqsign`. They may block, because a token is made on a thread of its own.
#[derive(Debug)]
struct Blocking;

impl FileRead for Blocking {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>, Error> {
        std::fs::read(path).map_err(|error| Error::unexpected(format!("cannot read {path}")).with_source(error))
    }
}

impl HttpSend for Blocking {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, Error> {
        exchange(request).map_err(|error| Error::unexpected("a request for AWS keys failed").with_source(error))
    }
}

fn exchange(request: Request<Bytes>) -> Result<Response<Bytes>, ureq::Error> {
    // A container's or an instance's keys come in plain HTTP, so they must not pass a proxy.
    let proxy = ureq::Proxy::try_from_env().filter(|_| request.uri().scheme_str() == Some("https"));
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but batchling links it already")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(ring);
    let config = ureq::Agent::config_builder().proxy(proxy).tls_config(tls.build()).http_status_as_error(false);
    let agent = config.max_redirects(0).timeout_global(Some(Duration::from_secs(5))).build().new_agent();
    let (head, mut body) = agent.run(request.map(Vec::from))?.into_parts();
    Ok(Response::from_parts(head, body.read_to_vec()?.into()))
}

#[cfg(test)]
mod tests;
