//! The salted password: thousands of HMACs, done a few at a time and then kept for later connections.

use base64ct::{Base64, Encoding};

use super::Scram;
use super::challenge::{Challenge, MAX_REPLY_LEN};
use super::hash::Digest;
use crate::Cause;

/// Rounds before other tasks get a turn: a few milliseconds on a microcontroller, and far less on a server.
const SLICE: u32 = if cfg!(target_pointer_width = "64") { 256 } else { 16 };

#[derive(Default)]
pub(crate) struct SaltedPassword {
    pub(super) salting: Option<u64>,
    rounds_left: u32,
    last: Digest,
    sum: Digest,
}

impl SaltedPassword {
    pub(super) fn begin(scram: &Scram, password: &[u8], challenge: &Challenge<'_>) -> Result<Self, Cause> {
        let mut salt = [0; MAX_REPLY_LEN / 4 * 3];
        let salt = Base64::decode(challenge.salt, &mut salt).map_err(|_| Cause::Malformed)?;
        let first = scram.hash.hmac(password, &|sink| [salt, &[0, 0, 0, 1]].into_iter().for_each(sink));
        let salting = Some(challenge.salting(scram.hash));
        Ok(Self { salting, rounds_left: challenge.iterations - 1, last: first.clone(), sum: first })
    }

    /// Does one slice, and gives the salted password once there is no more to do.
    pub(super) fn work(&mut self, scram: &Scram, password: &[u8]) -> Option<&[u8]> {
        let rounds = self.rounds_left.min(SLICE);
        scram.hash.iterate(password, rounds, &mut self.last, &mut self.sum);
        self.rounds_left -= rounds;
        (self.rounds_left == 0).then_some(&self.sum)
    }
}
