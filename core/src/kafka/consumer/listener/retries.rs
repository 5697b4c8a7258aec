//! How often a record is tried, and where it goes then.

use core::fmt;
use core::time::Duration;

use super::HandlerError;
use crate::common::backoff::Backoff;
use crate::common::logging::emit;
use crate::common::storage::Ref;
use crate::common::time::Span;
use crate::kafka::consumer::Received;
use crate::{Error, Producer, Text, Topic};

/// How often a [`Listener`](super::Listener) tries a record, and where the record goes then.
///
/// ```
/// use batchling::consumer::Retries;
///
/// let retries = Retries::new().attempts(3).dead_letter_suffix(".DLT");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Retries {
    pub(super) attempts: u32,
    pub(super) backoff: Backoff,
    afterwards: Afterwards,
    pub(super) hook: Option<Ref<Hook>>,
}

type Hook = dyn Fn(Received<'_>, &HandlerError) + Send + Sync;

#[derive(Clone)]
enum Afterwards {
    Suffix(Text),
    Topic(Text),
    Skip,
}

impl Retries {
    /// Ten attempts, 100 ms to 1 s apart, and then a dead letter in `<topic>-dlt`.
    #[inline]
    pub fn new() -> Self {
        let backoff = Backoff { first: Span(100), max: Span::seconds(1) };
        Self { attempts: 10, backoff, afterwards: Afterwards::Suffix("-dlt".into()), hook: None }
    }

    /// How often the handler is called for one record at most, the first time included.
    #[inline]
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts, ..self }
    }

    /// The pause between attempts doubles from `first` to `max`, less up to a quarter at random. With a `max` of zero
    /// there is no pause.
    #[inline]
    pub fn backoff(self, first: Duration, max: Duration) -> Self {
        Self { backoff: Backoff { first: Span::of(first), max: Span::of(max) }, ..self }
    }

    /// Sends dead letters to the record's own topic with this added. Spring Kafka before 3.3 uses `.DLT`.
    #[inline]
    pub fn dead_letter_suffix(self, suffix: impl Into<Text>) -> Self {
        Self { afterwards: Afterwards::Suffix(suffix.into()), ..self }
    }

    /// Sends every dead letter to this topic.
    #[inline]
    pub fn dead_letter_topic(self, topic: impl Into<Text>) -> Self {
        Self { afterwards: Afterwards::Topic(topic.into()), ..self }
    }

    /// Sends no dead letters: a record whose attempts are used up is logged and lost.
    #[inline]
    pub fn then_skip(self) -> Self {
        Self { afterwards: Afterwards::Skip, ..self }
    }

    /// As `on_dead_letter`, with no allocator: pass a reference to a function.
    #[inline]
    pub fn on_dead_letter_static(self, hook: &'static (dyn Fn(Received<'_>, &HandlerError) + Send + Sync)) -> Self {
        Self { hook: Some(Ref::Static(hook)), ..self }
    }

    /// Logs a failed attempt. If it was the record's last, this makes the error final and calls the hook.
    #[cold]
    pub(super) fn review(&self, record: Received<'_>, mut error: HandlerError) -> HandlerError {
        let (attempt, topic, message) = (record.attempt(), record.topic(), error.message.as_str());
        emit!(
            warn,
            "attempt {} at {}/{} offset {} failed: {}",
            attempt,
            topic,
            record.partition(),
            record.offset(),
            message
        );
        error.is_final |= attempt >= self.attempts;
        if let Some(hook) = self.hook.as_ref().filter(|_| error.is_final) {
            hook(record, &error);
        }
        error
    }

    /// Whether the topic `name` takes the dead letters of a topic that `is_read`.
    pub(super) fn is_destination(&self, name: &str, is_read: impl Fn(&str) -> bool) -> bool {
        match &self.afterwards {
            Afterwards::Suffix(suffix) => name.strip_suffix(suffix.as_str()).is_some_and(is_read),
            Afterwards::Topic(topic) => name == topic.as_str(),
            Afterwards::Skip => false,
        }
    }

    pub(super) fn skips(&self) -> bool {
        matches!(self.afterwards, Afterwards::Skip)
    }

    /// Where the dead letters of `source` go.
    pub(super) fn destination(&self, producer: &Producer, source: &str) -> Result<Topic, Error> {
        let parts = match &self.afterwards {
            Afterwards::Suffix(suffix) => [source, suffix.as_str()],
            Afterwards::Topic(topic) => [topic.as_str(), ""],
            Afterwards::Skip => return Err(Error::InvalidTopicName),
        };
        let mut name = heapless::String::<249, u8>::new();
        parts.iter().try_for_each(|part| name.push_str(part)).map_err(|_| Error::InvalidTopicName)?;
        if name == source {
            return Err(Error::Config("a dead letter must not go back to its own topic, or it would fail for ever"));
        }
        producer.topic(&name)
    }
}

impl Default for Retries {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Retries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retries").field("attempts", &self.attempts).finish_non_exhaustive()
    }
}
