//! A schema registry's properties, as Confluent's clients spell them.

use super::entry::Entry;
use super::{Properties, PropertyError, names, stores};
use crate::Tls;
use crate::registry::Registry;

impl Properties {
    /// A client of the registry at `schema.registry.url`, if that is set. It has its own login and `ssl.` properties.
    pub fn registry(&self) -> Result<Option<Registry>, PropertyError> {
        let Some(url) = self.text("schema.registry.url") else { return Ok(None) };
        let registry = Registry::new(&url.value, tls(self)?).map_err(|error| url.error(error))?;
        log_in(registry, self).map(Some)
    }
}

fn tls(properties: &Properties) -> Result<Option<Tls>, PropertyError> {
    let mut own = Properties::new();
    for (name, entry) in &properties.entries {
        if let Some(name) = names::of_registry_tls(name) {
            let name = names::resolve(name).ok_or_else(|| entry.error("unknown property"))?;
            names::check_support(&name, entry)?;
            own.entries.insert(name, entry.clone());
        }
    }
    own.entries.values().any(|entry| !entry.value.is_empty()).then(|| stores::tls(&own)).transpose()
}

fn log_in(registry: Registry, properties: &Properties) -> Result<Registry, PropertyError> {
    let choice = |name, choices: &[_]| properties.text(name).map(|entry: &Entry| entry.choice(choices)).transpose();
    choice("bearer.auth.credentials.source", &[("STATIC_TOKEN", false)])?;
    let sources = [("URL", false), ("USER_INFO", false), ("SASL_INHERIT", true)];
    if choice("basic.auth.credentials.source", &sources)? == Some(true) {
        let (Some(user), Some(password)) = (properties.text("sasl.username"), properties.text("sasl.password")) else {
            return Err(PropertyError("SASL_INHERIT needs sasl.username and sasl.password".into()));
        };
        return Ok(registry.basic_auth(&user.value, &password.value));
    }
    match (properties.text("basic.auth.user.info"), properties.text("bearer.auth.token")) {
        (Some(login), Some(token)) => Err(token.error(format_args!("{} is set too; keep one of them", login.name))),
        (Some(login), None) => {
            let (user, password) = login.value.split_once(':').ok_or_else(|| login.error("expected USER:PASSWORD"))?;
            Ok(registry.basic_auth(user, password))
        }
        (None, Some(token)) => Ok(registry.bearer_token(&token.value)),
        (None, None) => Ok(registry),
    }
}
