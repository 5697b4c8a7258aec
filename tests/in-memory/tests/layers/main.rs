//! The core's modules form layers. Each uses only those before it, so there is no cycle between them.

mod source;
mod structure;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use walkdir::WalkDir;

const COMMON: &str = "heap gated crc32c linked unwind wake logging time backoff peer errors capacity tuning storage \
    bootstrap platform pool codec typed ledger admission link tls stacks outage_log troubles defmt_format reconnect lifecycle \
    enqueue socket_memory spool";
const KAFKA: &str = "record partitioner wire schema sasl profile provisioning metrics accumulator settled interceptor config context client \
    request_manager transaction_offsets transaction_state no_transaction_state shared topic_registry compression sender protocol runner spool producer query memory consumer admin";

/// A module's place. Kafka and AMQP both stand on `common`, and neither may use the other.
fn place(module: &str) -> (&str, usize) {
    let (folder, name) = module.split_once("::").unwrap_or((module, ""));
    let rank = |order: &str| order.split_whitespace().position(|known| known == name);
    let rank = match folder {
        "common" => rank(COMMON),
        "kafka" => rank(KAFKA),
        "amqp" => Some(0),
        _ => None,
    };
    (folder, rank.unwrap_or_else(|| panic!("{module} has no place among the layers; give it one in {}", file!())))
}

fn may_use(user: &str, used: &str) -> bool {
    let ((user_folder, user_rank), (used_folder, used_rank)) = (place(user), place(used));
    if user_folder == used_folder { used_rank <= user_rank } else { used_folder == "common" }
}

/// The layer of a path such as `kafka/client/mod.rs` or `kafka::client::Client`.
fn module_of(segments: &[&str]) -> String {
    match segments {
        [folder @ ("common" | "kafka"), name, ..] => format!("{folder}::{}", name.trim_end_matches(".rs")),
        _ => segments[0].into(),
    }
}

/// The layer of each name that the crate's root exports.
fn exports(root: &str) -> BTreeMap<String, String> {
    let uses = Regex::new(r"pub use (\w+::\w+)(?:::\{?([^;]*))?;").unwrap();
    let mut exports = BTreeMap::new();
    for found in uses.captures_iter(root) {
        let names = found.get(2).map_or(found[1].rsplit("::").next().unwrap(), |names| names.as_str());
        exports.extend(words(names).map(|name| (name.into(), found[1].into())));
    }
    exports
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty())
}

/// Inside a module that is written in the file, the first `super::` of a path leads to the file itself.
/// This removes that `super::`, and the comments.
fn lift_inline_modules(code: &str) -> String {
    let mut is_inside = false;
    let lines = code.lines().map(source::without_comment).map(|line| {
        if !line.starts_with(' ') && !line.is_empty() {
            is_inside = line.ends_with('{') && line.split(' ').any(|word| word == "mod");
        }
        if is_inside { line.replacen("super::", "", 1) } else { line.into() }
    });
    Vec::from_iter(lines).join("\n")
}

/// The compiler puts an exported macro at the crate's root, wherever it is written. Those names start with `__`.
fn is_in_a_layer(name: &str) -> bool {
    !name.starts_with("__")
}

/// The layers that the file at `path` names in its code.
fn used_by(path: &[&str], source: &str, exports: &BTreeMap<String, String>) -> BTreeSet<String> {
    let code = lift_inline_modules(source);
    let here = &path[..path.len() - usize::from(path.last() == Some(&"mod.rs"))];
    static PATHS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u:\b)(crate::|(?:super::)+)((?:\w+::)*)(\w+|\{[^;]*\})").unwrap());
    let mut used = BTreeSet::new();
    for found in PATHS.captures_iter(&code) {
        let depth = if &found[1] == "crate::" { 0 } else { here.len() - found[1].matches("super").count() };
        for item in found[3].split(',').filter(|item| words(item).next().is_some_and(is_in_a_layer)) {
            let segments = Vec::from_iter(here[..depth].iter().copied().chain(words(&found[2])).chain(words(item)));
            used.insert(exports.get(segments[0]).cloned().unwrap_or_else(|| module_of(&segments)));
        }
    }
    used
}

#[test]
fn no_module_uses_one_above_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../core/src");
    let exports = exports(&fs::read_to_string(root.join("lib.rs")).unwrap());
    let (mut uses, mut upward) = (0, Vec::new());
    for file in WalkDir::new(&root).min_depth(2).into_iter().map(Result::unwrap).filter(|it| it.path().is_file()) {
        let path = Vec::from_iter(file.path().strip_prefix(&root).unwrap().iter().map(|it| it.to_str().unwrap()));
        if matches!(path[..], ["common" | "kafka", "mod.rs"]) {
            continue;
        }
        for used in used_by(&path, &fs::read_to_string(file.path()).unwrap(), &exports) {
            uses += 1;
            if !may_use(&module_of(&path), &used) {
                upward.push(format!("{} uses {used}", path.join("/")));
            }
        }
    }
    assert!(uses > 500, "only {uses} uses were found");
    assert_eq!(upward, [""; 0]);
}

#[test]
fn an_upward_use_is_found_however_it_is_spelt() {
    let exports = exports("pub use kafka::runner::Runner;\npub use kafka::consumer;");
    for (source, used) in [
        ("use crate::kafka::sender::{Partition, Sender};", "kafka::sender"),
        ("use crate::kafka::{sender::Sender};", "kafka::sender"),
        ("use crate::{Runner};", "kafka::runner"),
        ("fn f(_: crate::consumer::Consumer) {}", "kafka::consumer"),
        ("use super::super::sender::Sender;", "kafka::sender"),
        ("use crate::amqp::Publisher;", "amqp"),
        ("mod inner {\n    use super::Own;\n    use super::super::super::sender::Sender;\n}", "kafka::sender"),
    ] {
        assert_eq!(used_by(&["kafka", "client", "login.rs"], source, &exports), [used.into()].into(), "{source}");
        assert!(!may_use("kafka::client", used));
    }
    assert!(!may_use("common::pool", "kafka::record") && !may_use("amqp", "kafka::wire"));
    assert!(may_use("amqp", "common::link") && may_use("kafka::sender", "kafka::client"));
}
