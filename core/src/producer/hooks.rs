//! What the runner does only if a setting asks for it. Nothing else names this code, so a firmware that leaves those
//! settings alone links none of it.

use super::Engine;
use crate::accumulator::{Batch, LaneId};
use crate::cluster::Refusal;
use crate::partitioner::Route;
use crate::{Cause, Config, WhenFull};

type Discard = fn(&mut Engine, u16, Option<Refusal>) -> Option<Cause>;

#[derive(Clone, Copy, Default)]
pub(crate) struct Hooks {
    pub(super) expire: Option<fn(&mut Engine, LaneId)>,
    pub(super) make_room: Option<fn(&mut Engine)>,
    pub(super) discard: Option<Discard>,
    pub(super) may_grow: Option<fn(&mut Engine, u16, bool) -> bool>,
    pub(super) route_again: Option<fn(&Batch, &Config) -> Route>,
    pub(super) call_back: Option<fn(&Engine, &Batch)>,
}

impl Hooks {
    #[inline]
    pub fn with_expiry(self) -> Self {
        Self { expire: Some(Engine::expire), ..self }
    }

    #[inline]
    pub fn when_full(self, policy: WhenFull) -> Self {
        Self { make_room: (policy == WhenFull::DropOldest).then_some(Engine::drop_oldest), ..self }
    }

    #[inline]
    pub fn discard_refused(self, discard: bool) -> Self {
        Self { discard: discard.then_some(Engine::discard), ..self }
    }

    #[inline]
    pub fn for_topics(self, topics: usize) -> Self {
        Self { may_grow: (topics > 1 && self.make_room.is_none()).then_some(Engine::may_grow_among_others), ..self }
    }

    #[inline]
    pub fn with_partitioner(self) -> Self {
        Self { route_again: Some(super::rerouting::ask_partitioner), ..self }
    }

    #[inline]
    pub fn with_callback(self) -> Self {
        Self { call_back: Some(Engine::call_back), ..self }
    }
}
