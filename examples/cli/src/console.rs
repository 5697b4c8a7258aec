//! Standard error: messages, the log and the line of progress. Errors in writing to it are ignored.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use log::{LevelFilter, Log, Metadata, Record};

/// The width of the line of progress on the screen. It changes only while standard error is locked.
static SHOWN: AtomicUsize = AtomicUsize::new(0);

/// Writes one line, in place of any progress.
pub fn say(message: impl Display) {
    write(&format!("batchling: {message}\n"), 0);
}

/// Replaces the line of progress. An empty one removes it.
pub fn show_progress(line: &str) {
    write(line, line.len());
}

fn write(text: &str, width: usize) {
    let mut stderr = io::stderr().lock();
    _ = match SHOWN.swap(width, Relaxed) {
        0 => stderr.write_all(text.as_bytes()),
        shown => stderr.write_all(format!("\r{:shown$}\r{text}", "").as_bytes()),
    };
}

/// A count with its noun: "1 record", "2 records".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn start_log(verbosity: u8) {
    log::set_max_level(match verbosity {
        0 => LevelFilter::Warn,
        1 => LevelFilter::Info,
        _ => LevelFilter::Trace,
    });
    _ = log::set_logger(&Logger);
}

struct Logger;

impl Log for Logger {
    // Other crates' traces can hold the bytes of a handshake.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        log::max_level() > LevelFilter::Warn && metadata.target().starts_with("batchling")
    }

    fn log(&self, record: &Record<'_>) {
        // Only the log tells of an ignored property, or why a spool's file or a token endpoint has failed.
        let is_from = |module| record.module_path().is_some_and(|path| path.starts_with(module));
        let needs_no_flag =
            ["batchling_std::spool", "batchling_std::sasl", "batchling_std::properties", "batchling_std::registry"]
                .into_iter()
                .any(is_from);
        if needs_no_flag || self.enabled(record.metadata()) {
            say(format_args!("{}: {}", record.level().as_str().to_lowercase(), record.args()));
        }
    }

    fn flush(&self) {}
}
