//! Ephemeral Diffie-Hellman on P-256.

use alloc::boxed::Box;

use p256::elliptic_curve::{sec1::ToEncodedPoint, zeroize::Zeroizing};
use p256::{EncodedPoint, FieldBytes, PublicKey, SecretKey, ecdh::diffie_hellman};
use rustls::crypto::{ActiveKeyExchange, SecureRandom, SharedSecret, SupportedKxGroup};
use rustls::{Error, NamedGroup, PeerMisbehaved};

#[derive(Debug)]
pub struct P256;

impl SupportedKxGroup for P256 {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let mut random = Zeroizing::new(FieldBytes::default());
        super::Random.fill(&mut random)?;
        // One draw in four billion is out of range. The next attempt to connect draws again.
        let secret = SecretKey::from_bytes(&random).map_err(|_| Error::FailedToGetRandomBytes)?;
        let public = secret.public_key().to_encoded_point(false);
        Ok(Box::new(Exchange { secret, public }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp256r1
    }
}

struct Exchange {
    secret: SecretKey,
    public: EncodedPoint,
}

impl ActiveKeyExchange for Exchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        let peer = PublicKey::from_sec1_bytes(peer).map_err(|_| PeerMisbehaved::InvalidKeyShare)?;
        let shared = diffie_hellman(self.secret.to_nonzero_scalar(), peer.as_affine());
        Ok(shared.raw_secret_bytes()[..].into())
    }

    fn pub_key(&self) -> &[u8] {
        self.public.as_bytes()
    }

    fn group(&self) -> NamedGroup {
        P256.name()
    }
}
