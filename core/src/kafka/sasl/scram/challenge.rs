//! The broker's first message.

use core::ops::RangeInclusive;

use super::hash::Hash;
use crate::{Cause, SaslFailure};

/// Kafka's challenge is about 100 bytes long, and one with a long nonce and salt about 350.
pub(super) const MAX_REPLY_LEN: usize = 448;

/// With fewer, a false broker could guess the password cheaply from our proof. With more, it could keep a device busy
/// for minutes. Kafka itself allows 4,096 to 16,384.
const ITERATIONS: RangeInclusive<u32> = 4096..=65_536;

pub(super) struct Challenge<'a> {
    pub nonce: &'a [u8],
    /// In base64.
    pub salt: &'a [u8],
    pub iterations: u32,
}

impl<'a> Challenge<'a> {
    pub fn parse(message: &'a [u8]) -> Result<Self, Cause> {
        let mut fields = fields(message);
        let mut field = |name: u8| match fields.next() {
            Some([found, b'=', value @ ..]) if *found == name && !value.is_empty() => Ok(value),
            Some([b'e', b'=', ..]) => Err(Cause::Sasl(SaslFailure::WrongCredentials)),
            _ => Err(Cause::Malformed),
        };
        let (nonce, salt, count) = (field(b'r')?, field(b's')?, field(b'i')?);
        let add_digit = |sum: u32, &digit| Some(sum.saturating_mul(10).saturating_add(char::from(digit).to_digit(10)?));
        match count.iter().try_fold(0, add_digit) {
            Some(iterations) if ITERATIONS.contains(&iterations) => Ok(Self { nonce, salt, iterations }),
            Some(_) => Err(Cause::Sasl(SaslFailure::Iterations)),
            None => Err(Cause::Malformed),
        }
    }

    /// A short name for the salt and the count. A clash would only make a login fail.
    pub fn salting(&self, hash: &dyn Hash) -> u64 {
        let digest = hash.digest(&|sink| [&self.iterations.to_be_bytes(), self.salt].into_iter().for_each(sink));
        digest.first_chunk().copied().map_or(0, u64::from_be_bytes)
    }
}

pub(super) fn fields(message: &[u8]) -> impl Iterator<Item = &[u8]> {
    message.split(|&byte| byte == b',')
}
