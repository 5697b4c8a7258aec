//! RustCrypto's hashes, with their types erased.

use core::marker::PhantomData;

use hmac::{EagerHash, Hmac, KeyInit, Mac};

use crate::kafka::sasl::Message;

pub(super) const MAX_LEN: usize = 64;

pub(super) type Digest = heapless::Vec<u8, MAX_LEN>;

pub(super) trait Hash: Sync {
    fn digest(&self, message: Message<'_>) -> Digest;

    fn hmac(&self, key: &[u8], message: Message<'_>) -> Digest;

    /// Takes PBKDF2 `rounds` further. Each replaces `last` with its HMAC, and adds that to `sum`.
    fn iterate(&self, key: &[u8], rounds: u32, last: &mut [u8], sum: &mut [u8]);
}

impl<H: EagerHash> Hash for PhantomData<fn() -> H> {
    fn digest(&self, message: Message<'_>) -> Digest {
        let mut hash = H::new();
        message(&mut |bytes| sha2::Digest::update(&mut hash, bytes));
        Digest::from_slice(&hash.finalize()).unwrap_or_default()
    }

    fn hmac(&self, key: &[u8], message: Message<'_>) -> Digest {
        let mut mac = keyed::<H>(key);
        message(&mut |bytes| mac.update(bytes));
        Digest::from_slice(&mac.finalize().into_bytes()).unwrap_or_default()
    }

    fn iterate(&self, key: &[u8], rounds: u32, last: &mut [u8], sum: &mut [u8]) {
        let mac = keyed::<H>(key);
        for _ in 0..rounds {
            let next = mac.clone().chain_update(&*last).finalize().into_bytes();
            last.iter_mut().zip(next).for_each(|(kept, byte)| *kept = byte);
            xor(sum, last);
        }
    }
}

fn keyed<H: EagerHash>(key: &[u8]) -> Hmac<H> {
    // HMAC takes a key of any length.
    Hmac::new_from_slice(key).unwrap_or_else(|_| unreachable!())
}

pub(super) fn xor(target: &mut [u8], other: &[u8]) {
    target.iter_mut().zip(other).for_each(|(byte, other)| *byte ^= other);
}
