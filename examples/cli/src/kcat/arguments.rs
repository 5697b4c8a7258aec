//! Turning one of kcat's command lines into a subcommand and its flags.

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap_lex::OsStrExt;

const WITH_VALUE: &str = "GtpbzoDKkHdFXcfsrm";
const WITHOUT_VALUE: &str = "PCLQeEOqvTuZlJ";

enum Word {
    Flag(char, Option<OsString>),
    /// A file, a topic, a long flag, or a mistake for clap to explain.
    Other(OsString),
}

/// Whether the arguments after the program's name start with a flag, where a subcommand would be.
pub fn is_kcat_line(arguments: &[OsString]) -> bool {
    let is_verbose = |word: &str| word == "--verbose" || word.trim_end_matches('v') == "-";
    let first = arguments.iter().map(|word| word.to_string_lossy()).find(|word| !is_verbose(word));
    first.is_some_and(|word| word.starts_with('-') && !matches!(&*word, "-h" | "--help" | "-V" | "--version"))
}

/// kcat takes every flag in every mode. So the flags that mean nothing in the chosen mode are left out.
pub fn translate(arguments: Vec<OsString>) -> Vec<OsString> {
    let words = split(arguments);
    let mut flags = words.iter().filter_map(|word| if let Word::Flag(flag, _) = word { Some(*flag) } else { None });
    let (has_group, has_file) = (flags.clone().any(|flag| flag == 'G'), flags.clone().any(|flag| flag == 'F'));
    let mode = flags.rfind(|flag| "PCGLQ".contains(*flag));
    let (subcommand, used) = match mode.unwrap_or(if io::stdin().is_terminal() { 'C' } else { 'P' }) {
        'P' => ("-P", "tpzDKkHZlcTsr"),
        'L' => ("-L", "tJm"),
        'Q' => ("-Q", "tJm"),
        _ if has_group => ("-C", "GtoeDKcfJZqusr"),
        _ => ("-C", "tpoeDKcfJZqusr"),
    };
    let mut line: Vec<OsString> = vec!["batchling".into(), subcommand.into()];
    line.extend(default_file().filter(|_| !has_file).into_iter().flat_map(|file| ["-F".into(), file.into()]));
    for word in words {
        let is_negative = |value: &OsString| value.starts_with("-");
        match word {
            Word::Other(word) => line.push(word),
            Word::Flag('F', Some(file)) if file == "-" || file == "none" => {}
            Word::Flag('c', Some(count)) if count == "0" || is_negative(&count) => {}
            Word::Flag('p', Some(partition)) if partition == "-1" => {}
            Word::Flag('d', Some(_)) => line.push("-vv".into()),
            Word::Flag(flag, value) if used.contains(flag) || "bFXv".contains(flag) => {
                line.push(format!("-{flag}").into());
                line.extend(value);
            }
            Word::Flag(..) => {}
        }
    }
    line
}

/// Reads the arguments as getopt does: `-Ceqt topic` and `-ttopic` are flags, and a value may start with anything.
fn split(arguments: Vec<OsString>) -> Vec<Word> {
    let (arguments, mut words) = (clap_lex::RawArgs::new(arguments), Vec::new());
    let mut cursor = arguments.cursor();
    while let Some(argument) = arguments.next(&mut cursor) {
        let Some(mut flags) = argument.to_short() else {
            words.push(Word::Other(argument.to_value_os().into()));
            if argument.is_escape() {
                words.extend(arguments.remaining(&mut cursor).map(|word| Word::Other(word.into())));
            }
            continue;
        };
        while let Some(flag) = flags.next_flag() {
            words.push(match flag.unwrap_or(char::REPLACEMENT_CHARACTER) {
                flag if WITH_VALUE.contains(flag) => {
                    Word::Flag(flag, flags.next_value_os().or_else(|| arguments.next_os(&mut cursor)).map(Into::into))
                }
                flag if WITHOUT_VALUE.contains(flag) => Word::Flag(flag, None),
                flag => Word::Other(format!("-{flag}").into()),
            });
        }
    }
    words
}

/// The property file that kcat reads if there is no `-F`.
fn default_file() -> Option<PathBuf> {
    let named = ["KCAT_CONFIG", "KAFKACAT_CONFIG"].into_iter().find_map(env::var_os).map(PathBuf::from);
    named.or_else(|| {
        let folder = PathBuf::from(env::var_os("HOME")?).join(".config");
        ["kcat.conf", "kafkacat.conf"].into_iter().map(|name| folder.join(name)).find(|file| file.is_file())
    })
}
