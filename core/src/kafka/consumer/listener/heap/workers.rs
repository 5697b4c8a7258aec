//! Handling several partitions at once.
//!
//! Each worker takes its own records from the dispatcher, so a busy worker needs no other thread. The supervisor waits
//! for the runner and for timers, and wakes an idle worker when there is a record for it.

use alloc::vec::Vec;
use core::future::poll_fn;
use core::task::{Context, Poll, Waker};
use core::{fmt, mem};

use embassy_sync::blocking_mutex::Mutex;
use embassy_sync::blocking_mutex::raw::RawMutex;

use crate::common::wake;
use crate::kafka::consumer::Received;
use crate::kafka::consumer::listener::dispatcher::{Caller, Dispatcher, Job, Next};
use crate::kafka::consumer::listener::wait::until_ready;
use crate::kafka::consumer::listener::{HandlerError, Retries};
use crate::kafka::consumer::partition_state::TopicPartition;
use crate::{Error, Instant, Producer};

/// A worker whose handler never waits lets the others of its task run after so many records.
const RECORDS_PER_YIELD: u32 = 256;

/// One run of a [`Listener`](crate::consumer::Listener) in which several partitions are handled at once. Each
/// partition's records are handled in order, one at a time.
///
/// Run [`supervise`](Self::supervise) once, beside one [`work`](Self::work) for each worker, on any threads or tasks.
///
/// ```no_run
/// use batchling::consumer::{HandlerError, Listener, Received};
/// use embassy_futures::join::join3;
/// use embassy_sync::blocking_mutex::raw::NoopRawMutex;
///
/// # async fn store(_: Received<'_>) -> Result<(), HandlerError> { Ok(()) }
/// # async fn listen(listener: &mut Listener) -> Result<(), batchling::Error> {
/// let workers = listener.workers::<NoopRawMutex>()?;
/// let (result, (), ()) = join3(workers.supervise(), workers.work(&store), workers.work(&store)).await;
/// # result }
/// ```
pub struct Workers<'a, M: RawMutex> {
    run: Mutex<M, Run<'a>>,
    retries: Retries,
    producer: Producer,
}

struct Run<'a> {
    dispatcher: &'a mut Dispatcher,
    /// For each worker, its waker while it is idle.
    wakers: Vec<Option<Waker>>,
    idle: Vec<usize>,
    supervisor: Option<Waker>,
    /// The wakers to wake once the lock is free.
    due: Vec<Waker>,
    running: usize,
    /// When the oldest handler that is still running was called.
    busy_since: Instant,
    /// Once the run has a result, no more records are started.
    result: Option<Result<(), Error>>,
}

impl<'a, M: RawMutex> Workers<'a, M> {
    pub(super) fn new(dispatcher: &'a mut Dispatcher) -> Self {
        let (retries, producer) = (dispatcher.retries.clone(), dispatcher.consumer.producer.clone());
        let (wakers, idle, due) = Default::default();
        let run = Run {
            dispatcher,
            wakers,
            idle,
            supervisor: None,
            due,
            running: 0,
            busy_since: Instant::NEVER,
            result: None,
        };
        Self { run: Mutex::new(run), retries, producer }
    }

    /// Keeps the workers supplied. It ends as [`Listener::run`](crate::consumer::Listener::run) does, once the
    /// handlers that are running have returned. Dropping the future ends the run.
    pub fn supervise(&self) -> impl Future<Output = Result<(), Error>> {
        let member = Member { workers: self, running: None };
        until_ready(&self.producer, move |task, now| member.supervise(task, now))
    }

    /// Is one worker, which calls `handler` for one record after another until the run ends.
    ///
    /// Dropping the future ends the run. A record that the handler was working on is handed over in the next run.
    pub async fn work(&self, handler: &impl AsyncFn(Received<'_>) -> Result<(), HandlerError>) {
        let mut member = Member { workers: self, running: None };
        let id = self.lock(|run| run.add_worker());
        let (mut finished, mut count) = (None, 0);
        while let Some(job) = poll_fn(|task| self.lock(|run| run.poll_worker(id, finished.take(), task))).await {
            let Some(record) = job.copy.as_ref().map(|copy| job.label(copy.as_received())) else { return };
            member.running = Some(job.origin.tp);
            let result = handler(record).await.map_err(|error| self.retries.review(record, error));
            count = (count + 1) % RECORDS_PER_YIELD;
            (member.running, finished) = (None, Some((job, result)));
            if count == 0 {
                self.lock(|run| finished.take().map(|(job, result)| run.finish(job, result)));
                wake::after_others().await;
            }
        }
    }

    fn lock<R>(&self, work: impl FnOnce(&mut Run<'a>) -> R) -> R {
        let (output, due) = self.run.lock(|run| (work(run), mem::take(&mut run.due)));
        due.into_iter().for_each(wake::task);
        output
    }
}

impl Run<'_> {
    fn add_worker(&mut self) -> usize {
        self.wakers.push(None);
        self.wakers.len() - 1
    }

    fn supervise(&mut self, task: &mut Context<'_>, now: Instant) -> Result<Next<()>, Error> {
        if self.result.is_none() {
            match self.dispatcher.poll_queues(task, now) {
                Ok(()) => self.offer_job(now),
                Err(error) => self.end(Err(error)),
            }
        }
        self.supervisor = Some(task.waker().clone());
        match self.result {
            None => Ok(Next::Wait(self.dispatcher.next_deadline(now))),
            Some(result) if self.running == 0 => result.map(Next::Ready),
            Some(_) => Ok(Next::Wait(Instant::NEVER)),
        }
    }

    /// Takes in a worker's last result, and gives it its next job, or `None` if the run has ended.
    fn poll_worker(
        &mut self,
        id: usize,
        finished: Option<(Job, Result<(), HandlerError>)>,
        task: &Context<'_>,
    ) -> Poll<Option<Job>> {
        if let Some(waker) = &mut self.wakers[id] {
            waker.clone_from(task.waker());
            return Poll::Pending;
        }
        if let Some((job, result)) = finished {
            self.finish(job, result);
        }
        let now = self.dispatcher.now();
        match self.find_job(now) {
            Some(job) => {
                self.set_running(job.origin.tp, now);
                self.running += 1;
                self.dispatcher.next_queue = self.dispatcher.position(job.origin.tp).map_or(0, |index| index + 1);
                if !self.idle.is_empty() {
                    self.offer_job(now);
                }
                Poll::Ready(Some(job))
            }
            None if self.result.is_some() => Poll::Ready(None),
            None => {
                self.wakers[id] = Some(task.waker().clone());
                self.idle.push(id);
                Poll::Pending
            }
        }
    }

    fn finish(&mut self, job: Job, result: Result<(), HandlerError>) {
        let (tp, has_failed) = (job.origin.tp, result.is_err());
        self.stop_running(tp);
        if let Err(error) = self.dispatcher.finish_job(job, result) {
            self.end(Err(error));
        }
        // A failure brings a timer or a receipt for the supervisor to wait for, unless it only adds to a row of letters.
        if has_failed && let Ok(index) = self.dispatcher.position(tp) {
            let queue = &self.dispatcher.queues[index];
            if queue.letters.len() <= 1 || queue.is_blocked(self.dispatcher.polled_at) {
                self.due.extend(self.supervisor.take());
            }
        }
    }

    fn find_job(&mut self, now: Instant) -> Option<Job> {
        if self.result.is_some() {
            return None;
        }
        match self.dispatcher.find_job(Caller::Workers, now) {
            Ok(Next::Ready(Some(job))) => return Some(job),
            Ok(Next::Ready(None)) => self.end(Ok(())),
            Ok(Next::Wait(_)) => {}
            Err(error) => self.end(Err(error)),
        }
        None
    }

    /// Wakes an idle worker if there is a job for it. That worker wakes the next in the same way.
    fn offer_job(&mut self, now: Instant) {
        if self.find_job(now).is_some() {
            self.due.extend(self.idle.pop().and_then(|id| self.wakers[id].take()));
        }
    }

    fn end(&mut self, result: Result<(), Error>) {
        if self.result.is_none_or(|earlier| earlier.is_ok()) {
            self.result = Some(result);
        }
        self.idle.clear();
        self.due.extend(self.wakers.iter_mut().chain([&mut self.supervisor]).filter_map(Option::take));
    }

    fn stop_running(&mut self, tp: TopicPartition) {
        self.set_running(tp, Instant::NEVER);
        self.running -= 1;
        if self.running == 0 && self.result.is_some() {
            self.due.extend(self.supervisor.take());
        }
    }

    /// The consumer is polled while a handler hangs, so `max.poll.interval.ms` counts from the oldest handler's start.
    fn set_running(&mut self, tp: TopicPartition, since: Instant) {
        let Ok(index) = self.dispatcher.position(tp) else { return };
        let queues = &mut self.dispatcher.queues;
        let oldest = if mem::replace(&mut queues[index].running_since, since) == self.busy_since {
            queues.iter().map(|queue| queue.running_since).min().unwrap_or(Instant::NEVER)
        } else {
            self.busy_since.min(since)
        };
        if mem::replace(&mut self.busy_since, oldest) != oldest {
            self.dispatcher.consumer.shared.lock(|state| state.rebalance.busy_since = oldest);
        }
    }
}

/// Ends the run when the supervisor or a worker goes, as by a panic or a cancellation.
struct Member<'b, 'a, M: RawMutex> {
    workers: &'b Workers<'a, M>,
    running: Option<TopicPartition>,
}

impl<M: RawMutex> Member<'_, '_, M> {
    fn supervise(&self, task: &mut Context<'_>, now: Instant) -> Result<Next<()>, Error> {
        self.workers.lock(|run| run.supervise(task, now))
    }
}

impl<M: RawMutex> Drop for Member<'_, '_, M> {
    fn drop(&mut self) {
        self.workers.lock(|run| {
            run.end(Ok(()));
            self.running.inspect(|&tp| run.stop_running(tp));
        });
    }
}

impl<M: RawMutex> fmt::Debug for Workers<'_, M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Workers").finish_non_exhaustive()
    }
}
