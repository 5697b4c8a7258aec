//! A firmware image, and what its ELF file tells.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, SectionKind, SymbolKind};

use super::{Board, Machine};

/// Where RAM starts. Flash lies below.
const RAM: u64 = 0x2000_0000;

/// This setting changes the flags of every crate, so builds with it have a folder of their own.
const COMPACT_HASH: &str = r#"--config=target.thumbv7m-none-eabi.rustflags=["--cfg", 'sha2_backend_soft="compact"']"#;
const COMPACT_HASH_DIR: &str = "target/compact-hash";

/// A linked firmware.
#[derive(Clone)]
pub struct Image {
    path: PathBuf,
    bytes: Vec<u8>,
    board: Board,
}

impl Image {
    /// Builds a binary of a package in `examples/firmware`, in release mode with its logs on.
    pub fn build(package: &str, binary: &str) -> Self {
        Self::build_in(Board::Lm3s6965, "target", "info", package, binary, "")
    }

    /// The same with its logs off.
    pub fn build_without_logs(package: &str, binary: &str) -> Self {
        Self::build_with_features(package, binary, "")
    }

    /// The same with its logs off, and these features of the package on. It replaces the file of a build without them.
    pub fn build_with_features(package: &str, binary: &str, features: &str) -> Self {
        Self::build_in(Board::Lm3s6965, "target/no-logs", "off", package, binary, features)
    }

    /// As [`build_with_features`](Self::build_with_features), with the loops of SHA-2 not unrolled.
    pub fn build_with_compact_hash(package: &str, binary: &str, features: &str) -> Self {
        Self::build_in(Board::Lm3s6965, COMPACT_HASH_DIR, "off", package, binary, features)
    }

    /// Builds a package's binary of the same name, with its logs on. Each set of `features` gets a file of its own.
    pub fn build_variant(package: &str, features: &str) -> Self {
        let built = Self::build_in(Board::Lm3s6965, "target", "info", package, package, features);
        let path =
            built.path.with_file_name(format!("{package}-{}", if features.is_empty() { "default" } else { features }));
        fs::copy(&built.path, &path).expect("the folder is writable");
        Self { path, ..built }
    }

    /// Builds a binary for any board, with its logs on.
    pub fn build_for(board: Board, package: &str, binary: &str, features: &str) -> Self {
        Self::build_in(board, "target", "info", package, binary, features)
    }

    fn build_in(board: Board, target_dir: &str, log_level: &str, package: &str, binary: &str, features: &str) -> Self {
        let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/firmware");
        let built = Command::new("cargo")
            .args(["build", "--quiet", "--release", "--target", board.target(), "--target-dir", target_dir])
            .args(["--package", package, "--bin", binary, "--features", features])
            .args((target_dir == COMPACT_HASH_DIR).then_some(COMPACT_HASH))
            .env("DEFMT_LOG", log_level)
            .current_dir(&workspace)
            .status();
        assert!(built.expect("cargo runs").success(), "{binary} did not build");
        Self { board, ..Self::open(&workspace.join(target_dir).join(board.target()).join("release").join(binary)) }
    }

    /// An image that is already built for the Cortex-M3.
    pub fn open(path: &Path) -> Self {
        let path = path.canonicalize().expect("the image exists");
        let bytes = fs::read(&path).expect("the image is readable");
        Self { path, bytes, board: Board::Lm3s6965 }
    }

    /// A machine to run the image on.
    pub fn machine(&self) -> Machine {
        Machine::new(self.clone(), self.board)
    }

    /// The ELF file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Code, constants, the vector table and the first values of statics.
    pub fn flash_bytes(&self) -> u64 {
        self.elf().segments().map(|segment| segment.file_range().1).sum()
    }

    /// Statics, which include each task's future.
    pub fn static_bytes(&self) -> u64 {
        self.address_of("_stack_end") - RAM
    }

    /// The demangled names of the functions and statics.
    pub fn symbols(&self) -> Vec<String> {
        self.sized_symbols().into_iter().map(|(name, _)| name).collect()
    }

    /// The bytes of the functions and statics whose paths start with one of these `prefixes`.
    pub fn bytes_under(&self, prefixes: &[&str]) -> u64 {
        let is_under = |name: &str| prefixes.iter().any(|prefix| name.trim_start_matches('<').starts_with(prefix));
        self.sized_symbols().iter().filter(|(name, _)| is_under(name)).map(|(_, size)| size).sum()
    }

    fn sized_symbols(&self) -> Vec<(String, u64)> {
        let elf = self.elf();
        let loaded = elf.symbols().filter(|symbol| {
            let section = symbol.section_index().and_then(|at| elf.section_by_index(at).ok());
            matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data)
                && section.is_some_and(|section| section.kind() != SectionKind::Other)
        });
        let named = loaded.filter_map(|symbol| Some((symbol.name().ok()?, symbol.size())));
        named.map(|(name, size)| (format!("{:#}", rustc_demangle::demangle(name)), size)).collect()
    }

    /// The size of a section such as `.data`.
    pub fn section_bytes(&self, name: &str) -> u64 {
        self.elf().section_by_name(name).expect("the section exists").size()
    }

    pub(super) fn address_of(&self, symbol: &str) -> u64 {
        self.elf().symbol_by_name(symbol).expect("the symbol exists").address()
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    fn elf(&self) -> object::File<'_> {
        object::File::parse(self.bytes()).expect("the image is an ELF file")
    }
}
