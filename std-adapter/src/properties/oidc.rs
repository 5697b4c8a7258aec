//! The properties of OAUTHBEARER with client credentials, as Java, librdkafka and Strimzi spell them.

use batchling::Sasl;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::entry::Entry;
use super::{Properties, PropertyError, jaas, names, stores};
use crate::sasl::Oidc;

const URL: &str = "sasl.oauthbearer.token.endpoint.url";
const ID: &str = "sasl.oauthbearer.client.id";
const SECRET: &str = "sasl.oauthbearer.client.secret";
const SCOPE: &str = "sasl.oauthbearer.scope";

/// Options of the login module, and the properties that they stand for.
const OPTIONS: &[(&str, &str)] = &[
    ("clientId", ID),
    ("clientSecret", SECRET),
    ("scope", SCOPE),
    ("oauth.client.id", ID),
    ("oauth.client.secret", SECRET),
    ("oauth.scope", SCOPE),
    ("oauth.token.endpoint.uri", URL),
];

/// Properties that can ask for another grant, and the endings of the values that do not.
const GRANTS: &[(&str, &[&str])] = &[
    ("sasl.oauthbearer.grant.type", &["client_credentials"]),
    ("sasl.oauthbearer.jwt.retriever.class", &[".DefaultJwtRetriever", ".ClientCredentialsJwtRetriever"]),
];

/// What Java's `URLEncoder` escapes.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'*').remove(b'_');

pub(super) fn credentials(mechanism: &Entry, properties: &Properties) -> Result<Sasl, PropertyError> {
    for (name, endings) in GRANTS {
        if let Some(entry) = properties.text(name).filter(|it| !endings.iter().any(|end| it.value.ends_with(end))) {
            return Err(entry.error("only the client credentials grant is supported; see sasl::oauth_bearer"));
        }
    }
    let login = Login::of(properties)?;
    let find = |name| properties.text(name).or(login.settings.text(name));
    let url = find(URL).ok_or_else(|| {
        mechanism.error(format_args!("it needs {URL}, or a token callback, which only code can give"))
    })?;
    let (Some(id), Some(secret)) = (find(ID), find(SECRET)) else {
        return Err(url.error(format_args!("it needs {ID} and {SECRET}, or clientId and clientSecret in JAAS")));
    };
    let is_encoded = properties.read("sasl.oauthbearer.header.urlencode", Entry::flag)?.unwrap_or(false);
    let [id, secret] = [id, secret].map(|entry| match is_encoded {
        true => utf8_percent_encode(&entry.value, ESCAPED).to_string().replace("%20", "+"),
        false => entry.value.clone(),
    });
    let mut oidc = Oidc::new(&url.value, id, secret);
    if let Some(scope) = find(SCOPE) {
        oidc = oidc.scope(&scope.value);
    }
    if login.settings.entries.keys().any(|name| name.starts_with("ssl.")) {
        oidc = oidc.tls(stores::tls(&login.settings)?);
    }
    let oidc = login.extensions.into_iter().fold(oidc, |oidc, (name, value)| oidc.extension(name, value));
    oidc.credentials().map_err(|error| url.error(error))
}

#[derive(Default)]
struct Login {
    /// The login module's options under the names of properties. The `ssl.` ones are for the token endpoint.
    settings: Properties,
    extensions: Vec<(String, String)>,
}

impl Login {
    fn of(properties: &Properties) -> Result<Self, PropertyError> {
        let mut login = Self::default();
        if let Some(entry) = properties.text("sasl.jaas.config") {
            for (option, value) in jaas::Module::parse(&entry.value).map_err(|problem| entry.error(problem))?.options {
                login.add_option(entry, &option, value)?;
            }
        }
        for (name, meaning) in [("https.ca.location", "location"), ("https.ca.pem", "certificates")] {
            let entry = properties.text(name).map(|entry| (format!("ssl.truststore.{meaning}"), entry.clone()));
            login.settings.entries.extend(entry);
        }
        if let Some(entry) = properties.text("sasl.oauthbearer.extensions") {
            for pair in entry.value.split(',').filter(|pair| !pair.trim().is_empty()) {
                let (name, value) = pair.split_once('=').ok_or_else(|| entry.error("expected NAME=VALUE,.."))?;
                login.extensions.push((name.trim().into(), value.trim().into()));
            }
        }
        Ok(login)
    }

    fn add_option(&mut self, jaas: &Entry, option: &str, value: String) -> Result<(), PropertyError> {
        if let Some(extension) = option.strip_prefix("extension_") {
            self.extensions.push((extension.into(), value));
            return Ok(());
        }
        let listed = OPTIONS.iter().find(|&&(known, _)| known == option).map(|&(_, name)| name);
        let of_tls = Some(option.trim_start_matches("oauth.")).filter(|name| name.starts_with("ssl."));
        let is_near = |known: &str| strsim::damerau_levenshtein(&known.to_lowercase(), &option.to_lowercase()) <= 1;
        if let Some(name) = listed.or(of_tls) {
            let name = names::resolve(name).ok_or_else(|| jaas.error("one of its ssl. options is unknown"))?;
            let entry = Entry { name: format!("{}: {option}", jaas.name), value, origin: jaas.origin.clone() };
            names::check_support(&name, &entry)?;
            self.settings.entries.insert(name, entry);
        } else if let Some((meant, _)) = OPTIONS.iter().find(|(known, _)| is_near(known)) {
            return Err(jaas.error(format_args!("an option is unknown; did you mean {meant}?")));
        }
        Ok(())
    }
}
