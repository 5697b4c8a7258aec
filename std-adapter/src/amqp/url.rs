//! `amqp://` and `amqps://` URLs. No error repeats any part of one, as it may hold a password.

use std::time::Duration;

use batchling::Error;
use percent_encoding::percent_decode_str;

use super::{Builder, Config};

impl Builder {
    /// Takes the settings from `amqp://USER:PASSWORD@HOST:PORT/VHOST?NAME=VALUE&..`, of which only the scheme is
    /// needed. The defaults are `guest`, `localhost`, port 5672 and the virtual host `/`.
    ///
    /// `amqps://` means TLS and port 5671, and needs the `tls` feature. The parameters are `heartbeat` (seconds),
    /// `connection_timeout` (milliseconds) and, with TLS, the PEM files `cacertfile`, `certfile` and `keyfile`.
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

        let mut config = Config::new(with_defaults(address, if secure { 5671 } else { 5672 })?);
        if !login.is_empty() {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            config = config.credentials(decode(user)?, decode(password)?);
        }
        // By the specification, a bare slash names the virtual host "". People mean the default, so they get that.
        if let Some(name) = path.strip_prefix('/').filter(|name| !name.is_empty()) {
            config = config.virtual_host(decode(name)?);
        }
        let mut files = Files::default();
        for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=').unwrap_or_default() {
                ("heartbeat", seconds) => config = config.heartbeat(Duration::from_secs(number(seconds)?)),
                ("connection_timeout", millis) => {
                    config = config.connect_timeout(Duration::from_millis(number(millis)?))
                }
                ("cacertfile", path) => files.ca = Some(decode(path)?),
                ("certfile", path) => files.certificate = Some(decode(path)?),
                ("keyfile", path) => files.key = Some(decode(path)?),
                _ => {
                    let known =
                        "the URL's parameters are heartbeat, connection_timeout, cacertfile, certfile and keyfile";
                    return Err(Error::Config(known));
                }
            }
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
            (Some(chain), key) => (tls.client_files(chain, key.as_ref().unwrap_or(chain)))
                .map_err(unusable("certfile and keyfile are not a readable PEM certificate and its unencrypted key"))?,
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

fn with_defaults(address: &str, default_port: u16) -> Result<String, Error> {
    if address.contains(',') {
        return Err(Error::Config("a URL names one broker; for several, use Config::new"));
    }
    let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, ""));
    let host = if host.is_empty() { "localhost" } else { host };
    Ok(if port.is_empty() { format!("{host}:{default_port}") } else { format!("{host}:{port}") })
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
            "amqp://me:hush@rabbit?cacertfile=ca.pem",
            "amqps://me:hush@rabbit?cacertfile=missing.pem",
        ] {
            let error = Builder::from_url(url).and_then(Builder::connect).expect_err(url);
            assert!(matches!(error, Error::Config(problem) if !problem.contains("hush")), "{url}: {error}");
        }
    }
}
