//! Tokens from an identity provider, by OAuth's client credentials grant.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, UNIX_EPOCH};
use std::{fmt, io};

use base64ct::{Base64UrlUnpadded, Encoding};
use batchling::Sasl;
use serde_json::Value;
use ureq::Agent;

use super::token::{Token, oauth_bearer};
use crate::Tls;
use crate::http::{self, Client};
use crate::logging::emit;

const MAX_REPLY_LEN: u64 = 1 << 20;

/// The life of a token whose reply does not state one.
const ASSUMED_LIFE: Duration = Duration::from_secs(300);

/// The codes of RFC 6749. Any other text in a reply might quote the secret, so it is never shown.
const ERROR_CODES: [&str; 6] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
];

/// OAUTHBEARER with tokens from an identity provider, such as Keycloak, Okta or Entra ID.
///
/// ```no_run
/// use batchling_std::{Config, Producer, Tls, sasl::Oidc};
///
/// let oidc = Oidc::new("https://login.example/oauth2/token", "gateway-12", std::env::var("CLIENT_SECRET")?);
/// let config = Config::new("kafka.example:9093").sasl(oidc.scope("kafka").credentials()?);
/// let producer = Producer::builder(config).tls(Tls::system_roots()?).connect()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Oidc {
    url: String,
    client_id: String,
    client_secret: String,
    scope: Option<String>,
    extensions: Vec<(String, String)>,
    tls: Option<Tls>,
    timeout: Duration,
}

impl Oidc {
    /// Asks the token endpoint at `url`. The id and the secret go as they are, under Basic authorization.
    pub fn new(url: impl Into<String>, client_id: impl Into<String>, client_secret: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            client_id: client_id.into(),
            client_secret: client_secret.into(),
            scope: None,
            extensions: Vec::new(),
            tls: None,
            timeout: Duration::from_secs(30),
        }
    }

    /// The scope to ask for. Spaces separate several.
    pub fn scope(self, scope: impl Into<String>) -> Self {
        Self { scope: Some(scope.into()), ..self }
    }

    /// Adds a SASL extension, such as Confluent Cloud's `logicalCluster` or `identityPoolId`.
    pub fn extension(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.extensions.push((name.into(), value.into()));
        self
    }

    /// The TLS settings for the endpoint, which are separate from the brokers'. The default trusts the system's CAs.
    pub fn tls(self, tls: Tls) -> Self {
        Self { tls: Some(tls), ..self }
    }

    /// The limit on one request for a token. The default is 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Checks the settings. No token is fetched until a login needs one, and a fetch that fails is logged with its cause.
    pub fn credentials(self) -> io::Result<Sasl> {
        let (agent, last_problem) = (self.agent()?, Mutex::new(None));
        Ok(oauth_bearer(move || {
            let fetched = self.fetch(&agent);
            let mut last_problem = last_problem.lock().unwrap_or_else(PoisonError::into_inner);
            let problem = fetched.as_ref().err();
            if let Some(problem) = problem.filter(|_| problem != last_problem.as_ref()) {
                emit!(warn, "cannot get a token: {problem}");
            }
            *last_problem = problem.cloned();
            fetched.ok()
        }))
    }

    fn agent(&self) -> io::Result<Agent> {
        let client = Client::new("the token endpoint", &self.url, self.tls.clone())?;
        if client.is_exposed {
            emit!(warn, "the token endpoint is not https, so an eavesdropper can read the client's secret");
        }
        Ok(client.agent)
    }

    fn fetch(&self, agent: &Agent) -> Result<Token, String> {
        let unreachable = |error| format!("the request to the token endpoint failed: {error}");
        let basic = http::basic(format!("{}:{}", self.client_id, self.client_secret).as_bytes());
        let request = agent.post(&self.url).config().timeout_global(Some(self.timeout)).build();
        let request = request.header("Authorization", basic);
        let scope = self.scope.as_deref().map(|scope| ("scope", scope));
        let form = [("grant_type", "client_credentials")].into_iter().chain(scope);
        let mut response = request.header("Accept", "application/json").send_form(form).map_err(unreachable)?;
        let body = response.body_mut().with_config().limit(MAX_REPLY_LEN).read_to_vec().map_err(unreachable)?;
        let (status, reply) = (response.status(), serde_json::from_slice::<Value>(&body).unwrap_or_default());
        if !status.is_success() {
            let code = ERROR_CODES.iter().find(|&&code| reply["error"] == code);
            let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
            return Err(format!("the token endpoint answered {status}{code}; check its URL, the id, secret and scope"));
        }
        // Java takes an `id_token` too.
        let value = reply["access_token"].as_str().or(reply["id_token"].as_str());
        let value = value.ok_or("the token endpoint's reply has no access_token")?;
        let life = seconds(&reply["expires_in"]).or_else(|| life_of_jwt(value)).unwrap_or(ASSUMED_LIFE);
        Ok(self.extensions.iter().fold(Token::new(value, life), |token, (name, value)| token.extension(name, value)))
    }
}

/// Some providers put the number in quotes.
fn seconds(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(value.as_f64().or_else(|| value.as_str()?.parse().ok())?).ok()
}

fn life_of_jwt(token: &str) -> Option<Duration> {
    let claims = Base64UrlUnpadded::decode_vec(token.split('.').nth(1)?).ok()?;
    seconds(serde_json::from_slice::<Value>(&claims).ok()?.get("exp")?)?.checked_sub(UNIX_EPOCH.elapsed().ok()?)
}

impl fmt::Debug for Oidc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Oidc").field("client_id", &self.client_id).field("scope", &self.scope).finish_non_exhaustive()
    }
}
