//! Names that no Kafka client knows. A file is often shared with other programs, so only a likely mistake is an error.

use super::PropertyError;
use super::entry::{Entry, Origin};
use super::names;

/// No name is near this long, and comparing takes time by the square.
const LONGEST: usize = 100;

/// Lets the entry be ignored, or says why it cannot be.
pub(super) fn check(entry: &Entry) -> Result<(), PropertyError> {
    let (spelt, name) = (&entry.name, entry.name.to_ascii_lowercase().replace(['_', '-'], "."));
    let refuse = |problem: &str| Err(entry.origin.error(problem));
    if let Some(meant) = likely_meant(&name) {
        return refuse(&format!("unknown property {spelt}; did you mean {meant}?"));
    }
    if name.len() >= LONGEST || matches!(entry.origin, Origin::Line { .. }) && !looks_like_name(spelt) {
        // The name is not quoted, since it may be the rest of a password or a key.
        return refuse(r"not one of Kafka's properties; if it continues the line above, end that one with \");
    }
    let bears_on_security = ["ssl.", "sasl.", "security."].iter().any(|family| name.starts_with(family));
    match &entry.origin {
        Origin::Variable(variable) if !bears_on_security => {
            log::debug!(target: "batchling", "{variable} names no property");
        }
        origin @ Origin::Line { .. } if !bears_on_security => {
            // A word alone on its line may be a password.
            let spelt = if entry.value.is_empty() { "this" } else { spelt };
            let notice = origin.error(format_args!("{spelt} is not a property of Kafka's clients, and is ignored"));
            log::warn!(target: "batchling", "{notice}");
        }
        _ => return refuse(&format!("unknown property {spelt}")),
    }
    Ok(())
}

fn likely_meant(name: &str) -> Option<&'static str> {
    // A known name after a prefix, as in `producer.acks`, is meant for another program.
    let is_prefixed = |known| name.strip_suffix(known).is_some_and(|prefix| prefix.ends_with('.'));
    if name.len() >= LONGEST || names::known().any(is_prefixed) {
        return None;
    }
    let likeness = |known| (strsim::normalized_damerau_levenshtein(name, known), known);
    let (likeness, nearest) = names::known().map(likeness).max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness >= 0.7).then_some(nearest)
}

/// Whether it is words with dots between, and not a stray line of `sasl.jaas.config`, a key or a token.
fn looks_like_name(spelt: &str) -> bool {
    let is_word = |word: &str| word.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    let starts_in_lower_case = |(first, _): (&str, _)| !first.contains(char::is_uppercase);
    spelt.split_once('.').is_some_and(starts_in_lower_case)
        && spelt.split('.').all(is_word)
        && !spelt.ends_with("LoginModule")
}
