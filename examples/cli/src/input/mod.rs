//! Files and standard input, a line at a time.

mod separator;
mod splitter;

use std::cell::Cell;
use std::fmt;
use std::fs::{self, File};
use std::io::{self, Cursor, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use encoding_rs_io::DecodeReaderBytes;

pub use self::separator::{Separator, escaped_bytes, raw_bytes};
use self::splitter::{Piece, Splitter};
use crate::exit::misuse;
use crate::tally::Tally;

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";
const STDIN: &str = "-";
const ONLY_CR: &str = r"the input has CRs but no LF; split it with -D '\r', or send it whole with -D '\n'";

#[derive(clap::Args)]
pub struct Input {
    /// End each record at SEP, and pass all other bytes untouched [escapes: \n \r \t \0 \\ \xNN]
    #[arg(short = 'D', long, value_name = "SEP", value_parser = Separator::parser(), allow_hyphen_values = true)]
    delimiter: Option<Separator>,

    /// Files with one record on each line; without any, or for -, standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    #[arg(skip)]
    kcat: Option<KcatInput>,
}

/// The flags and rules for input that only `batchling -P` has.
#[derive(clap::Args)]
pub struct KcatInput {
    /// Exit after this many records
    #[arg(short, value_name = "N")]
    count: Option<u64>,

    /// Copy each record to standard output, without its delimiter
    #[arg(short = 'T')]
    tee: bool,

    /// Whether each file is one record.
    #[arg(skip)]
    whole_files: bool,
}

/// The file and the number of a line.
#[derive(Clone)]
pub struct LinePosition {
    file: Option<Arc<Path>>,
    line: u64,
}

impl fmt::Display for LinePosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.file.iter().try_for_each(|file| write!(f, "{}: ", file.display()))?;
        write!(f, "line {}", self.line)
    }
}

impl Input {
    /// Reads as kcat does: no byte is dropped, an empty record is skipped, and a file is one record unless `as_lines`.
    pub fn like_kcat(&mut self, kcat: KcatInput, as_lines: bool) {
        self.delimiter.get_or_insert_with(Separator::line_feed);
        self.kcat = Some(KcatInput { whole_files: !as_lines && !self.files.is_empty(), ..kcat });
    }

    pub fn is_like_kcat(&self) -> bool {
        self.kcat.is_some()
    }

    pub fn has_whole_files(&self) -> bool {
        self.kcat.as_ref().is_some_and(|kcat| kcat.whole_files)
    }

    fn paths(&self) -> impl Iterator<Item = Option<&Path>> {
        let named = self.files.iter().map(|path| (path != Path::new(STDIN)).then_some(path.as_path()));
        named.chain(self.files.is_empty().then_some(None))
    }

    /// Finds a file that cannot be read before anything is sent, so that the command can simply be run again.
    pub fn check(&self) -> Result<()> {
        self.paths().flatten().try_for_each(|path| {
            let readable = fs::metadata(path).and_then(|metadata| match metadata {
                _ if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
                _ if metadata.is_file() => File::open(path).map(drop),
                // Opening a named pipe just to try it would end its writer.
                _ => Ok(()),
            });
            readable.map_err(|error| misuse(format_args!("cannot read {}: {error}", path.display())))
        })
    }

    /// Whether `file` is one of the files, under any name.
    pub fn includes(&self, file: &Path) -> bool {
        let Ok(file) = fs::canonicalize(file) else { return false };
        self.paths().flatten().any(|path| fs::canonicalize(path).is_ok_and(|path| path == file))
    }

    /// Whether someone types the input.
    pub fn is_interactive(&self) -> bool {
        self.paths().any(|path| path.is_none()) && io::stdin().is_terminal()
    }

    /// Gives `each` every line as soon as it is whole, until the input ends or the tally says to stop. A line of more
    /// than `limit` bytes is refused without being held.
    pub fn read(
        &self,
        limit: usize,
        tally: &Tally,
        mut each: impl FnMut(&[u8], &LinePosition) -> Result<()>,
    ) -> Result<()> {
        let left = Cell::new(self.kcat.as_ref().and_then(|kcat| kcat.count).unwrap_or(u64::MAX));
        let mut each = |line: &[u8], position: &LinePosition| {
            if let Some(kcat) = &self.kcat {
                if line.is_empty() || left.get() == 0 {
                    return Ok(());
                }
                left.set(left.get() - 1);
                if kcat.tee {
                    // A closed pipe must not pass for the end of the work, as it does in commands that only print.
                    let copied = io::stdout().write_all(line).and_then(|()| io::stdout().flush());
                    copied.map_err(|error| anyhow!("cannot write to standard output: {error}"))?;
                }
            }
            tally.note_size(line.len());
            each(line, position)
        };
        let is_text = self.delimiter.is_none();
        let delimiter = self.delimiter.as_ref().map_or(&b"\n"[..], Separator::as_bytes);
        let mut splitter = Splitter::new(delimiter, limit);
        for path in self.paths().take_while(|_| left.get() > 0) {
            let cannot_read = || format!("cannot read {}", path.unwrap_or(Path::new("standard input")).display());
            let Some(source) = tally.await_input(|| open(path, is_text)) else { break };
            let mut source = source.with_context(cannot_read)?;
            let mut position = LinePosition { file: path.map(Arc::from), line: 0 };
            let too_large = format!("too large: it is over the limit of {limit} bytes");
            if self.has_whole_files() {
                let mut file = Vec::new();
                let Some(read) = tally.await_input(|| source.take(limit as u64 + 1).read_to_end(&mut file)) else {
                    break;
                };
                position.line = 1;
                if read.with_context(cannot_read)? > limit {
                    tally.refuse_line(&position, too_large);
                } else {
                    each(&file, &position)?;
                }
                continue;
            }
            // A stop leaves an unfinished line unsent: the same Ctrl-C may have cut its writer short.
            while let Some(more) = tally.await_input(|| splitter.fill(&mut source)) {
                let more = more.with_context(cannot_read)?;
                splitter.drain(!more, |piece| {
                    position.line += 1;
                    match piece {
                        Piece::Whole(bytes) if !is_text => each(bytes, &position),
                        Piece::Whole(file) if !more && position.line == 1 && file.trim_ascii().contains(&b'\r') => {
                            tally.refuse_line(&position, ONLY_CR);
                            Ok(())
                        }
                        Piece::Whole(line) => text_of(line).map_or(Ok(()), |text| each(text, &position)),
                        Piece::TooLong => {
                            tally.refuse_line(&position, &too_large);
                            Ok(())
                        }
                    }
                })?;
                if !more || left.get() == 0 {
                    break;
                }
            }
        }
        Ok(())
    }
}

fn open(path: Option<&Path>, is_text: bool) -> io::Result<Box<dyn Read>> {
    let mut source: Box<dyn Read> = match path {
        Some(path) => Box::new(File::open(path)?),
        None => Box::new(io::stdin()),
    };
    if !is_text {
        return Ok(source);
    }
    // The decoder waits for three bytes, which would hold back a short first line. So it is used only if the first
    // byte is that of a UTF-16 BOM.
    let mut first = Vec::new();
    source.by_ref().take(1).read_to_end(&mut first)?;
    Ok(match first[..] {
        [] => Box::new(io::empty()),
        [0xfe | 0xff] => Box::new(DecodeReaderBytes::new(Cursor::new(first).chain(source))),
        _ => Box::new(Cursor::new(first).chain(source)),
    })
}

/// A line without its CR or a BOM, unless it is blank. Files that were joined have a BOM on a later line too.
#[inline]
fn text_of(line: &[u8]) -> Option<&[u8]> {
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let line = line.strip_prefix(UTF8_BOM).unwrap_or(line);
    line.iter().any(|byte| !matches!(byte, b' ' | b'\t' | b'\r')).then_some(line)
}
