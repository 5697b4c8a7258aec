//! The caller's side of a chore: its requests, the pauses between attempts, and its deadline.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::time::Duration;

use super::error::AdminError;
use super::exchange::{Answer, Exchange, Mailbox, Request};
use crate::common::backoff::Random;
use crate::common::ledger::{Access, Wait};
use crate::common::storage::Owned;
use crate::common::time::Span;
use crate::kafka::wire::{Decoder, admin};
use crate::{BrokerMetadata, Cause, Error, ErrorCode, Instant, Producer, Trouble};

pub(super) struct Call {
    pub producer: Producer,
    deadline: Instant,
    pauses: u16,
    random: Random,
    /// Why the last attempt failed.
    trouble: Option<Trouble>,
    /// A change has been asked for, and may have been made without our knowing.
    pub is_in_doubt: bool,
}

impl Call {
    pub fn new(producer: &Producer, limit: Duration) -> Self {
        Self {
            producer: producer.clone(),
            deadline: producer.shared.now() + Span::of(limit),
            pauses: 0,
            random: Random::new(producer.shared.platform.entropy()),
            trouble: None,
            is_in_doubt: false,
        }
    }

    pub fn time_left(&self) -> Duration {
        Duration::from_millis(self.deadline.millis_since(self.producer.shared.now()))
    }

    /// Makes one attempt at `request`, to `broker` or else to any. Gives `None` if that got no reply.
    pub async fn ask<T>(
        &mut self,
        broker: Option<&BrokerMetadata>,
        request: &Request,
        read: impl FnOnce(&mut Decoder<'_>) -> Option<T>,
    ) -> Result<Option<T>, AdminError> {
        let mailbox = Arc::new(Mailbox::default());
        let exchange = Exchange::new(request.clone(), broker.cloned(), Arc::downgrade(&mailbox));
        self.producer.shared.attach(Owned::Heap(Box::new(exchange)))?;
        let result = match self.wait(self.time_left(), || mailbox.answer.get()).await {
            Ok(Answer::Reply(api, body)) => match read(&mut admin::decoder(body, *api)) {
                Some(reply) => return Ok(Some(reply)),
                None => Err(Error::Unavailable(Cause::Malformed)),
            },
            Ok(Answer::NoReply(trouble)) => {
                self.trouble = trouble.or(self.trouble);
                Ok(None)
            }
            Ok(Answer::Failed(cause)) => Err(Error::Unavailable(*cause)),
            Err(error) => Err(self.explain(error)),
        };
        self.is_in_doubt |= !mailbox.take_request() && request.is_change;
        Ok(result?)
    }

    /// Whether an attempt that got `code` is worth repeating. If so, a timeout will name the code.
    pub fn retries_after(&mut self, code: ErrorCode) -> bool {
        let is_retriable = code.is_retriable() || code == ErrorCode::NOT_CONTROLLER;
        if is_retriable {
            self.trouble = Some(Trouble::new(Cause::Broker(code)));
        }
        is_retriable
    }

    /// Waits before the next attempt, and fails if there is no time for one.
    pub async fn pause(&mut self) -> Result<(), AdminError> {
        let Span(millis) = self.producer.shared.config.retry_backoff.after(&mut self.pauses, &mut self.random);
        match self.wait(self.time_left().min(Duration::from_millis(millis.into())), || None::<()>).await {
            Err(Error::TimedOut(_)) if !self.time_left().is_zero() => Ok(()),
            ended => Ok(ended.map_err(|error| self.explain(error))?),
        }
    }

    /// Gives a timeout the cause of the last failed attempt, which the runner may have forgotten.
    pub fn explain(&self, error: Error) -> Error {
        let Error::TimedOut(trouble) = error else { return error };
        Error::TimedOut(self.trouble.or(trouble).or(Some(Trouble::new(Cause::NoReply))))
    }

    /// Ends a call that changes something. No failure that follows an attempt in doubt proves that nothing has changed.
    pub fn conclude(&self, result: Result<(), AdminError>) -> Result<(), AdminError> {
        result.map_err(|error| if self.is_in_doubt { AdminError::Unknown(Box::new(error)) } else { error })
    }

    async fn wait<T>(&self, limit: Duration, look: impl Fn() -> Option<T>) -> Result<T, Error> {
        let shared = &*self.producer.shared;
        let mut wait = Wait::new(shared, Span::of(limit));
        loop {
            let is_open = shared.ledger(|ledger| ledger.check_open());
            if let Some(found) = look() {
                return Ok(found);
            }
            is_open?;
            wait.progress().await?;
        }
    }
}
