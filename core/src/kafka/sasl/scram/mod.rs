//! SCRAM (RFC 5802 and 7677), as Kafka speaks it: no channel binding, and names and passwords as plain UTF-8.

mod challenge;
mod credentials;
mod hash;
mod salted;
#[cfg(test)]
mod tests;

use core::marker::PhantomData;

use base64ct::{Base64, Encoding};
use challenge::{Challenge, MAX_REPLY_LEN};
pub(crate) use credentials::Scram;
use hash::Digest;
pub(crate) use salted::SaltedPassword;
use sha2::{Sha256, Sha512};

use super::{Account, Mechanism, Sasl, Sink};
use crate::SaslFailure;
use crate::{Cause, Text};

const NONCE_LEN: usize = 24;

impl Sasl {
    /// SCRAM-SHA-256: each side proves that it knows the password, and neither sends it.
    ///
    /// `random` fills its argument from a cryptographically secure source, such as a hardware generator, and gives
    /// whether it could. On a host, `batchling_std::sasl` supplies it.
    pub fn scram_sha_256(user: impl Into<Text>, password: impl Into<Text>, random: fn(&mut [u8]) -> bool) -> Self {
        Self::new(Mechanism::scram_sha_256(random), user, password)
    }

    /// SCRAM-SHA-512: as [`scram_sha_256`](Self::scram_sha_256). A 32-bit device takes about four times as long.
    pub fn scram_sha_512(user: impl Into<Text>, password: impl Into<Text>, random: fn(&mut [u8]) -> bool) -> Self {
        Self::new(Mechanism::scram_sha_512(random), user, password)
    }
}

impl Mechanism {
    pub fn scram_sha_256(random: fn(&mut [u8]) -> bool) -> Self {
        Self::Scram(Scram { name: "SCRAM-SHA-256", hash: &PhantomData::<fn() -> Sha256>, random })
    }

    pub fn scram_sha_512(random: fn(&mut [u8]) -> bool) -> Self {
        Self::Scram(Scram { name: "SCRAM-SHA-512", hash: &PhantomData::<fn() -> Sha512>, random })
    }
}

/// One link's exchange: a first message, the broker's challenge, a final message, and the broker's signature.
#[derive(Default)]
pub(crate) struct Exchange {
    nonce: heapless::Vec<u8, NONCE_LEN>,
    /// The broker's last message.
    reply: heapless::Vec<u8, MAX_REPLY_LEN>,
    /// Tells the challenge's salt and iteration count from others.
    salting: u64,
    proof: Digest,
    /// What the broker has to answer.
    signature: Digest,
}

impl Exchange {
    pub fn new(scram: &Scram) -> Result<Self, Cause> {
        let mut random = [0; NONCE_LEN / 4 * 3];
        // A function that says yes but fills nothing is no source either.
        if !(scram.random)(&mut random) || random.iter().all(|&byte| byte == 0) {
            return Err(Cause::Sasl(SaslFailure::NoRandomness));
        }
        let mut exchange = Self::default();
        tell_base64(&random, &mut |text| _ = exchange.nonce.extend_from_slice(text));
        Ok(exchange)
    }

    pub fn tell_first(&self, account: Account<'_>, sink: Sink<'_>) {
        sink(b"n,,");
        self.tell_first_bare(account, sink);
    }

    /// Makes room for the broker's next message.
    pub fn listen(&mut self) {
        self.reply.clear();
    }

    pub fn hear(&mut self, byte: u8) -> Result<(), Cause> {
        self.reply.push(byte).map_err(|_| Cause::Malformed)
    }

    pub fn check_challenge(&mut self, scram: &Scram) -> Result<(), Cause> {
        let challenge = Challenge::parse(&self.reply)?;
        if challenge.nonce.strip_prefix(&*self.nonce).is_none_or(<[u8]>::is_empty) {
            return Err(Cause::Sasl(SaslFailure::Impostor));
        }
        self.salting = challenge.salting(scram.hash);
        Ok(())
    }

    /// Whether `salted` is, or is becoming, the one that the challenge calls for.
    pub fn needs(&self, salted: &SaltedPassword) -> bool {
        salted.salting == Some(self.salting)
    }

    /// Does one slice of the hashing that the challenge calls for, and gives whether the final message is ready.
    pub fn work(&mut self, scram: &Scram, account: Account<'_>, salted: &mut SaltedPassword) -> Result<bool, Cause> {
        if !self.needs(salted) {
            *salted = SaltedPassword::begin(scram, account.password, &Challenge::parse(&self.reply)?)?;
        }
        let Some(salted) = salted.work(scram, account.password) else { return Ok(false) };
        let sign = |key: &[u8]| {
            scram.hash.hmac(key, &|sink| {
                self.tell_first_bare(account, sink);
                [b",", &*self.reply, b","].into_iter().for_each(&mut *sink);
                self.tell_final_without_proof(sink);
            })
        };
        let client_key = scram.hash.hmac(salted, &|sink| sink(b"Client Key"));
        let mut proof = sign(&scram.hash.digest(&|sink| sink(&client_key)));
        hash::xor(&mut proof, &client_key);
        (self.signature, self.proof) = (sign(&scram.hash.hmac(salted, &|sink| sink(b"Server Key"))), proof);
        Ok(true)
    }

    pub fn tell_final(&self, sink: Sink<'_>) {
        self.tell_final_without_proof(sink);
        sink(b",p=");
        tell_base64(&self.proof, sink);
    }

    /// The comparison need not take constant time: a peer gets one guess for each nonce.
    pub fn check_signature(&self) -> Result<(), Cause> {
        let mut decoded = [0; hash::MAX_LEN];
        match challenge::fields(&self.reply).next() {
            Some([b'v', b'=', text @ ..]) if Base64::decode(text, &mut decoded) == Ok(&self.signature) => Ok(()),
            Some([b'e', b'=', ..]) => Err(Cause::Sasl(SaslFailure::WrongCredentials)),
            _ => Err(Cause::Sasl(SaslFailure::Impostor)),
        }
    }

    fn tell_first_bare(&self, account: Account<'_>, sink: Sink<'_>) {
        sink(b"n=");
        for byte in account.user {
            sink(match byte {
                b',' => b"=2C",
                b'=' => b"=3D",
                _ => core::slice::from_ref(byte),
            });
        }
        sink(b",r=");
        sink(&self.nonce);
    }

    fn tell_final_without_proof(&self, sink: Sink<'_>) {
        // "biws" is "n,," in base64. The challenge's first field is the nonce.
        sink(b"c=biws,");
        sink(challenge::fields(&self.reply).next().unwrap_or_default());
    }
}

fn tell_base64(bytes: &[u8], sink: Sink<'_>) {
    sink(Base64::encode(bytes, &mut [0; hash::MAX_LEN.div_ceil(3) * 4]).unwrap_or_default().as_bytes());
}
