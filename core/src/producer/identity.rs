//! Getting a producer id.

use crate::cluster::Cluster;
use crate::wire::batch::Identity;
use crate::wire::{self, Writer, producer_id};
use crate::{Cause, Instant};

#[derive(Default)]
pub(super) struct ProducerId {
    /// What a partition starts out with. Each then bumps an epoch of its own, as brokers keep state by partition.
    pub current: Option<Identity>,
    /// It is to be asked for in this turn.
    due: bool,
    attempts: u16,
    ask_at: Instant,
}

impl ProducerId {
    /// Says whether there are records in this turn, which will need an id.
    pub fn plan(&mut self, cluster: &mut Cluster, needed: bool) {
        self.due = needed
            && self.current.is_none()
            && cluster.config.is_idempotent()
            && !cluster.awaits(producer_id::API)
            && cluster.timer.reached(self.ask_at);
        if self.due {
            cluster.need_errand();
        }
    }

    pub fn write(&mut self, cluster: &mut Cluster, link: usize, out: &mut Writer<'_>) -> bool {
        if !self.due || !cluster.runs_errands(link) {
            return false;
        }
        self.due = false;
        self.ask_at = cluster.now() + cluster.config.retry_backoff.after(&mut self.attempts, &mut cluster.random);
        let start = cluster.begin_request(link, producer_id::API, out);
        producer_id::write(out);
        wire::end_request(out, start, 0);
        true
    }

    pub fn take_reply(&mut self, cluster: &mut Cluster, reply: producer_id::Reply) -> Result<(), Cause> {
        match reply {
            Ok(Identity { id: ..0, .. } | Identity { epoch: ..0, .. }) => return Err(Cause::Malformed),
            Ok(identity) => {
                (self.current, self.attempts) = (Some(identity), 0);
                cluster.random.stir(identity.id as u32);
            }
            Err(code) => {
                cluster.report(Cause::Broker(code));
                if code == crate::ErrorCode::CLUSTER_AUTHORIZATION_FAILED {
                    cluster.refusal = Some(Cause::Broker(code));
                }
            }
        }
        Ok(())
    }

    /// A partition can no longer use `id`, so a new one is needed unless it has come already.
    pub fn retire(&mut self, id: i64) {
        self.current.take_if(|current| current.id == id);
    }
}
