//! Certificates, sound and flawed, made afresh for each test.

use std::process::Command;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair, date_time_ymd};
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Every name that tests reach a broker by.
pub const NAMES: &[&str] = &["127.0.0.1", "kafka", "kafka.test", "kafka-1.test", "kafka-2.test", "kafka-3.test"];

/// A CA.
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    /// Its certificate.
    pub der: CertificateDer<'static>,
    /// The same in PEM.
    pub pem: String,
    /// What its certificates have to be shown with.
    intermediates: String,
    new_key: fn() -> KeyPair,
}

/// A certificate with its intermediates, and its key, in PEM.
pub struct Identity {
    /// The certificate comes first.
    pub chain: String,
    /// In PKCS #8.
    pub key: String,
}

impl Identity {
    /// The certificates one after another, and the key, in DER.
    pub fn to_der(&self) -> (Vec<u8>, Vec<u8>) {
        let chain = CertificateDer::pem_slice_iter(self.chain.as_bytes()).flatten().flat_map(|it| it.to_vec());
        (chain.collect(), PrivateKeyDer::from_pem_slice(self.key.as_bytes()).expect("a key").secret_der().into())
    }
}

/// What can be wrong with a broker's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// Another CA has signed it.
    WrongCa,
    /// It is for another host.
    WrongName,
    /// It expired at the start of 2021.
    Expired,
    /// The holder of an ordinary certificate from the right CA has signed it.
    SignedByLeaf,
}

impl Flaw {
    /// Each of them.
    pub const ALL: [Self; 4] = [Self::WrongCa, Self::WrongName, Self::Expired, Self::SignedByLeaf];
}

impl Authority {
    /// A root whose keys, and whose subjects' keys, are ECDSA P-256.
    pub fn new(name: &str) -> Self {
        Self::with_keys(name, || KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a new key"))
    }

    /// A root with RSA keys of 2,048 bits. It runs `openssl`, because ring signs with such keys but cannot make them.
    pub fn rsa(name: &str) -> Self {
        Self::with_keys(name, || {
            let made = Command::new("openssl")
                .args(["genpkey", "-algorithm", "RSA", "-pkeyopt", "rsa_keygen_bits:2048"])
                .output();
            KeyPair::from_pem(&String::from_utf8_lossy(&made.expect("openssl runs").stdout)).expect("a new key")
        })
    }

    /// A root with keys of another kind.
    pub fn with_keys(name: &str, new_key: fn() -> KeyPair) -> Self {
        let (mut params, key) = (params(name, &[]), new_key());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = params.self_signed(&key).expect("a root certificate");
        let (der, pem) = (certificate.der().clone(), certificate.pem());
        Self { issuer: Issuer::new(params, key), der, pem, intermediates: String::new(), new_key }
    }

    /// A CA below this one.
    pub fn intermediate(&self) -> Self {
        self.intermediate_until(2100)
    }

    /// A CA below this one, which expires at the start of `year`.
    pub fn intermediate_until(&self, year: i32) -> Self {
        self.delegate(IsCa::Ca(BasicConstraints::Unconstrained), year)
    }

    /// A trust store with this CA alone.
    pub fn roots(&self) -> RootCertStore {
        let mut roots = RootCertStore::empty();
        roots.add(self.der.clone()).expect("a sound root");
        roots
    }

    /// A certificate for a broker or a client, valid from 2020 to 2100.
    pub fn issue(&self) -> Identity {
        self.issue_for(NAMES)
    }

    /// The same for other names or addresses.
    pub fn issue_for(&self, names: &[&str]) -> Identity {
        self.sign(&params("subject", names))
    }

    /// A certificate that is sound but for `flaw`.
    pub fn issue_with(&self, flaw: Flaw) -> Identity {
        match flaw {
            Flaw::WrongCa => Self::new("another root").issue(),
            Flaw::WrongName => self.sign(&params("kafka", &["another.test"])),
            Flaw::Expired => {
                let mut params = params("subject", NAMES);
                params.not_after = date_time_ymd(2021, 1, 1);
                self.sign(&params)
            }
            Flaw::SignedByLeaf => self.delegate(IsCa::ExplicitNoCa, 2100).issue(),
        }
    }

    fn delegate(&self, is_ca: IsCa, until_year: i32) -> Self {
        let (mut params, key) = (params("delegate", &["delegate.test"]), (self.new_key)());
        (params.is_ca, params.not_after) = (is_ca, date_time_ymd(until_year, 1, 1));
        let certificate = params.signed_by(&key, &self.issuer).expect("a certificate");
        let (der, pem) = (certificate.der().clone(), certificate.pem());
        let intermediates = pem.clone() + &self.intermediates;
        Self { issuer: Issuer::new(params, key), der, pem, intermediates, new_key: self.new_key }
    }

    fn sign(&self, params: &CertificateParams) -> Identity {
        let key = (self.new_key)();
        let certificate = params.signed_by(&key, &self.issuer).expect("a certificate");
        Identity { chain: certificate.pem() + &self.intermediates, key: key.serialize_pem() }
    }
}

fn params(common_name: &str, names: &[&str]) -> CertificateParams {
    let mut params =
        CertificateParams::new(Vec::from_iter(names.iter().map(|&name| name.into()))).expect("sound names");
    params.distinguished_name.push(DnType::CommonName, common_name);
    (params.not_before, params.not_after) = (date_time_ymd(2020, 1, 1), date_time_ymd(2100, 1, 1));
    params
}
