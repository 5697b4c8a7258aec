//! Turning a publisher's spool on.

use super::Runner;
use super::shared::{State, TransactionPhase};
use crate::Error;
use crate::common::pool::Pool;
use crate::common::spool::{Journal, Log, Mailbox, PoolShares, Protocol, Spool, Storage};

/// The bytes at which a run is full. A run is read back whole, and damage costs a whole run.
const MAX_RUN_LEN: u32 = 128 << 10;

impl Runner {
    /// Keeps every message and declaration in a spool on `storage` until it has its outcome, and sends what the spool
    /// holds already. Call it before the first publish, and run the [`Spool`] beside this runner.
    ///
    /// Blank storage becomes a new spool. Storage that holds anything else fails with [`Error::Spool`], and is not
    /// changed. The publisher can then still be used without a spool. Damage never makes this fail.
    ///
    /// Callers keep a third of the pool, and no message may be larger than that. A publisher with a spool has no
    /// transactions.
    pub async fn spool<S: Storage>(&mut self, storage: S) -> Result<Spool<S>, Error> {
        let shared = self.protocol.shared().clone();
        let pages = shared.lock(check_unused)?;
        let mut log = Log::new(storage, Protocol::Amqp, shared.platform.entropy());
        let share_out = |layout| PoolShares::new(pages, shared.page_size, shared.pool_len, MAX_RUN_LEN, &layout);
        // A pool that is too small must be found out before blank storage is written to.
        log.layout().check().map_or(Ok(()), |()| share_out(log.layout()).map(drop))?;
        let contents = log.open().await?;
        let shares = share_out(log.layout())?;

        let mut pages = Pool::empty(shared.page_size);
        shared.lock(|state| {
            // Another task may have published while the log was being opened.
            check_unused(state).map(|_| {
                state.max_stored_len.insert(shares.max_record);
                state.supply.set_aside(shares.control + shares.reading + shares.sending, &mut pages);
                state.ledger.signal.is_idle = false;
                state.mailbox.insert(Mailbox::default());
            })
        })?;
        let interval = shared.config.sync_interval.unwrap_or(shared.tuning.sync_interval());
        let (journal, opened) = Journal::open((&mut log, contents), &shares, &mut pages, interval, &*shared).await;
        self.protocol.use_spool(journal, opened, &shares, pages);
        Ok(Spool::new(log, shared))
    }
}

/// Gives the count of the callers' pages, unless the publisher has been used.
fn check_unused(State { supply, transaction, mailbox, .. }: &mut State) -> Result<u32, Error> {
    let is_unused = supply.usage().peak == 0 && transaction.phase == TransactionPhase::Ended && !mailbox.is_some();
    is_unused.then(|| supply.pool.free_pages()).ok_or(Error::Config("turn the spool on once, before the first publish"))
}
