//! Turning a producer's spool on.

use crate::common::pool::Pool;
use crate::common::spool::{Journal, Log, Mailbox, PoolShares, Protocol, Spool, Storage};
use crate::kafka::wire::record::MAX_PREFIX_LEN;
use crate::{Error, Runner};

impl Runner {
    /// Keeps every record in a spool on `storage` until it has its outcome, and sends what the spool holds already.
    /// Call it before the first [`Producer::topic`](crate::Producer::topic), and run the [`Spool`] beside this runner.
    ///
    /// Blank storage becomes a new spool. Storage that holds anything else fails with [`Error::Spool`], and is not
    /// changed. The producer can then still be used without a spool. Damage never makes this fail.
    ///
    /// Callers keep a third of the pool, and no record may be larger than that.
    pub async fn spool<S: Storage>(&mut self, storage: S) -> Result<Spool<S>, Error> {
        let shared = self.protocol.sender.shared_ref();
        let limits = &shared.limits;
        let is_cleared = self.protocol.is_closed();
        if shared.config.is_transactional() {
            return Err(Error::Config(
                "a restart aborts a transaction, so a spool cannot resume one; use one or the other",
            ));
        }
        let is_unused =
            shared.lock(|state| (is_cleared || state.accumulator.topics.rows().is_empty()) && !state.mailbox.is_some());
        if !is_unused {
            return Err(Error::Config("turn the spool on once, before any topic is made"));
        }
        let mut log = Log::new(storage, Protocol::Kafka, shared.platform.entropy());
        // A spool's shares are counted in pages.
        self.protocol.sender.fix_page_size();
        let pages = shared.lock(|state| state.accumulator.supply.pool.free_pages());
        let share_out = |layout| {
            PoolShares::new(
                pages,
                limits.page.get(),
                limits.max_body.get() + MAX_PREFIX_LEN,
                limits.batch.get(),
                &layout,
            )
        };
        // A pool that is too small must be found out before blank storage is written to.
        log.layout().check().map_or(Ok(()), |()| share_out(log.layout()).map(drop))?;
        let contents = log.open().await?;
        let shares = share_out(log.layout())?;
        limits.max_body.lower_to(shares.max_record - MAX_PREFIX_LEN);
        limits.inline_body.lower_to(limits.max_body.get());
        limits.batch.lower_to(shares.run);

        let mut pages = Pool::empty(limits.page.get());
        shared.lock(|state| {
            state.accumulator.supply.set_aside(shares.control + shares.reading + shares.sending, &mut pages);
            state.accumulator.defers_routing = true;
            *state.accumulator.pins_keyless = !limits.tuning.is_device();
            state.mailbox.insert(Mailbox::default());
        });
        let interval = shared.config.sync_interval.unwrap_or(limits.tuning.sync_interval());
        let (journal, opened) = Journal::open((&mut log, contents), &shares, &mut pages, interval, &*shared).await;
        shared.count(|counters| counters.count_accepted(journal.backlog()));
        let protocol = &mut *self.protocol;
        protocol.sender.use_spool(journal, opened, &shares, pages, &mut protocol.client);
        Ok(Spool::new(log, shared))
    }

    /// As [`reopen`](Self::reopen), with a spool on `storage`. It sends what that holds, as a new producer would. To keep
    /// the storage for this, give the first spool a `&mut` of it.
    ///
    /// The last [`Spool::run`] must have finished. If this fails, the producer stays closed, and it can be called again.
    pub async fn reopen_with_spool<S: Storage>(&mut self, storage: S) -> Result<Spool<S>, Error> {
        self.protocol.clear()?;
        self.protocol.sender.shared().lock(|state| {
            // The records that were left are counted again as the spool opens.
            state.counters.uncount_accepted(state.mailbox.take().map_or(0, |mailbox| mailbox.records()));
        });
        let spool = self.spool(storage).await?;
        self.protocol.reopen();
        Ok(spool)
    }
}
