//! Turns each Rust block of the manual into a module, which `manual.rs` includes.
//!
//! Doctests would need hidden lines in the pages, and a reader on the web sees those.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const ROOT: &str = "../..";
const READMES: [&str; 5] =
    ["README.md", "core/README.md", "std-adapter/README.md", "examples/cli/README.md", "tests/testkit/README.md"];
/// That crate needs a C toolchain. So the manual only quotes its example, which its own doctest compiles.
const MBEDTLS_DOCS: &str = include_str!("../../core/mbedtls/src/lib.rs");

fn main() -> io::Result<()> {
    let mut pages = Vec::from(READMES.map(PathBuf::from));
    for entry in fs::read_dir(Path::new(ROOT).join("docs"))? {
        pages.push(Path::new("docs").join(entry?.file_name()));
    }
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.sort();
    println!("cargo::rerun-if-changed={ROOT}/docs");

    let mut modules = String::new();
    for page in pages {
        let path = Path::new(ROOT).join(&page);
        println!("cargo::rerun-if-changed={}", path.display());
        modules += &modules_of(&page, &fs::read_to_string(path)?);
    }
    let out = env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("examples.rs"), modules)
}

/// Each module is named after its page and line, so that an error leads back to the example.
fn modules_of(page: &Path, text: &str) -> String {
    let page = page.to_string_lossy().to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    let (mut modules, mut lines) = (String::new(), (1..).zip(text.lines().map(str::trim_start)));
    while let Some((number, line)) = lines.next() {
        let Some(tag) = line.strip_prefix("```rust") else { continue };
        let code = Vec::from_iter(lines.by_ref().map(|(_, line)| line).take_while(|&line| line != "```")).join("\n");
        let name = format!("{page}_line_{number}");
        let setting = match tag {
            "" => "host",
            " firmware" => "firmware",
            " mbedtls" => {
                assert!(code.lines().all(|line| MBEDTLS_DOCS.contains(line)), "{name} is not in that crate's example");
                continue;
            }
            _ => panic!("{name}: a Rust block starts with ```rust, ```rust firmware or ```rust mbedtls"),
        };
        if code.contains("Embassy") {
            modules += "#[cfg(feature = \"embassy\")]\n";
        }
        modules += &format!("mod {name} {{\n{}\n}}\n", module_body(&code, setting));
    }
    modules
}

/// A whole program or test stands alone. A fragment gets the names and the values of its `setting`.
fn module_body(code: &str, setting: &str) -> String {
    if code.contains("fn main(") || code.contains("#[test]") {
        return code.to_owned();
    }
    let (asyncness, values) = match setting {
        "host" => ("", "config, producer, topic, publisher, password, reading, sensor_id"),
        _ => ("async", "producer, mut runner, limit, stack, receive, transmit, client_config, tls_buffer, flash"),
    };
    format!(
        "use crate::{setting}::*;\n\
         {asyncness} fn example(Given {{ {values} }}: Given) -> Result<(), Box<dyn std::error::Error>> {{\n\
         {code}\nOk(())\n}}"
    )
}
