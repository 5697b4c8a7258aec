//! When the cluster really refused the producer, so that no other time excuses a `Kept` or a discarded record.

use batchling::Cause;
use std::time::Duration;

/// A fault can hold back a reply for this long after the refusal in it has ended.
const LATEST_REPLY: Duration = Duration::from_secs(41);

/// What a refusal is about.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Topic(usize),
    /// Whichever topic an injected error strikes.
    AnyTopic,
    /// The login, or the producer id.
    Producer,
}

#[derive(Debug)]
struct Refusal {
    scope: Scope,
    cause: Cause,
    ended: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct Refusals(Vec<Refusal>);

impl Refusals {
    pub fn begin(&mut self, scope: Scope, cause: Cause) {
        self.0.push(Refusal { scope, cause, ended: None });
    }

    pub fn end_all(&mut self, now: Duration) {
        self.0.iter_mut().for_each(|refusal| _ = refusal.ended.get_or_insert(now));
    }

    /// The causes that the producer can have heard for `topic` at or after `since`. With no topic, those about none.
    pub fn causes(&self, topic: Option<usize>, since: Duration) -> impl Iterator<Item = Cause> {
        let concerns = move |scope| match scope {
            Scope::Topic(own) => topic == Some(own),
            Scope::AnyTopic => topic.is_some(),
            Scope::Producer => true,
        };
        let recent = self.0.iter().filter(move |it| it.ended.is_none_or(|ended| ended + LATEST_REPLY >= since));
        recent.filter(move |it| concerns(it.scope)).map(|it| it.cause)
    }

    pub fn explain(&self, cause: Cause, topic: Option<usize>, since: Duration) -> bool {
        self.causes(topic, since).any(|real| real == cause)
    }
}
