//! A broker's certificate in the form that rustls reads.
//!
//! Java and OpenSSL take three forms that the web has dropped: version 1, a host in the common name alone, and a CA's
//! flag on the broker's own certificate. Such a certificate is encoded again without that trait, and says the same
//! otherwise. rustls then checks its chain, dates, usage, name and name constraints as it checks any other's. The
//! issuer's signature is checked against the bytes that the broker sent.

use rustls::pki_types::{AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm};
use x509_cert::Version;
use x509_cert::certificate::{CertificateInner, Raw, TbsCertificateInner};
use x509_cert::der::asn1::{BmpString, Ia5String, OctetString};
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{self, Any, Decode, Encode, Tag, TagNumber, Tagged};
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, KeyUsage, SubjectAltName};

/// This profile takes the long serial numbers that some private CAs issue.
pub(super) type Certificate = CertificateInner<Raw>;
type Body = TbsCertificateInner<Raw>;
type Algorithm<'a> = &'a dyn SignatureVerificationAlgorithm;

const VERSION: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(0) };
const EXTENSIONS: Tag = Tag::ContextSpecific { constructed: true, number: TagNumber(3) };

pub(super) struct Restated<'a> {
    der: CertificateDer<'a>,
    /// `None` if the certificate is as it came.
    bodies: Option<Bodies>,
}

/// The part of the certificate that a signature covers.
#[derive(Debug)]
struct Bodies {
    signed: Vec<u8>,
    restated: Vec<u8>,
}

impl<'a> Restated<'a> {
    /// A certificate that cannot be parsed is left for rustls to judge.
    pub fn new(der: &'a [u8], reads_common_name: bool) -> Self {
        restate(der, reads_common_name).ok().flatten().unwrap_or(Self { der: der.into(), bodies: None })
    }

    pub fn der(&self) -> &CertificateDer<'a> {
        &self.der
    }

    /// Lends `check` the algorithms with which to verify this certificate's chain.
    pub fn with_algorithms<T>(&self, all: &[Algorithm<'_>], check: impl FnOnce(&[Algorithm<'_>]) -> T) -> T {
        let Some(bodies) = &self.bodies else { return check(all) };
        let as_signed = Vec::from_iter(all.iter().map(|&algorithm| AsSigned { algorithm, bodies }));
        check(&Vec::from_iter(as_signed.iter().map(|algorithm| algorithm as Algorithm<'_>)))
    }
}

fn restate(der: &[u8], reads_common_name: bool) -> der::Result<Option<Restated<'static>>> {
    let certificate = Certificate::from_der(der)?;
    let body = certificate.tbs_certificate();
    let stated = body.extensions().cloned().unwrap_or_default();
    let mut extensions = stated.clone();
    if is_ca_that_may_serve(body)? {
        extensions.retain(|extension| extension.extn_id != BasicConstraints::OID);
    }
    if reads_common_name && let Some(names) = names_with_common_name(body)? {
        extensions.retain(|extension| extension.extn_id != SubjectAltName::OID);
        let extn_value = OctetString::new(names.to_der()?)?;
        extensions.push(Extension { extn_id: SubjectAltName::OID, critical: false, extn_value });
    }
    let is_version_1 = body.version() == Version::V1 && stated.is_empty();
    let has_changed = body.version() == Version::V3 && extensions != stated;
    if !is_version_1 && !has_changed {
        return Ok(None);
    }

    // The other fields keep their bytes, since rustls compares names byte for byte.
    let mut parts = Vec::<Any>::from_der(der)?;
    let signed = parts[0].to_der()?;
    let mut fields = Vec::<Any>::from_der(&signed)?;
    fields.retain(|field| ![VERSION, EXTENSIONS].contains(&field.tag()));
    fields.insert(0, Any::new(VERSION, Version::V3.to_der()?)?);
    if !extensions.is_empty() {
        fields.push(Any::new(EXTENSIONS, extensions.to_der()?)?);
    }
    let restated = fields.to_der()?;
    parts[0] = Any::from_der(&restated)?;
    Ok(Some(Restated { der: parts.to_der()?.into(), bodies: Some(Bodies { signed, restated }) }))
}

/// `openssl req -x509` marks every certificate as a CA's. One whose key is only for signing certificates cannot serve.
fn is_ca_that_may_serve(body: &Body) -> der::Result<bool> {
    Ok(body.get_extension::<BasicConstraints>()?.is_some_and(|(_, constraints)| constraints.ca)
        && body.get_extension::<KeyUsage>()?.is_none_or(|(_, usage)| usage.digital_signature()))
}

/// The alternative names and the last common name. As RFC 2818 says, that counts only if no alternative is a DNS name.
fn names_with_common_name(body: &Body) -> der::Result<Option<SubjectAltName>> {
    let mut names = body.get_extension::<SubjectAltName>()?.map(|(_, names)| names.0).unwrap_or_default();
    if names.iter().any(|name| matches!(name, GeneralName::DnsName(_))) {
        return Ok(None);
    }
    let common_name = body.subject().iter().filter(|attribute| attribute.oid == COMMON_NAME).last();
    let Some(Ok(host)) = common_name.map(|name| ascii(&name.value)) else { return Ok(None) };
    names.push(GeneralName::DnsName(host));
    Ok(Some(SubjectAltName(names)))
}

/// A name is read as its type says. The bytes of a UTF-16 name can spell a host that the CA never saw.
fn ascii(name: &Any) -> der::Result<Ia5String> {
    match name.tag() {
        Tag::BmpString => Ia5String::new(&name.decode_as::<BmpString>()?.to_string()),
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::TeletexString => Ia5String::new(name.value()),
        tag => Err(tag.value_error().into()),
    }
}

/// Verifies a signature on the restated body against the body that was signed.
///
/// A peer gains nothing by sending the restated body as an intermediate too. rustls refuses it as the leaf if it is a
/// CA's, and as an issuer if it is not.
#[derive(Debug)]
struct AsSigned<'a> {
    algorithm: Algorithm<'a>,
    bodies: &'a Bodies,
}

impl SignatureVerificationAlgorithm for AsSigned<'_> {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let message = if message == self.bodies.restated { &self.bodies.signed } else { message };
        self.algorithm.verify_signature(key, message, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}
