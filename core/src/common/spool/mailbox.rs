//! What callers, the runner and the spool's task share. It lives under the client's lock.

use core::time::Duration;

use embassy_sync::waitqueue::WakerRegistration;

use super::Job;
use crate::common::ledger::{Access, Ledger, Wait};
use crate::common::time::Span;
use crate::{Error, Instant, LinkState};

/// What a spool holds, and what has gone wrong in it since it was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Status {
    /// Records that are stored and have no outcome yet. After a close, these are the records that were left.
    pub records: u64,
    /// How long ago the oldest of them was accepted, if that is known.
    pub age: Option<Duration>,
    /// Bytes that are free for more records, with their framing.
    pub room: u64,
    /// How often damage has been met. Not all damage loses records.
    pub damage: u32,
    /// Records that damage has made unreadable. Some of them may have been delivered before.
    pub lost: u64,
}

#[derive(Default)]
pub(crate) struct Mailbox {
    /// The job that the task has yet to take or, if it `is_done`, that the runner has yet to take back.
    pub(super) job: Option<Job>,
    pub(super) is_done: bool,
    /// The runner has no more jobs.
    pub(super) must_stop: bool,
    /// The task has ended, and let go of the storage.
    pub(super) is_stopped: bool,
    pub(super) task: WakerRegistration,
    /// How many calls of `sync` have begun, and how many of those are done.
    pub(super) syncs_begun: u32,
    pub(super) syncs_done: u32,
    pub(super) gauges: Gauges,
}

/// The numbers behind a [`Status`].
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(4))]
pub(crate) struct Gauges {
    pub records: u32,
    pub damage: u32,
    pub lost: u32,
    pub room: u64,
    /// When the oldest record was accepted, on this boot's monotonic clock.
    pub oldest: Option<i64>,
}

impl Mailbox {
    /// Whether the task has ended, and let go of the storage.
    pub fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    /// The records that are stored and have no outcome yet.
    pub fn records(&self) -> u32 {
        self.gauges.records
    }

    pub fn status(&self, now: Instant) -> Status {
        let Gauges { records, damage, lost, room, oldest } = self.gauges;
        let age = oldest.filter(|_| records > 0).map(|oldest| (now.as_millis() as i64).saturating_sub(oldest).max(0));
        let age = age.map(|millis| Duration::from_millis(millis as u64));
        Status { records: records.into(), age, room, damage, lost: lost.into() }
    }
}

/// The way to a mailbox, under the same lock as its ledger.
pub(crate) trait Spooled: Access + Send {
    /// Runs `work` under the lock, if the client has a spool.
    fn mailbox<R>(&self, work: impl FnOnce(&mut Mailbox, &mut Ledger) -> R) -> Option<R>;
}

/// A [`Spooled`] with its type erased, so that one [`Spool`](super::Spool) type serves both protocols.
pub(crate) trait Owner: Send + Sync {
    /// Runs `work` under the lock, and then wakes the runner if `work` gives `true`.
    fn enter(&self, work: &mut dyn FnMut(&mut Mailbox) -> bool);
}

impl<T: Spooled> Owner for T {
    fn enter(&self, work: &mut dyn FnMut(&mut Mailbox) -> bool) {
        if self.mailbox(|mailbox, _| work(mailbox)) == Some(true) {
            self.wake_runner();
        }
    }
}

/// Waits until each record accepted so far is durable, or has its outcome.
pub(crate) async fn sync(client: &impl Spooled, limit: Duration) -> Result<(), Error> {
    let mut wait = Wait::new(client, Span::of(limit));
    let begin = |mailbox: &mut Mailbox, _: &mut Ledger| {
        mailbox.syncs_begun = mailbox.syncs_begun.wrapping_add(1);
        mailbox.syncs_begun
    };
    let call = client.mailbox(begin).ok_or(Error::Config("sync needs a spool; use flush, or turn the spool on"))?;
    client.wake_runner();
    loop {
        match client.mailbox(|mailbox, ledger| (mailbox.syncs_done.wrapping_sub(call) as i32, ledger.link)) {
            Some((0.., _)) => return Ok(()),
            Some((_, LinkState::Closed)) => return Err(Error::Closed),
            _ => wait.progress().await?,
        }
    }
}
