//! The task that does the spool's reading and writing.

use core::future::poll_fn;
use core::task::Poll;

use super::{Job, Log, Owner, Storage};
use crate::common::storage::Ref;

/// Reads and writes a client's spool. Await [`run`](Self::run) beside the runner, or in a task of its own.
///
/// While it does not run, nothing is stored and nothing is sent.
#[must_use = "nothing is stored or sent unless the spool runs"]
pub struct Spool<S> {
    // The storage is dropped first, so that it is free by the time that a close returns.
    log: Log<S>,
    worker: Worker,
}

/// Holds the job that is under way, and gives it back even if the task is dropped.
struct Worker {
    owner: Ref<dyn Owner>,
    job: Option<Job>,
}

impl<S: Storage> Spool<S> {
    pub(crate) fn new(log: Log<S>, owner: Ref<impl Owner>) -> Self {
        let owner: Ref<dyn Owner> = match owner {
            Ref::Static(owner) => Ref::Static(owner),
            #[cfg(heap)]
            Ref::Heap(owner) => Ref::Heap(owner),
            #[cfg(not(heap))]
            Ref::Heap(absent) => absent.unreachable(),
        };
        Self { log, worker: Worker { owner, job: None } }
    }

    /// The bytes of its storage that the spool was made to use.
    #[doc(hidden)]
    pub fn size(&self) -> u64 {
        self.log.layout().size()
    }

    /// Runs until the client is closed. Dropping the future ends the spool for good, and loses no stored record.
    #[expect(clippy::manual_async_fn, reason = "an async fn would hold the spool twice")]
    pub fn run(mut self) -> impl Future<Output = ()> {
        async move {
            let Self { log, worker } = &mut self;
            loop {
                poll_fn(|cx| worker.exchange(cx.waker())).await;
                match &mut worker.job {
                    Some(Job::Commit(commit)) => commit.result = log.commit(commit).await,
                    Some(Job::Read(read)) => log.read(read).await,
                    None => break log.seal().await,
                }
            }
            drop(self);
        }
    }
}

impl Worker {
    /// Gives back the job that is done. Is ready once it has the next one, or there will be no more.
    fn exchange(&mut self, waker: &core::task::Waker) -> Poll<()> {
        let mut is_ready = false;
        self.owner.enter(&mut |mailbox| {
            let has_finished = self.job.is_some();
            if has_finished || !mailbox.is_done {
                core::mem::swap(&mut mailbox.job, &mut self.job);
                mailbox.is_done = has_finished;
            }
            is_ready = self.job.is_some() || mailbox.must_stop;
            mailbox.task.register(waker);
            has_finished
        });
        if is_ready { Poll::Ready(()) } else { Poll::Pending }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.owner.enter(&mut |mailbox| {
            if self.job.is_some() {
                core::mem::swap(&mut mailbox.job, &mut self.job);
            }
            mailbox.is_stopped = true;
            true
        });
    }
}

impl<S> core::fmt::Debug for Spool<S> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Spool").finish_non_exhaustive()
    }
}
