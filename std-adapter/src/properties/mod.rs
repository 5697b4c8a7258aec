//! Settings by Kafka's property names, in Java's and librdkafka's spelling.

#[cfg(feature = "consumer")]
mod consumer;
mod entry;
mod file;
#[cfg(feature = "consumer")]
mod group;
mod jaas;
mod names;
#[cfg(feature = "oidc")]
mod oidc;
mod producer;
#[cfg(feature = "registry")]
mod registry;
mod security;
#[cfg(feature = "tls")]
mod stores;
mod unknown;

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fmt};

use batchling::Config;

use self::entry::{Entry, Origin};
use crate::{Builder, Producer};

/// Settings by Kafka's property names, as the Java client or librdkafka spells them. A later value replaces an
/// earlier one, under either name.
///
/// ```no_run
/// use batchling_std::Properties;
///
/// let mut properties = Properties::new();
/// properties.load("client.properties")?.set("linger.ms", "50")?;
/// let producer = properties.builder()?.connect()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// A name that is likely misspelt is an error. So is a setting that bears on security or delivery and cannot be
/// honoured. Kafka's other properties are accepted and have no effect on the producer, and other programs' are ignored
/// in a file. A consumer that is attached to the producer takes those that say what it reads and commits, unless its
/// subscription sets them.
#[derive(Clone, Default)]
pub struct Properties {
    /// By the name that [`names::resolve`] gives.
    entries: BTreeMap<String, Entry>,
    /// An ignored name that asks for TLS or SASL, such as `spring.kafka.security.protocol`.
    prefixed_protocol: Option<Entry>,
}

/// A property that is unknown, invalid or cannot be honoured. It says where, and quotes no value but a file's path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PropertyError(String);

impl Properties {
    /// No properties.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one property. The value is trimmed, and has no escapes.
    pub fn set(&mut self, name: &str, value: &str) -> Result<&mut Self, PropertyError> {
        self.insert(Entry::new(name, value, Origin::Code))?;
        Ok(self)
    }

    /// Sets the properties of a file such as `client.properties`, which is UTF-8 or, with a BOM, UTF-16.
    pub fn load(&mut self, path: impl AsRef<Path>) -> Result<&mut Self, PropertyError> {
        let name = path.as_ref().display().to_string();
        let bytes = file::read(path.as_ref()).map_err(|error| PropertyError(format!("cannot read {name}: {error}")))?;
        self.insert_text(&encoding_rs::UTF_8.decode(&bytes).0, Some(&name))
    }

    /// As [`load`](Self::load), from the text of such a file.
    pub fn load_text(&mut self, text: &str) -> Result<&mut Self, PropertyError> {
        self.insert_text(text, None)
    }

    /// Sets a property for each environment variable that starts with `prefix`. The rest of its name has `_` for each
    /// dot: with the prefix `KAFKA_`, `KAFKA_SASL_PASSWORD` sets `sasl.password`. Values have no escapes.
    ///
    /// A variable that names no property is ignored, unless it is likely misspelt.
    pub fn load_env(&mut self, prefix: &str) -> Result<&mut Self, PropertyError> {
        // Two variables can be aliases. Sorting makes the same one win every time.
        for (variable, value) in BTreeMap::from_iter(env::vars_os()) {
            let variable = variable.to_string_lossy();
            let Some(name) = variable.strip_prefix(prefix).map(str::to_ascii_lowercase) else { continue };
            // librdkafka's `log_level` has no dot.
            let name = if names::resolve(&name).is_some() { name } else { name.replace('_', ".") };
            let entry =
                Entry::new(name.trim_start_matches('.'), &value.to_string_lossy(), Origin::Variable(variable.into()));
            if value.to_str().is_none() && names::resolve(&entry.name).is_some() {
                return Err(entry.error("the value is not UTF-8"));
            }
            self.insert(entry)?;
        }
        Ok(self)
    }

    /// The value that was set under this name, or under another name for the same property.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.entry(&names::resolve(name)?).map(|entry| entry.value.as_str())
    }

    /// Checks the values, reads the certificates that they name, and prepares a producer with them.
    pub fn builder(&self) -> Result<Builder, PropertyError> {
        for (name, entry) in &self.entries {
            names::check_support(name, entry)?;
        }
        let protocol = security::Protocol::of(self)?;
        let config = producer::configure(Config::new(protocol.bootstrap(self)?), self)?;
        let builder = producer::size_and_compress(Producer::builder(config), self)?;
        #[cfg(feature = "consumer")]
        let builder = Builder { consumer_defaults: consumer::defaults(self), ..builder };
        protocol.secure(builder, self)
    }

    fn insert_text(&mut self, text: &str, file: Option<&str>) -> Result<&mut Self, PropertyError> {
        file::entries(text, file).try_for_each(|entry| self.insert(entry?))?;
        Ok(self)
    }

    fn insert(&mut self, entry: Entry) -> Result<(), PropertyError> {
        let Some(name) = names::resolve(&entry.name) else {
            unknown::check(&entry)?;
            if entry.name.ends_with(".security.protocol") && !entry.value.eq_ignore_ascii_case("PLAINTEXT") {
                self.prefixed_protocol = Some(entry);
            }
            return Ok(());
        };
        // In librdkafka, this leaves a topic with the client's codec.
        if name == "compression.type" && entry.value.eq_ignore_ascii_case("inherit") {
            return Ok(());
        }
        if name == "sasl.jaas.config" {
            let account = jaas::Module::parse(&entry.value).and_then(|module| module.account());
            let (user, password) = account.map_err(|problem| entry.error(problem))?;
            self.entries.insert("sasl.username".into(), Entry { value: user, ..entry.clone() });
            self.entries.insert("sasl.password".into(), Entry { value: password, ..entry.clone() });
        }
        self.entries.insert(name, entry);
        Ok(())
    }

    fn entry(&self, name: &str) -> Option<&Entry> {
        debug_assert_eq!(names::resolve(name).as_deref(), Some(name));
        self.entries.get(name)
    }

    /// The entry, unless it is empty, which is how a text is unset.
    fn text(&self, name: &str) -> Option<&Entry> {
        self.entry(name).filter(|entry| !entry.value.is_empty())
    }

    fn read<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&Entry) -> Result<T, PropertyError>,
    ) -> Result<Option<T>, PropertyError> {
        self.entry(name).map(parse).transpose()
    }
}

/// Shows the names alone, as any value may be a secret.
impl fmt::Debug for Properties {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Properties").field(&self.entries.keys()).finish()
    }
}

impl fmt::Display for PropertyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for PropertyError {}
