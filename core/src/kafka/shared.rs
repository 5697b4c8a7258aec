//! All that callers and the runner have in common.

use crate::common::admission::{Share, Supplier, Supply};
use crate::common::capacity::ByteLimit;
use crate::common::gated::Gated;
use crate::common::ledger::{Access, Flush, Ledger, Progress, Wait};
use crate::common::linked;
use crate::common::spool::{IfSpooled, Mailbox, Spooled};
use crate::common::storage::{Lock, Names, Owned, Ref, Stack};
use crate::common::time::Span;
use crate::common::tuning::Tuning;
use crate::kafka::accumulator::{Accumulator, Batch};
use crate::kafka::metrics::Counters;
use crate::kafka::profile::{Profile, StoredProfile};
use crate::kafka::provisioning::{NextProfile, ProfileSignal};
use crate::kafka::request_manager::{Attached, RequestManagers};
use crate::kafka::transaction_state::TransactionState;
use crate::{Config, Error, Failures, Instant, Platform, Timestamp, Trouble};

pub(crate) struct Shared {
    pub state: Ref<Lock<State>>,
    pub platform: Ref<dyn Platform>,
    pub config: Ref<Config>,
    pub limits: Limits,
    pub has_next_profile: ProfileSignal,
}

/// Sizes that follow from the settings and the memory, in bytes.
pub(crate) struct Limits {
    /// The largest key, value and headers that are copied under the lock.
    pub inline_body: ByteLimit,
    /// The largest that can be sent at all.
    pub max_body: ByteLimit,
    /// The most of the pool that one record can have.
    pub pool: u32,
    /// A page of the producer's `Capacity`, or the smaller one that halving has made. A host's may still be larger.
    pub page: ByteLimit,
    /// The records of a full batch.
    pub batch: ByteLimit,
    /// A socket's send buffer.
    pub buffer: u32,
    pub has_topics: bool,
    pub tuning: Tuning,
}

/// What the lock guards.
#[repr(C)]
pub(crate) struct State {
    pub accumulator: Accumulator,
    pub ledger: Ledger,
    /// The topics' names, until a close hands them out with the leftovers.
    pub names: Option<Names>,
    /// The wall time at the monotonic clock's origin, if the application has set the clock.
    pub wall_origin: Option<Timestamp>,
    /// Batches that a close cut short, newest first.
    pub leftovers: Stack<Batch>,
    /// Request managers that the runner has yet to take in.
    pub arrivals: RequestManagers,
    pub counters: Counters,
    pub mailbox: IfSpooled<Mailbox>,
    pub transaction: TransactionState,
    pub next_profile: Gated<Option<NextProfile>, { linked::HAS_PROVISIONING as usize }>,
}

impl State {
    pub fn new(accumulator: Accumulator, ledger: Ledger, names: Names) -> Self {
        Self {
            accumulator,
            ledger,
            names: Some(names),
            wall_origin: None,
            leftovers: Stack::default(),
            arrivals: RequestManagers::default(),
            counters: Counters::default(),
            mailbox: IfSpooled::default(),
            transaction: TransactionState::default(),
            next_profile: Gated::default(),
        }
    }

    /// Takes the batches that a close has cut short. Fails while the application or a spool's task may still want them.
    pub fn take_what_close_left(&mut self) -> Result<Stack<Batch>, Error> {
        if !self.ledger.is_close_reported || self.names.is_none() {
            return Err(Error::Config("reopen only after close has returned, and its Undelivered has been dropped"));
        } else if self.mailbox.get().is_some_and(|mailbox| !mailbox.is_stopped()) {
            return Err(Error::Config("reopen only after Spool::run has finished"));
        }
        Ok(self.leftovers.take())
    }

    pub fn topic_name(&self, topic: u16) -> &str {
        self.names.as_ref().map_or("", |names| names.get(topic))
    }
}

impl Shared {
    #[inline(always)]
    pub fn lock<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.state.lock(work)
    }

    /// Updates the metrics, in a build that has them.
    #[inline(always)]
    pub fn count(&self, update: impl FnOnce(&mut Counters)) {
        if Counters::IS_ENABLED {
            self.lock(|state| update(&mut state.counters));
        }
    }

    /// Has the runner take on `manager`.
    pub fn attach(&self, manager: Owned<dyn Attached>) -> Result<(), Error> {
        // A manager that is turned away must be dropped outside the lock.
        let mut manager = Some(manager);
        self.lock(|state| state.ledger.check_open().map(|()| manager.take().map(|it| state.arrivals.add(it))))?;
        self.wake_runner();
        Ok(())
    }

    /// Leaves a copy of `profile` for the runner.
    pub fn provision<'a>(&'a self, mut profile: Profile<'a>) -> Result<(), Error> {
        let limits = self.lock(|state| Some(state.next_profile.as_ref()?.limits)).unwrap_or_default();
        let client_id = profile.check(self.config.first_client_id(), limits)?;
        self.lock(|State { next_profile, names, .. }| {
            let (next, topics) = next_profile.as_mut().zip(names.as_ref()).ok_or(Error::Closed)?;
            next.put(&mut profile, client_id, topics).inspect(|()| self.has_next_profile.set(true))
        })?;
        self.wake_runner();
        Ok(())
    }

    /// For the runner: replaces its `active` profile with the one that waits.
    pub fn take_profile(&self, active: &mut StoredProfile) {
        let _old_mechanism = self.lock(|state| {
            self.has_next_profile.set(false);
            state.next_profile.as_mut()?.exchange(active)
        });
    }

    /// A reader's wait for its next record. The producer's deliveries concern it only within transactions.
    pub fn wait_for_records(&self, limit: Span) -> Wait<'_, Self> {
        Wait::wanting(Progress::NEWS | Progress::DELIVERIES.when(self.config.is_transactional()), self, limit)
    }

    /// Whether the memory is for several topics, which then have to share the pool.
    #[inline(always)]
    pub fn has_topics(&self) -> bool {
        linked::TOPICS.is_linked() && self.limits.has_topics
    }

    /// Whether an idle topic's number may go to another topic. Memory with a device's sizes behaves as a device's
    /// does, so that a firmware can be tested on a host. A transactional producer must keep its sequence numbers.
    #[inline(always)]
    pub fn forgets_topics(&self) -> bool {
        !self.limits.tuning.is_device() && self.limits.has_topics && !self.config.is_transactional()
    }

    /// The platform's wall clock, if it has one that is set.
    #[inline(always)]
    pub fn wall_clock(&self) -> Option<Timestamp> {
        self.platform.wall_clock().filter(|time| time.is_plausible())
    }
}

impl Access for Shared {
    #[inline(always)]
    fn ledger<R>(&self, work: impl FnOnce(&mut Ledger) -> R) -> R {
        self.lock(|state| work(&mut state.ledger))
    }

    fn now(&self) -> Instant {
        self.platform.now()
    }

    fn end_flush(&self, flush: &Flush) -> Result<(), Failures> {
        self.lock(|state| state.ledger.end_flush(flush, false, state.names.as_ref()))
    }
}

impl Spooled for Shared {
    #[inline(always)]
    fn mailbox<R>(&self, work: impl FnOnce(&mut Mailbox, &mut Ledger) -> R) -> Option<R> {
        self.lock(|State { mailbox, ledger, .. }| Some(work(mailbox.get_mut()?, ledger)))
    }
}

impl Supplier for Shared {
    #[inline(always)]
    fn lock_supply<R>(&self, topic: u16, work: impl FnOnce(&mut Supply, &mut Share, &mut Ledger) -> R) -> R {
        self.lock(|State { accumulator, ledger, .. }| {
            let result = work(&mut accumulator.supply, &mut accumulator.topics.head_mut(topic).share, ledger);
            accumulator.announce_shortage(topic);
            result
        })
    }

    #[cold]
    fn name_topic(&self, topic: u16, error: &mut Error) {
        self.lock(|state| {
            let trouble = match (error, state.accumulator.topics.head_mut(topic).refusal) {
                (Error::Kept(trouble), _) => trouble,
                (Error::TimedOut(Some(trouble)), Some(cause)) if trouble.has_topic() || trouble.cause() == cause => {
                    if trouble.cause() != cause {
                        *trouble = Trouble::new(cause);
                    }
                    trouble
                }
                _ => return,
            };
            trouble.set_topic(state.topic_name(topic));
        });
    }
}
