//! One property as it was given, and the types that its value can be read as.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::PropertyError;

#[derive(Clone)]
pub(super) struct Entry {
    /// The name as the user spelt it.
    pub name: String,
    pub value: String,
    pub origin: Origin,
}

#[derive(Clone)]
pub(super) enum Origin {
    Code,
    Line {
        file: Option<String>,
        number: usize,
    },
    /// An environment variable.
    Variable(String),
}

impl Origin {
    pub fn error(&self, problem: impl Display) -> PropertyError {
        PropertyError(match self {
            Self::Code => problem.to_string(),
            Self::Variable(variable) => format!("{variable}: {problem}"),
            Self::Line { file: None, number } => format!("line {number}: {problem}"),
            Self::Line { file: Some(file), number } => format!("{file}: line {number}: {problem}"),
        })
    }
}

impl Entry {
    pub fn new(name: &str, value: &str, origin: Origin) -> Self {
        Self { name: name.trim().into(), value: value.trim_ascii().into(), origin }
    }

    pub fn error(&self, problem: impl Display) -> PropertyError {
        self.origin.error(format_args!("{}: {problem}", self.name))
    }

    /// What the value stands for among `choices`, in any letter case.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, PropertyError> {
        let found = choices.iter().find(|(spelling, _)| spelling.eq_ignore_ascii_case(&self.value));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let spellings: Vec<_> = choices.iter().map(|&(spelling, _)| spelling).collect();
            self.error(format_args!("expected one of {}", spellings.join(", ")))
        })
    }

    pub fn flag(&self) -> Result<bool, PropertyError> {
        self.choice(&[("true", true), ("false", false), ("1", true), ("0", false)])
    }

    pub fn number(&self, range: RangeInclusive<i64>) -> Result<i64, PropertyError> {
        let number = self.value.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            self.error(format_args!("expected a whole number from {} to {}", range.start(), range.end()))
        })
    }

    /// A size that fits Java's `int`.
    pub fn size(&self) -> Result<usize, PropertyError> {
        self.number(0..=i32::MAX.into()).map(|size| size as usize)
    }

    /// librdkafka's linger can have a fraction. A value beyond any clock's range means no limit.
    pub fn millis(&self) -> Result<Duration, PropertyError> {
        let millis = self.value.parse::<f64>().ok().filter(|millis| millis.is_finite() && *millis >= 0.0);
        let millis = millis.ok_or_else(|| self.error("expected a number of milliseconds"))?;
        Ok(Duration::from_millis(millis.ceil() as u64))
    }

    /// As [`millis`](Self::millis), where one of the values `never` turns the limit off.
    pub fn millis_or(&self, never: &[&str]) -> Result<Duration, PropertyError> {
        if never.contains(&self.value.as_str()) { Ok(Duration::MAX) } else { self.millis() }
    }
}
