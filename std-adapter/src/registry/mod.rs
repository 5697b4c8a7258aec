//! Looking schemas up in a registry that has Confluent's API. [`schema`](crate::schema) has the records' framing.
//!
//! ```no_run
//! use batchling_std::registry::Registry;
//!
//! let registry = Registry::new("https://registry.example", None)?.basic_auth("gateway-12", "secret");
//! let id = registry.latest("readings-value")?.id;
//! # Ok::<(), std::io::Error>(())
//! ```

mod url;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::sync::Once;
use std::time::Duration;
use std::{fmt, mem};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use ureq::http::StatusCode;

use self::url::Url;
use crate::Tls;
use crate::http::{self, Client};
use crate::logging::emit;

/// The limits on one schema, together with all that it refers to.
const MAX_BYTES: usize = 8 << 20;
const MAX_REFERENCES: usize = 256;

const ESCAPED_IN_A_SUBJECT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// A schema, with all that it refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Schema {
    /// The id that goes in front of a record.
    pub id: u32,
    /// `AVRO`, `JSON` or `PROTOBUF`.
    pub kind: String,
    /// The schema itself.
    pub text: String,
    /// The name and the text of each schema that it refers to, directly or not. Each comes after those that it uses.
    pub references: Vec<(String, String)>,
}

/// A client of a schema registry. Its calls block. They change nothing, cache nothing and follow no redirect.
///
/// | kind of error | cause |
/// |---|---|
/// | `NotFound` | The registry has no such schema, subject or reference. |
/// | `FileTooLarge` | The schema and its references are over 8 MiB, or there are over 256 references. |
/// | `NotConnected` | The registry cannot be reached, or is busy or failing. A later call may succeed. |
/// | any other | The URL, the login or a certificate is wrong. |
#[must_use]
pub struct Registry {
    endpoints: Vec<Endpoint>,
    authorization: Option<String>,
    timeout: Duration,
    warning: Once,
}

struct Endpoint {
    url: Url,
    client: Client,
}

impl Registry {
    /// Checks `url`, and asks nothing yet. It may hold a login, or list several URLs with commas between, which are
    /// tried in order. Without `tls`, an `https` URL trusts the system's CAs.
    pub fn new(url: &str, tls: Option<Tls>) -> io::Result<Self> {
        let invalid = |problem| io::Error::new(ErrorKind::InvalidInput, problem);
        let endpoints = Url::list(url).map_err(invalid)?.into_iter().map(|url| {
            if tls.is_some() && !url.base.starts_with("https") {
                return Err(invalid("the schema registry has TLS settings, but its URL does not start with https://"));
            }
            Ok(Endpoint { client: Client::new("the schema registry", &url.base, tls.clone())?, url })
        });
        let endpoints = endpoints.collect::<io::Result<_>>()?;
        Ok(Self { endpoints, authorization: None, timeout: Duration::from_secs(30), warning: Once::new() })
    }

    /// Logs in with this user and password, wherever the URL has no login of its own.
    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        Self { authorization: Some(http::basic(format!("{user}:{password}").as_bytes())), ..self }
    }

    /// Logs in with this token, wherever the URL has no login of its own.
    pub fn bearer_token(self, token: &str) -> Self {
        Self { authorization: Some(format!("Bearer {token}")), ..self }
    }

    /// The limit on one request. The default is 30 s.
    pub fn timeout(self, timeout: Duration) -> Self {
        // ureq adds it to the clock, which must not overflow.
        Self { timeout: timeout.min(Duration::from_secs(u32::MAX.into())), ..self }
    }

    /// The schema with this id.
    pub fn schema(&self, id: u32) -> io::Result<Schema> {
        let what = format!("schema {id}");
        // Confluent's ids are signed, and it takes a larger number for a wrong path.
        i32::try_from(id).map_err(|_| not_found(&what))?;
        self.complete(id, self.get(&format!("schemas/ids/{id}"), &what)?)
    }

    /// The newest schema of a subject, such as `readings-value`.
    pub fn latest(&self, subject: &str) -> io::Result<Schema> {
        let reply = self.version(subject, "latest")?;
        let id = reply["id"].as_u64().and_then(|id| id.try_into().ok());
        self.complete(id.ok_or_else(not_a_registry)?, reply)
    }

    fn complete(&self, id: u32, mut reply: Value) -> io::Result<Schema> {
        let kind = reply["schemaType"].as_str().unwrap_or("AVRO").into();
        let mut schema = Schema { id, kind, text: take_text(&mut reply)?, references: Vec::new() };
        self.add_references(&reply, &mut schema, &mut BTreeSet::new(), &mut 0)?;
        Ok(schema)
    }

    /// `seen` holds the names that have been asked for, and `bytes` counts their replies.
    fn add_references(
        &self,
        reply: &Value,
        schema: &mut Schema,
        seen: &mut BTreeSet<String>,
        bytes: &mut usize,
    ) -> io::Result<()> {
        *bytes += reply.to_string().len();
        for reference in reply["references"].as_array().into_iter().flatten() {
            let (Some(name), Some(subject), Some(version)) =
                (reference["name"].as_str(), reference["subject"].as_str(), reference["version"].as_i64())
            else {
                return Err(not_a_registry());
            };
            if !seen.insert(name.into()) {
                continue;
            }
            if seen.len() > MAX_REFERENCES || *bytes > MAX_BYTES {
                return Err(too_large());
            }
            let mut used = self.version(subject, &version.to_string())?;
            let text = take_text(&mut used)?;
            *bytes += text.len();
            self.add_references(&used, schema, seen, bytes)?;
            schema.references.push((name.into(), text));
        }
        Ok(())
    }

    fn version(&self, subject: &str, version: &str) -> io::Result<Value> {
        let path = format!("subjects/{}/versions/{version}", utf8_percent_encode(subject, ESCAPED_IN_A_SUBJECT));
        self.get(&path, &format!("subject {subject:?} (version {version})"))
    }

    /// Asks each endpoint until one is reached.
    fn get(&self, path: &str, what: &str) -> io::Result<Value> {
        let mut result = Err(ErrorKind::NotConnected.into());
        for endpoint in &self.endpoints {
            result = self.ask(endpoint, path, what);
            if !result.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotConnected) {
                break;
            }
        }
        result
    }

    fn ask(&self, Endpoint { url, client }: &Endpoint, path: &str, what: &str) -> io::Result<Value> {
        let request = client.agent.get(format!("{}/{path}", url.base)).config().timeout_global(Some(self.timeout));
        let mut request = request.build().header("Accept", "application/vnd.schemaregistry.v1+json, application/json");
        if let Some(authorization) = url.login.as_deref().map(http::basic).or_else(|| self.authorization.clone()) {
            if client.is_exposed {
                let warn = || emit!(warn, "the schema registry is not https, so an eavesdropper can read the login");
                self.warning.call_once(warn);
            }
            request = request.header("Authorization", authorization);
        }
        let mut response = request.call().map_err(failed)?;
        let body = response.body_mut().with_config().limit(MAX_BYTES as u64).read_to_vec().map_err(failed)?;
        let reply = serde_json::from_slice::<Value>(&body).unwrap_or_default();
        // A reply's own text might quote the login, so it is never shown.
        let answered = |kind, advice| {
            Err(io::Error::new(kind, format!("the schema registry answered {}{advice}", response.status())))
        };
        match response.status() {
            status if status.is_success() => Ok(reply),
            // A wrong path gets a 404 too, but with none of these codes.
            StatusCode::NOT_FOUND if matches!(reply["error_code"].as_u64(), Some(40401..=40499)) => {
                Err(not_found(what))
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                answered(ErrorKind::PermissionDenied, "; check the login and its rights")
            }
            StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => answered(ErrorKind::NotConnected, ""),
            status if status.is_server_error() => answered(ErrorKind::NotConnected, ""),
            _ => answered(ErrorKind::InvalidInput, "; check its URL"),
        }
    }
}

impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

fn take_text(reply: &mut Value) -> io::Result<String> {
    match reply.get_mut("schema") {
        Some(Value::String(text)) => Ok(mem::take(text)),
        _ => Err(not_a_registry()),
    }
}

fn failed(error: ureq::Error) -> io::Error {
    let kind = match &error {
        ureq::Error::BodyExceedsLimit(_) => return too_large(),
        // rustls reports a refused certificate like this.
        ureq::Error::Io(error) if error.kind() == ErrorKind::InvalidData => ErrorKind::InvalidData,
        ureq::Error::Http(_) | ureq::Error::BadUri(_) => ErrorKind::InvalidInput,
        _ => ErrorKind::NotConnected,
    };
    io::Error::new(kind, format!("the request to the schema registry failed: {error}"))
}

fn not_found(what: &str) -> io::Error {
    io::Error::new(ErrorKind::NotFound, format!("the schema registry has no {what}"))
}

fn too_large() -> io::Error {
    let problem = format!("the schema is over the limit of {} MiB or {MAX_REFERENCES} references", MAX_BYTES >> 20);
    io::Error::new(ErrorKind::FileTooLarge, problem)
}

fn not_a_registry() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the schema registry's reply holds no schema; check its URL")
}
