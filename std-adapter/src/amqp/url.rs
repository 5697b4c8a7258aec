//! `amqp://` and `amqps://` URLs. No error repeats any part of one, as it may hold a password.

use std::time::Duration;

use batchling::Error;
use percent_encoding::percent_decode_str;

use super::{Builder, Config};

/// Parameters of RabbitMQ's own clients, pika and amqplib that tune what this publisher settles for itself.
const UNUSED: &str = "blocked_connection_timeout channel_max channelMax client_properties connection_attempts depth
    fail_if_no_peer_cert frame_max frameMax locale retry_delay socket_timeout stack_timeout tcp_options";

impl Builder {
    /// Takes the settings from `amqp://USER:PASSWORD@HOST:PORT/VHOST?NAME=VALUE&..`, of which only the scheme is
    /// needed. The defaults are `guest`, `localhost`, port 5672 and the virtual host `/`.
    ///
    /// `amqps://` means TLS and port 5671, and needs the `tls` feature. The parameters are `heartbeat` (seconds),
    /// `connection_timeout` (milliseconds), `auth_mechanism` and, with TLS, the PEM files `cacertfile`, `certfile` and
    /// `keyfile`, and the key's `password`. Other clients' tuning parameters, such as `frame_max`, have no effect.
    pub fn from_url(url: impl AsRef<str>) -> Result<Self, Error> {
        let (scheme, rest) = url.as_ref().trim().split_once("://").unwrap_or_default();
        let secure = match &*scheme.to_ascii_lowercase() {
            "amqp" => false,
            "amqps" => true,
            _ => return Err(Error::Config("the URL must begin with amqp:// or amqps://")),
        };
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if rest.contains(['@', '#']) {
            return Err(Error::Config(
                "in the URL's user, password and virtual host, write / ? # @ as %2F %3F %23 %40",
            ));
        }
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));

        let (host, port) = host_and_port(address, if secure { "5671" } else { "5672" })?;
        let mut config = Config::new(format!("{host}:{port}"));
        if !login.is_empty() {
            let (user, password) = login.split_once(':').unwrap_or((login, "guest"));
            config = config.credentials(decode(user)?, decode(password)?);
        }
        // By the specification, a bare slash names the virtual host "". People mean the default, so they get that.
        if let Some(name) = path.strip_prefix('/').filter(|name| !name.is_empty()) {
            config = config.virtual_host(decode(name)?);
        }
        let (mut files, mut mechanism) = (Files::default(), None);
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=').unwrap_or_default() {
                ("heartbeat", seconds) => config = config.heartbeat(Duration::from_secs(number(seconds)?)),
                ("connection_timeout", millis) => {
                    config = config.connect_timeout(Duration::from_millis(number(millis)?))
                }
                ("cacertfile", path) => files.ca = Some(decode(path)?),
                ("certfile", path) => files.certificate = Some(decode(path)?),
                ("keyfile", path) => files.key = Some(decode(path)?),
                ("password", password) => files.password = Some(decode(password)?),
                // The parameter may be repeated, in order of preference.
                ("auth_mechanism", name) => _ = mechanism.get_or_insert(name.to_ascii_lowercase()),
                ("verify", "verify_peer") => {}
                ("server_name_indication", name) if name.eq_ignore_ascii_case(host) => {}
                ("verify" | "server_name_indication" | "ssl_options", _) => {
                    return Err(Error::Config(
                        "the broker's certificate is always verified, for the URL's host; give its CA in cacertfile",
                    ));
                }
                (name, _) if UNUSED.split_whitespace().any(|unused| unused == name) => {
                    log::info!(target: "batchling", "the URL's {name} has no effect");
                }
                _ => {
                    return Err(Error::Config(
                        "a parameter of the URL is unknown; those that are read are heartbeat, connection_timeout, \
                         auth_mechanism, cacertfile, certfile, keyfile and password",
                    ));
                }
            }
        }
        match mechanism.as_deref() {
            // AMQPLAIN carries the same user and password as PLAIN.
            None | Some("plain" | "amqplain") => {}
            Some("external") if secure => config = config.external_login(),
            Some("external") => return Err(Error::Config("auth_mechanism=external needs amqps://")),
            Some(_) => return Err(Error::Config("the URL's auth_mechanism must be plain or external")),
        }
        match secure {
            true => files.secure(Self::new(config)),
            false if files == Files::default() => Ok(Self::new(config)),
            false => Err(Error::Config("the URL names certificates, so it must begin with amqps://")),
        }
    }
}

#[derive(Default, PartialEq)]
struct Files {
    ca: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
    password: Option<String>,
}

impl Files {
    #[cfg(not(feature = "tls"))]
    fn secure(self, _: Builder) -> Result<Builder, Error> {
        Err(Error::Config("amqps:// needs the tls feature of batchling-std"))
    }

    #[cfg(feature = "tls")]
    fn secure(self, mut builder: Builder) -> Result<Builder, Error> {
        builder.needs_tls = true;
        if self == Self::default() {
            return Ok(builder);
        }
        let tls = match self.ca {
            Some(path) => {
                crate::Tls::ca_file(path).map_err(unusable("cacertfile is not a readable PEM file of CAs"))?
            }
            None => system_roots()?,
        };
        Ok(builder.tls(match (&self.certificate, &self.key) {
            (Some(chain), key) => {
                let key = key.as_ref().unwrap_or(chain);
                let tls = match &self.password {
                    Some(password) => tls.client_files_with_password(chain, key, password),
                    None => tls.client_files(chain, key),
                };
                tls.map_err(unusable(
                    "certfile and keyfile are not a readable PEM certificate and its key, or the password is wrong",
                ))?
            }
            (None, Some(_)) => return Err(Error::Config("keyfile needs a certfile")),
            (None, None) => tls,
        }))
    }
}

#[cfg(feature = "tls")]
pub(super) fn system_roots() -> Result<crate::Tls, Error> {
    crate::Tls::system_roots()
        .map_err(unusable("the system has no CA certificates; install them, or give a cacertfile"))
}

#[cfg(feature = "tls")]
fn unusable(problem: &'static str) -> impl Fn(std::io::Error) -> Error {
    move |error| {
        log::error!(target: "batchling", "{error}");
        Error::Config(problem)
    }
}

fn host_and_port<'a>(address: &'a str, default_port: &'a str) -> Result<(&'a str, &'a str), Error> {
    if address.contains(',') {
        return Err(Error::Config("a URL names one broker; for several, use Config::new"));
    }
    let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, ""));
    Ok((if host.is_empty() { "localhost" } else { host }, if port.is_empty() { default_port } else { port }))
}

fn decode(text: &str) -> Result<String, Error> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).map_err(|_| Error::Config("the URL's escapes are not UTF-8; write % as %25"))
}

fn number(text: &str) -> Result<u64, Error> {
    text.parse().map_err(|_| Error::Config("the URL's heartbeat and connection_timeout must be whole numbers"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_parts_take_their_defaults() {
        for (url, brokers, user, virtual_host) in [
            ("amqp://", "localhost:5672", "guest", "/"),
            (" AMQP://rabbit/\r\n", "rabbit:5672", "guest", "/"),
            ("amqp://a%40b:p@ss@rabbit:1/%2f?heartbeat=5&", "rabbit:1", "a@b", "/"),
            ("amqp://[::1]/plant%203", "[::1]:5672", "guest", "plant 3"),
            ("amqp://me@rabbit?channel_max=8&frameMax=0x1000&locale=en_US&retry_delay=.5", "rabbit:5672", "me", "/"),
            ("amqp://rabbit?verify=verify_peer&server_name_indication=rabbit", "rabbit:5672", "guest", "/"),
            ("amqp://rabbit?auth_mechanism=plain&auth_mechanism=external", "rabbit:5672", "guest", "/"),
            ("amqp://me:@[::1]:9//", "[::1]:9", "me", "/"),
        ] {
            let expected = format!("brokers: {brokers:?}, user: {user:?}, virtual_host: {virtual_host:?}");
            let shown = format!("{:?}", Builder::from_url(url).unwrap());
            assert!(shown.contains(&expected) && !shown.contains("p@ss"), "{url}: {shown}");
        }
    }

    #[test]
    fn a_faulty_url_is_refused_without_being_repeated() {
        for url in [
            "rabbit:5672",
            "http://me:hush@rabbit",
            "amqp://me:12/hush@rabbit",
            "amqp://me:hush#1@rabbit",
            "amqp://me:hush",
            "amqp://me:hush@a,b",
            "amqp://me:hush%ff@rabbit",
            "amqp://me:hush@rabbit?verify=verify_none",
            "amqp://me:hush@rabbit?heartbeat=soon",
            "amqp://me:hush@rabbit?hartbeat=5",
            "amqp://me:hush@rabbit?auth_mechanism=external",
            "amqps://me:hush@rabbit?server_name_indication=disable",
            "amqp://me:hush@rabbit?cacertfile=ca.pem",
            "amqps://me:hush@rabbit?cacertfile=missing.pem",
        ] {
            let error = Builder::from_url(url).and_then(Builder::connect).expect_err(url);
            assert!(matches!(error, Error::Config(problem) if !problem.contains("hush")), "{url}: {error}");
        }
    }
}
