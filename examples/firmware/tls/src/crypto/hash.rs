//! SHA-256 and its HMAC.

use alloc::boxed::Box;

use ::hmac::{Hmac, Mac};
use rustls::crypto::{hash, hmac};
use sha2::{Digest, Sha256};

pub struct Sha256Hash;

impl hash::Hash for Sha256Hash {
    fn start(&self) -> Box<dyn hash::Context> {
        Box::new(Running(Sha256::new()))
    }

    fn hash(&self, data: &[u8]) -> hash::Output {
        hash::Output::new(&Sha256::digest(data))
    }

    fn output_len(&self) -> usize {
        Sha256::output_size()
    }

    fn algorithm(&self) -> hash::HashAlgorithm {
        hash::HashAlgorithm::SHA256
    }
}

#[derive(Clone)]
struct Running(Sha256);

impl hash::Context for Running {
    fn fork_finish(&self) -> hash::Output {
        hash::Output::new(&self.0.clone().finalize())
    }

    fn fork(&self) -> Box<dyn hash::Context> {
        Box::new(self.clone())
    }

    fn finish(self: Box<Self>) -> hash::Output {
        self.fork_finish()
    }

    fn update(&mut self, data: &[u8]) {
        self.0.update(data);
    }
}

impl hmac::Hmac for Sha256Hash {
    fn with_key(&self, key: &[u8]) -> Box<dyn hmac::Key> {
        let keyed = Hmac::new_from_slice(key).expect("HMAC takes a key of any length");
        Box::new(Keyed(keyed))
    }

    fn hash_output_len(&self) -> usize {
        Sha256::output_size()
    }
}

struct Keyed(Hmac<Sha256>);

impl hmac::Key for Keyed {
    fn sign_concat(&self, first: &[u8], middle: &[&[u8]], last: &[u8]) -> hmac::Tag {
        let mut mac = self.0.clone();
        for part in [first].iter().chain(middle).chain([&last]) {
            mac.update(part);
        }
        hmac::Tag::new(&mac.finalize().into_bytes())
    }

    fn tag_len(&self) -> usize {
        Sha256::output_size()
    }
}
