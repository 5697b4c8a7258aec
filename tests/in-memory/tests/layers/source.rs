//! Reads a crate's source, and follows each path to the file that defines it.
//!
//! This relies on rustfmt's layout, and does not expand macros.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use walkdir::WalkDir;

/// How many re-exports are followed. The limit ends the search when glob imports lead to each other.
const MAX_HOPS: usize = 6;

/// The path and text of each Rust file under a folder of the repository. Paths start inside that folder.
pub fn read(folder: &str) -> Vec<(String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    let paths = WalkDir::new(&root).into_iter().map(|entry| entry.unwrap().into_path());
    let file =
        |path: &Path| (path.strip_prefix(&root).unwrap().display().to_string(), fs::read_to_string(path).unwrap());
    paths.filter(|path| path.extension().is_some_and(|it| it == "rs")).map(|path| file(&path)).collect()
}

#[derive(Default)]
pub struct File {
    pub path: String,
    /// The module's path from the crate's root, such as `["kafka", "client"]`.
    module: Vec<String>,
    /// The text without comments, `use` declarations and the test module.
    code: String,
    defined: BTreeSet<String>,
    imports: Vec<Import>,
    /// The type of each `impl` block, as it is written.
    implemented: Vec<String>,
}

struct Import {
    /// The name that it brings into scope, or `*`.
    name: String,
    path: String,
    is_reexport: bool,
}

/// An item, and the file that defines it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Item<'a> {
    pub file: &'a str,
    pub name: &'a str,
}

pub struct Crate(BTreeMap<Vec<String>, File>);

impl File {
    fn new(path: String, text: &str) -> Self {
        let segments = path.trim_end_matches(".rs").split('/');
        let module = segments.filter(|it| !["lib", "main", "mod"].contains(it)).map(String::from).collect();
        let mut file = Self { path, module, ..Self::default() };
        let mut lines = text.lines().take_while(|line| *line != "mod tests {").map(without_comment);
        while let Some(line) = lines.next() {
            let (is_public, statement) = split_visibility(line.trim());
            if let Some(start) = statement.strip_prefix("use ") {
                let tree = read_until(';', start, &mut lines);
                file.imports.extend(flatten(&tree).iter().map(|path| Import::new(path, is_public)));
                continue;
            }
            let is_top_level = !line.starts_with(' ');
            let mut words = statement.split([' ', '<', '(', ':', ';']);
            match words.next().unwrap_or_default() {
                "struct" | "enum" | "trait" => file.defined.extend(words.next().map(String::from)),
                "async" | "const" | "fn" | "static" | "type" if is_top_level => {
                    file.defined.extend(words.find(|word| *word != "fn").map(String::from));
                }
                "impl" => {
                    let header = read_until('{', &statement["impl".len()..], &mut lines);
                    file.implemented.extend(self_type(&header));
                    file.code.extend([&header, "\n"]);
                    continue;
                }
                _ => {}
            }
            file.code.extend([line, "\n"]);
        }
        file
    }
}

impl Import {
    fn new(text: &str, is_reexport: bool) -> Self {
        let (path, alias) = text.split_once(" as ").unwrap_or((text, text));
        let [path, alias] = [path, alias].map(|it| it.trim_end_matches("::self"));
        Self { name: alias.rsplit("::").next().unwrap().into(), path: path.into(), is_reexport }
    }
}

impl Crate {
    pub fn new(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let files = files.into_iter().map(|(path, text)| File::new(path, &text));
        Self(files.map(|file| (file.module.clone(), file)).collect())
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.0.values()
    }

    /// The crate's own types that have an `impl` block in this file.
    pub fn implemented_in<'a>(&'a self, file: &'a File) -> impl Iterator<Item = Item<'a>> {
        file.implemented.iter().filter_map(|path| self.resolve(file, path, MAX_HOPS))
    }

    /// The crate's own items that this file imports, or names by a path. A re-export is not a use.
    pub fn used_in<'a>(&'a self, file: &'a File) -> impl Iterator<Item = Item<'a>> {
        let words = file.code.split(|it: char| !it.is_alphanumeric() && it != '_' && it != ':');
        let named = BTreeSet::from_iter(words.map(|word| word.trim_matches(':')));
        let imported = file.imports.iter().filter(|import| !import.is_reexport).map(|import| &*import.path);
        named.into_iter().chain(imported).filter_map(|path| self.resolve(file, path, MAX_HOPS))
    }

    fn resolve<'a>(&'a self, file: &'a File, path: &str, hops: usize) -> Option<Item<'a>> {
        let (first, rest) = path.split_once("::").unwrap_or((path, ""));
        if !rest.is_empty()
            && let Some(next) = self.module(file, first)
        {
            return self.resolve(next, rest, hops);
        }
        if let Some(name) = file.defined.get(first) {
            return Some(Item { file: &file.path, name });
        }
        file.imports.iter().find_map(|import| {
            let longer = match &*import.name {
                "*" if self.may_be_own(file, &import.path) => import.path.replace('*', path),
                name if name == first => format!("{}{}", import.path, &path[first.len()..]),
                _ => return None,
            };
            self.resolve(file, &longer, hops.checked_sub(1)?)
        })
    }

    /// The module that `name` stands for at the start of a path in `file`.
    fn module(&self, file: &File, name: &str) -> Option<&File> {
        match name {
            "crate" => self.0.get(&[][..]),
            "super" => self.0.get(file.module.split_last()?.1),
            "self" => self.0.get(&file.module),
            _ => self.0.get(&[&file.module[..], &[name.into()]].concat()),
        }
    }

    /// Whether a glob import may lead into this crate. Following those of other crates takes exponential time.
    fn may_be_own(&self, file: &File, glob: &str) -> bool {
        let first = glob.split_once("::").map_or(glob, |(first, _)| first);
        self.module(file, first).is_some() || file.imports.iter().any(|import| import.name == first)
    }
}

pub fn without_comment(line: &str) -> &str {
    line.split_once("//").map_or(line, |(code, _)| code)
}

/// Says whether a statement starts with any kind of `pub`, and gives the rest of it.
fn split_visibility(statement: &str) -> (bool, &str) {
    let rest = statement.strip_prefix("pub ").or_else(|| Some(statement.strip_prefix("pub(")?.split_once(") ")?.1));
    (rest.is_some(), rest.unwrap_or(statement))
}

/// Joins `start` and the lines after it, up to the first `end`.
fn read_until<'a>(end: char, start: &str, lines: &mut impl Iterator<Item = &'a str>) -> String {
    let mut text = start.to_owned();
    while !text.contains(end)
        && let Some(line) = lines.next()
    {
        text.extend([" ", line]);
    }
    text.truncate(text.find(end).unwrap_or(text.len()));
    text
}

/// Turns `a::{b, c::{d, e}}` into `a::b`, `a::c::d` and `a::c::e`.
fn flatten(tree: &str) -> Vec<String> {
    let (mut prefixes, mut paths) = (Vec::new(), Vec::new());
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let text = piece.trim_end_matches(['{', '}', ',']).trim();
        if piece.ends_with('{') {
            prefixes.push(text);
        } else if !text.is_empty() {
            paths.push(prefixes.concat() + text);
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}

/// Finds `Pool` in a header such as `<T: Into<u8>> From<T> for &Pool<T> where T: Copy`.
fn self_type(header: &str) -> Option<String> {
    let mut depth = 0;
    let mut outside_brackets = header.replace("->", "");
    outside_brackets.retain(|character| {
        depth += i32::from(character == '<') - i32::from(character == '>');
        depth == 0 && character != '>'
    });
    let words = outside_brackets.split_whitespace().take_while(|word| *word != "where");
    Some(words.last()?.trim_start_matches('&').into())
}
