//! Lost requests that fence their own producer if they arrive late. No client can prevent that, but it can say so.
//!
//! - InitProducerId aborts an open transaction under a higher epoch, whichever epoch it names. In [`Dialect::V2`] the
//!   producer can learn the new epoch, unless the request was that of a start.
//! - An add that arrives between a transaction's end and the next InitProducerId opens a transaction, which that aborts.

use super::coordinator::Request;
use super::epoch::Epoch;
use crate::Instant;
use crate::kafka::sender::sent::LONGEST_DELAY;
use crate::kafka::wire::transaction::Dialect;

#[derive(Clone, Copy, Default)]
pub(super) struct LateRequests {
    /// A lost InitProducerId may arrive until then.
    init_until: Option<Instant>,
    /// An add has been lost under the present epoch.
    has_add: bool,
}

impl LateRequests {
    pub fn note_lost(&mut self, request: Request, epoch: &Epoch, now: Instant) {
        match request {
            Request::InitProducerId if epoch.dialect == Dialect::V1 || epoch.producer.is_none() => {
                self.init_until = Some(now + LONGEST_DELAY);
            }
            Request::AddPartitions | Request::AddOffsets => self.has_add = true,
            _ => {}
        }
    }

    /// The coordinator has accepted `request`, which was sent at `sent_at`.
    pub fn note_success(&mut self, request: Request, sent_at: Instant) {
        // Only a request that names the epoch shows that the producer was not fenced by then.
        if !matches!(request, Request::FindCoordinator | Request::Features) {
            self.init_until.take_if(|until| *until <= sent_at);
        }
        self.has_add &= request != Request::InitProducerId;
    }

    /// Whether one of them may be why the coordinator has answered `request` as if the producer had a successor.
    pub fn may_have_fenced(&self, request: Request) -> bool {
        self.init_until.is_some() || self.has_add && request == Request::InitProducerId
    }
}
