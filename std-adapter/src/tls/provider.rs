//! ring's cryptography, and from RustCrypto what ring lacks: the curve P-521, and ECDSA with SHA-512.

use std::sync::{Arc, LazyLock};

use p521::ecdh::EphemeralSecret;
use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::elliptic_curve::Generate;
use p521::elliptic_curve::sec1::ToSec1Point;
use pkcs8::{EncodePrivateKey, EncodePublicKey};
use rustls::crypto::{ActiveKeyExchange, CryptoProvider, SharedSecret, SupportedKxGroup, WebPkiSupportedAlgorithms};
use rustls::pki_types::alg_id::{ECDSA_P256, ECDSA_P384, ECDSA_P521, ECDSA_SHA256, ECDSA_SHA384, ECDSA_SHA512};
use rustls::pki_types::{
    AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer,
};
use rustls::sign::{Signer, SigningKey};
use rustls::{Error, NamedGroup, PeerMisbehaved, SignatureAlgorithm, SignatureScheme};
use sha2::{Digest, Sha256, Sha384, Sha512};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

pub(super) static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds in seconds with only a C compiler")]
    let mut provider = rustls::crypto::ring::default_provider();
    // In TLS 1.2, a broker shows a key on P-521 only to a client that also offers to exchange keys on it.
    provider.kx_groups.push(&P521Group);
    provider.signature_verification_algorithms = extend(provider.signature_verification_algorithms);
    Arc::new(provider)
});

macro_rules! ecdsa {
    ($curve:ident, $key_id:ident, $hash:ident, $signature_id:ident) => {
        &Ecdsa {
            key_id: $key_id,
            signature_id: $signature_id,
            verify: |key, message, signature| {
                let key = $curve::ecdsa::VerifyingKey::from_sec1_bytes(key)?;
                key.verify_prehash(&$hash::digest(message), &$curve::ecdsa::Signature::from_der(signature)?)
            },
        }
    };
}

const P521_SHA256: Algorithm = ecdsa!(p521, ECDSA_P521, Sha256, ECDSA_SHA256);
const P521_SHA384: Algorithm = ecdsa!(p521, ECDSA_P521, Sha384, ECDSA_SHA384);

/// TLS 1.3 allows only the first of these in a handshake.
const WITH_SHA512: &[Algorithm] = &[
    ecdsa!(p521, ECDSA_P521, Sha512, ECDSA_SHA512),
    ecdsa!(p384, ECDSA_P384, Sha512, ECDSA_SHA512),
    ecdsa!(p256, ECDSA_P256, Sha512, ECDSA_SHA512),
];

/// rustls wants these lists for ever, and they are made once.
fn extend(ring: WebPkiSupportedAlgorithms) -> WebPkiSupportedAlgorithms {
    let mapping = ring.mapping.iter().map(|&(scheme, algorithms)| match scheme {
        SignatureScheme::ECDSA_NISTP256_SHA256 => (scheme, &*[algorithms, &[P521_SHA256]].concat().leak()),
        SignatureScheme::ECDSA_NISTP384_SHA384 => (scheme, &*[algorithms, &[P521_SHA384]].concat().leak()),
        _ => (scheme, algorithms),
    });
    WebPkiSupportedAlgorithms {
        all: [ring.all, &[P521_SHA256, P521_SHA384], WITH_SHA512].concat().leak(),
        mapping: Vec::from_iter(mapping.chain([(SignatureScheme::ECDSA_NISTP521_SHA512, WITH_SHA512)])).leak(),
    }
}

/// A client's key, or `None` if it is damaged or of a kind that nothing here signs with.
pub(super) fn signing_key(key: &PrivateKeyDer<'_>, provider: &CryptoProvider) -> Option<Arc<dyn SigningKey>> {
    let (load, der) =
        (|key: PrivateKeyDer<'_>| provider.key_provider.load_private_key(key.clone_key()).ok(), key.secret_der());
    // ring needs an ECDSA key's public half, which keytool leaves out. Encoding the key again adds it.
    let completed = || {
        let p256 = p256::SecretKey::from_der(der).ok().map(|key| key.to_pkcs8_der());
        let pkcs8 = p256.or_else(|| p384::SecretKey::from_der(der).ok().map(|key| key.to_pkcs8_der()))?.ok()?;
        load(PrivateKeyDer::Pkcs8(pkcs8.as_bytes().into()))
    };
    let p521 = || Some(Arc::new(P521Key(p521::SecretKey::from_der(der).ok()?.into())) as Arc<dyn SigningKey>);
    load(key.clone_key()).or_else(completed).or_else(p521)
}

type Verify = fn(&[u8], &[u8], &[u8]) -> Result<(), p521::ecdsa::Error>;

#[derive(Debug)]
struct Ecdsa {
    key_id: AlgorithmIdentifier,
    signature_id: AlgorithmIdentifier,
    verify: Verify,
}

impl SignatureVerificationAlgorithm for Ecdsa {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        (self.verify)(key, message, signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.key_id
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.signature_id
    }
}

#[derive(Clone, Debug)]
struct P521Key(p521::ecdsa::SigningKey);

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&self.scheme()).then(|| Box::new(self.clone()) as Box<dyn Signer>)
    }

    fn public_key(&self) -> Option<SubjectPublicKeyInfoDer<'_>> {
        Some(p521::PublicKey::from(self.0.verifying_key()).to_public_key_der().ok()?.into_vec().into())
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, Error> {
        let signature: Result<p521::ecdsa::Signature, _> = self.0.try_sign(message);
        Ok(signature.map_err(|_| Error::General("signing failed".into()))?.to_der().as_bytes().into())
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ECDSA_NISTP521_SHA512
    }
}

#[derive(Debug)]
struct P521Group;

impl SupportedKxGroup for P521Group {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, Error> {
        let secret = EphemeralSecret::try_generate().map_err(|_| Error::FailedToGetRandomBytes)?;
        Ok(Box::new(P521Exchange { public: secret.public_key().to_sec1_point(false), secret }))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}

struct P521Exchange {
    secret: EphemeralSecret,
    public: p521::Sec1Point,
}

impl ActiveKeyExchange for P521Exchange {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, Error> {
        // TLS allows only the uncompressed form, which is the form of ours.
        let key = p521::PublicKey::from_sec1_bytes(peer).ok().filter(|_| peer.len() == self.public.len());
        let shared = self.secret.diffie_hellman(&key.ok_or(PeerMisbehaved::InvalidKeyShare)?);
        Ok(shared.raw_secret_bytes()[..].into())
    }

    fn pub_key(&self) -> &[u8] {
        self.public.as_bytes()
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::secp521r1
    }
}
