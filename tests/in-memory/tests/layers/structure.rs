//! Limits that keep the source easy to read: on a type's files, on `cfg` lines, and on cycles between files.

use std::collections::{BTreeMap, BTreeSet};

use crate::source::{Crate, Item, read};

const CORE: &str = "core/src";
const CRATES: [&str; 4] = [CORE, "std-adapter/src", "examples/cli/src", "tests/testkit/src"];
const MAX_FILES_OF_A_TYPE: usize = 3;
const MAX_CFG_LINES: usize = 242;

/// The files in which each type has an `impl` block, for a trait or not.
fn impl_files(source: &Crate) -> BTreeMap<Item<'_>, BTreeSet<&str>> {
    let mut files = BTreeMap::<_, BTreeSet<_>>::new();
    for file in source.files() {
        source.implemented_in(file).for_each(|item| _ = files.entry(item).or_default().insert(&*file.path));
    }
    files
}

/// Each set of files that use each other, directly or through others in the set.
fn cycles(source: &Crate) -> BTreeSet<Vec<&str>> {
    let uses = BTreeMap::from_iter(
        source.files().map(|file| (&*file.path, BTreeSet::from_iter(source.used_in(file).map(|item| item.file)))),
    );
    let reachable = BTreeMap::from_iter(uses.keys().map(|&start| {
        let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(file) = pending.pop() {
            pending.extend(uses[file].iter().filter(|&&used| seen.insert(used)));
        }
        (start, seen)
    }));
    let cycle_of = |file| Vec::from_iter(reachable[file].iter().copied().filter(|it| reachable[it].contains(file)));
    uses.keys().map(cycle_of).filter(|cycle| cycle.len() > 1).collect()
}

#[test]
fn no_type_has_impl_blocks_in_more_than_three_files() {
    let mut scattered = Vec::new();
    for folder in CRATES {
        let source = Crate::new(read(folder));
        let types = impl_files(&source);
        assert!(types.len() > 5, "only {} types were found in {folder}", types.len());
        for (item, files) in types.into_iter().filter(|(_, files)| files.len() > MAX_FILES_OF_A_TYPE) {
            scattered.push(format!("{} of {folder}/{} has impl blocks in {files:?}", item.name, item.file));
        }
    }
    assert!(scattered.is_empty(), "{}", scattered.join("\n"));
}

#[test]
fn the_core_has_few_cfg_lines() {
    let lines = read(CORE).iter().flat_map(|(_, text)| text.lines()).filter(|line| line.contains("cfg")).count();
    assert!(lines <= MAX_CFG_LINES, "{lines} lines contain `cfg`, and the limit is {MAX_CFG_LINES}");
}

/// A super-loop would sleep through a wake-up that went round that module.
#[test]
fn the_core_wakes_tasks_only_through_its_module_for_that() {
    let ways = [".wake()", "Waker::wake", "wake_by_ref", "yield_now"];
    let wakes = |text: &str| ways.iter().any(|way| text.contains(way));
    let files = Vec::from_iter(read(CORE).into_iter().filter(|(_, text)| wakes(text)).map(|(path, _)| path));
    assert_eq!(files, ["common/wake.rs"]);
}

/// The layers rule out cycles between modules. This looks inside each module.
#[test]
fn no_files_of_the_core_form_a_cycle() {
    let source = Crate::new(read(CORE));
    let cycles = cycles(&source);
    for cycle in &cycles {
        println!("a cycle of {} files:", cycle.len());
        for file in source.files().filter(|file| cycle.contains(&&*file.path)) {
            let used = source.used_in(file).filter(|item| item.file != file.path && cycle.contains(&item.file));
            println!("  {} uses {:?}", file.path, BTreeSet::from_iter(used.map(|item| item.name)));
        }
    }
    assert_eq!(cycles.len(), 0);
}

fn sample(files: &[(&str, &str)]) -> Crate {
    Crate::new(files.iter().map(|&(path, text)| (path.into(), text.into())))
}

#[test]
fn an_impl_block_counts_for_the_type_that_it_names() {
    let source = sample(&[
        ("lib.rs", "pub use kafka::Config;"),
        ("kafka/mod.rs", "pub struct Config;\nimpl Config {}"),
        ("kafka/a.rs", "use super::*;\nimpl<F: Fn() -> u8> From<F> for &Config\nwhere\n    F: Copy,\n{}"),
        ("amqp/mod.rs", "pub struct Config;\nimpl From<Config> for crate::Config {}"),
        ("amqp/b.rs", "use crate::{amqp::{Config as Own}};\nimpl Own {}\nimpl Trait for Vec<Own> {}"),
    ]);
    let counts = impl_files(&source).into_iter().map(|(item, files)| (item.file, files.len()));
    assert_eq!(Vec::from_iter(counts), [("amqp/mod.rs", 1), ("kafka/mod.rs", 3)]);
}

#[test]
fn a_cycle_is_found_through_a_reexport_but_a_reexport_alone_is_none() {
    let source = sample(&[
        ("sender/mod.rs", "pub use a::A;\npub use b::B;\npub struct Limits;"),
        ("sender/a.rs", "use super::{B, Limits};\npub struct A;"),
        ("sender/b.rs", "pub struct B(crate::sender::A);"),
        ("lib.rs", ""),
    ]);
    assert_eq!(cycles(&source), [vec!["sender/a.rs", "sender/b.rs"]].into());
}
