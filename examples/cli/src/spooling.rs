//! The flags that keep records in a spool until they are acknowledged.

use std::path::{Path, PathBuf};

use anyhow::Result;
use batchling_std::Error;

use crate::exit::misuse;
use crate::input::Input;

const MIN_SIZE: u64 = 64 << 10;

#[derive(clap::Args, Clone, Default)]
pub struct Spooling {
    /// Keep every record in this file until it is acknowledged, and first send what the file holds
    #[arg(long = "spool", id = "spool", value_name = "FILE")]
    file: Option<PathBuf>,

    /// The size of a new spool, such as 64M; one that exists keeps its size [default: 1G]
    #[arg(long = "spool-size", value_name = "SIZE", value_parser = size, allow_hyphen_values = true)]
    #[arg(requires = "spool")]
    spool_size: Option<u64>,

    /// Exit as soon as the input is durable in the spool, whatever the broker does
    #[arg(long, requires = "spool")]
    pub no_wait: bool,
}

/// `K`, `KB` and `KiB` all mean 1,024 bytes.
fn size(text: &str) -> Result<u64, &'static str> {
    match parse_size::Config::new().with_binary().parse_size(text.trim()) {
        Ok(size @ MIN_SIZE..) => Ok(size),
        Ok(_) => Err("a spool needs at least 64K, and a number without a unit is bytes"),
        Err(_) => Err("expected a size such as 512K, 64M or 1.5G"),
    }
}

impl Spooling {
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// Fails if the spool is among the `input`, as a wildcard can make it.
    pub fn check(&self, input: &Input) -> Result<()> {
        match self.file().filter(|file| input.includes(file)) {
            Some(file) => Err(misuse(format_args!("{} cannot be both the spool and an input", file.display()))),
            None => Ok(()),
        }
    }

    /// Gives `builder` the flags, through its methods `spool` and `spool_size`.
    pub fn configure<B>(&self, mut builder: B, spool: fn(B, PathBuf) -> B, spool_size: fn(B, u64) -> B) -> B {
        if let Some(file) = &self.file {
            builder = spool(builder, file.clone());
        }
        self.spool_size.into_iter().fold(builder, spool_size)
    }

    /// The error for a client that could not start.
    pub fn explain(&self, error: Error) -> anyhow::Error {
        match (error, self.file()) {
            (Error::Spool(failure), Some(file)) => misuse(format_args!("{}: {failure}", file.display())),
            _ => misuse(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::size;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["64M", "64m", "64MB", "64mb", "64MiB", "64mib", "64Mi", " 64 M ", "65536K", "67108864", "0.0625G"]
        {
            assert_eq!(size(text), Ok(64 << 20), "{text}");
        }
        assert_eq!(size("64KB"), Ok(64 << 10));
        for text in ["", "M", "lots", "-1G", "64X", "64MM", "1,5G", "1G5", "99999999999T", "0", "64", "63K"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
