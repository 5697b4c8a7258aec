//! Handing a profile from a caller to the runner.

use core::mem;
use core::sync::atomic::{AtomicBool, Ordering};

use crate::common::gated::Gated;
use crate::common::linked::HAS_PROVISIONING;
use crate::common::storage::{Buffer, MAX_TOPIC_LEN, Names};
use crate::kafka::profile::{Profile, ProfileLimits, StoredProfile};
use crate::kafka::sasl::Mechanism;
use crate::kafka::wire::produce;
use crate::{Capacity, Error, Size};

/// Where a profile waits for the runner. It lives under the lock.
pub(crate) struct NextProfile {
    stored: StoredProfile,
    /// What a request needs beside its client id and its topic's name.
    framing_len: usize,
    /// The bytes of the newest profile's client id. It is zero until there is one.
    client_id_len: usize,
    /// The bytes of a socket's send buffer.
    buffer_len: usize,
    pub limits: ProfileLimits,
}

impl NextProfile {
    pub fn new(text: Buffer, capacity: &Capacity, transactional_id: Option<&str>) -> Self {
        let limits = ProfileLimits { text: capacity.profile, name: capacity.name };
        let framing_len = produce::framing_len("", transactional_id);
        Self { stored: StoredProfile::blank(text), framing_len, client_id_len: 0, buffer_len: capacity.buffer, limits }
    }

    /// Keeps `profile`, if its client id leaves room in a request for each of the `topics`.
    pub fn put<'a>(&mut self, profile: &mut Profile<'a>, client_id: &'a str, topics: &Names) -> Result<(), Error> {
        let framing_len = self.framing_len + client_id.len();
        // A host may have very many topics, and has room for any.
        if framing_len + MAX_TOPIC_LEN > self.buffer_len {
            let lens = (0..u16::MAX).map(|topic| topics.get(topic).len()).take_while(|&len| len > 0);
            self.check_room(framing_len + lens.max().unwrap_or(0))?;
        }
        self.stored.store(profile, client_id);
        self.client_id_len = client_id.len();
        Ok(())
    }

    /// Fails unless a request has room for the topic `name` beside the newest client id.
    pub fn check_topic(&self, name: &str) -> Result<(), Error> {
        self.check_room(self.framing_len + self.client_id_len + name.len())
    }

    fn check_room(&self, needed: usize) -> Result<(), Error> {
        if needed > self.buffer_len { Err(Error::TooSmall { size: Size::Buffer, needed }) } else { Ok(()) }
    }

    /// Exchanges the profile for the runner's `active` one, and erases that. Drop what this gives outside the lock.
    pub fn exchange(&mut self, active: &mut StoredProfile) -> Option<Mechanism> {
        mem::swap(&mut self.stored, active);
        self.stored.erase()
    }
}

/// Whether a profile waits for the runner. It is set under the lock, and read without it.
#[derive(Default)]
pub(crate) struct ProfileSignal(Gated<AtomicBool, { HAS_PROVISIONING as usize }>);

impl ProfileSignal {
    pub fn set(&self, is_waiting: bool) {
        self.0.get().into_iter().for_each(|flag| flag.store(is_waiting, Ordering::Relaxed));
    }

    /// The lock orders this after the call of `provision`, for a runner that has taken a record which was sent since.
    #[inline(always)]
    pub fn is_set(&self) -> bool {
        self.0.get().is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}
