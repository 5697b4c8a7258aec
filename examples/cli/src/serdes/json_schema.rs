//! Checking JSON against a JSON Schema.

use std::error::Error;

use anyhow::{Result, anyhow};
use batchling_std::registry::Schema;
use jsonschema::{Draft, Retrieve, Uri, Validator};
use serde_json::Value;

pub struct JsonSchema(Validator);

impl JsonSchema {
    pub fn parse(schema: &Schema) -> Result<Self> {
        let invalid = |problem| anyhow!("schema {} cannot be used: {problem}", schema.id);
        let json = serde_json::from_str::<Value>(&schema.text).map_err(|error| invalid(error.to_string()))?;
        let options = jsonschema::options().with_retriever(References(schema.references.clone()));
        // Confluent's registry takes a schema that names no draft for draft 7.
        let options = if json.get("$schema").is_none() { options.with_draft(Draft::Draft7) } else { options };
        options.build(&json).map(Self).map_err(|error| invalid(error.to_string()))
    }

    pub fn check(&self, json: &Value) -> Result<()> {
        self.0.validate(json).map_err(|error| match error.instance_path().as_str() {
            "" => anyhow!("{}", error.masked_with("it")),
            path => anyhow!("{path}: {}", error.masked_with("it")),
        })
    }
}

/// The references that the registry lists. A `$ref` can reach only these, and never a file or the network.
struct References(Vec<(String, String)>);

impl Retrieve for References {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn Error + Send + Sync>> {
        // A relative name has been resolved against the `$id` of the schema that uses it.
        let is_named = |name: &str| {
            let name = name.trim_start_matches("../").trim_start_matches("./").trim_matches(['/', '#']);
            uri.as_str().strip_suffix(name).is_some_and(|base| base.is_empty() || base.ends_with('/'))
        };
        let found = self.0.iter().filter(|(name, _)| is_named(name)).max_by_key(|(name, _)| name.len());
        let (_, text) = found.ok_or("it is not among the schema's references in the registry")?;
        Ok(serde_json::from_str(text)?)
    }
}
