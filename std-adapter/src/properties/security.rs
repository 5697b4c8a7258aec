//! `security.protocol`, and the rule that no credential or certificate is left unused.

use super::entry::Entry;
use super::{Properties, PropertyError};
use crate::Builder;

const CREDENTIALS: &[&str] = &["sasl.username", "sasl.password", "sasl.jaas.config", "sasl.oauthbearer.client.secret"];

const CERTIFICATES: &[&str] = &[
    "ssl.truststore.location",
    "ssl.truststore.certificates",
    "ssl.keystore.location",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.certificate.location",
    "ssl.key.location",
];

#[derive(Clone, Copy, Default)]
pub(super) struct Protocol {
    sasl: bool,
    tls: bool,
}

const PROTOCOLS: &[(&str, Protocol)] = &[
    ("PLAINTEXT", Protocol { sasl: false, tls: false }),
    ("SSL", Protocol { sasl: false, tls: true }),
    ("SASL_PLAINTEXT", Protocol { sasl: true, tls: false }),
    ("SASL_SSL", Protocol { sasl: true, tls: true }),
];

impl Protocol {
    pub fn of(properties: &Properties) -> Result<Self, PropertyError> {
        let stated = properties.read("security.protocol", |entry| entry.choice(PROTOCOLS))?;
        if let (None, Some(entry)) = (stated, &properties.prefixed_protocol) {
            return Err(entry.error("a name with a prefix is not read; set security.protocol"));
        }
        let Self { sasl, tls } = stated.unwrap_or_default();
        // If `security.protocol` is not set, any `ssl.` or `sasl.` property suggests that it has been forgotten.
        let unused = |family: &str, secrets: &[&str]| {
            let set =
                properties.entries.iter().filter(|(name, entry)| name.starts_with(family) && !entry.value.is_empty());
            set.filter(|(name, _)| stated.is_none() || secrets.contains(&name.as_str())).map(|(_, entry)| entry).next()
        };
        if let Some(entry) = unused("sasl.", CREDENTIALS).filter(|_| !sasl) {
            return Err(entry.error("it would go unused; set security.protocol to SASL_SSL or SASL_PLAINTEXT"));
        }
        if let Some(entry) = unused("ssl.", CERTIFICATES).filter(|_| !tls) {
            return Err(entry.error("nothing would be encrypted; set security.protocol to SSL or SASL_SSL"));
        }
        Ok(Self { sasl, tls })
    }

    /// The brokers as a `Config` takes them. Here spaces separate them too, and each may start with a protocol.
    pub fn bootstrap(self, properties: &Properties) -> Result<String, PropertyError> {
        let entry = properties.text("bootstrap.servers");
        let entry = entry.ok_or_else(|| PropertyError("bootstrap.servers is not set".into()))?;
        let brokers = entry.value.split(|c: char| c == ',' || c.is_whitespace()).map(|broker| {
            let broker = broker.strip_suffix('/').unwrap_or(broker);
            let Some((scheme, address)) = broker.split_once("://") else { return Ok(broker) };
            match PROTOCOLS.iter().find(|(name, _)| name.eq_ignore_ascii_case(scheme)) {
                Some((_, asked)) if (self.sasl || !asked.sasl) && (self.tls || !asked.tls) => Ok(address),
                Some((name, _)) => Err(entry.error(format_args!("{name}:// needs security.protocol={name}"))),
                None => Err(entry.error("expected host:port, not a URL")),
            }
        });
        Ok(brokers.collect::<Result<Vec<_>, _>>()?.join(","))
    }

    pub fn secure(self, builder: Builder, properties: &Properties) -> Result<Builder, PropertyError> {
        let builder = if self.sasl { log_in(builder, properties)? } else { builder };
        match self.tls {
            false => Ok(builder),
            #[cfg(feature = "tls")]
            true => Ok(builder.tls(super::stores::tls(properties)?)),
            #[cfg(not(feature = "tls"))]
            true => Err(PropertyError("security.protocol: this build lacks batchling-std's feature `tls`".into())),
        }
    }
}

fn log_in(builder: Builder, properties: &Properties) -> Result<Builder, PropertyError> {
    let entry = properties.text("sasl.mechanism");
    let entry = entry.ok_or_else(|| {
        PropertyError("SASL needs sasl.mechanism: PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER".into())
    })?;
    let mechanism =
        entry.choice(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"].map(|name| (name, name)))?;
    if mechanism == "OAUTHBEARER" {
        #[cfg(feature = "oidc")]
        return super::oidc::credentials(entry, properties).map(|sasl| builder.configure(|config| config.sasl(sasl)));
        #[cfg(not(feature = "oidc"))]
        return Err(entry.error("this build lacks batchling-std's feature `oidc`"));
    }
    let (Some(user), Some(password)) = (properties.text("sasl.username"), properties.text("sasl.password")) else {
        return Err(entry.error("it needs sasl.username and sasl.password, or sasl.jaas.config"));
    };
    with_account(builder, mechanism, user, password)
        .ok_or_else(|| entry.error("this build lacks batchling-std's feature `sasl`"))
}

#[cfg(feature = "sasl")]
fn with_account(builder: Builder, mechanism: &str, user: &Entry, password: &Entry) -> Option<Builder> {
    use crate::sasl;

    let (user, password) = (user.value.clone(), password.value.clone());
    let sasl = match mechanism {
        "SCRAM-SHA-256" => sasl::scram_sha_256(user, password),
        "SCRAM-SHA-512" => sasl::scram_sha_512(user, password),
        _ => sasl::plain(user, password),
    };
    Some(builder.configure(|config| config.sasl(sasl)))
}

#[cfg(not(feature = "sasl"))]
fn with_account(_: Builder, _: &str, _: &Entry, _: &Entry) -> Option<Builder> {
    None
}
