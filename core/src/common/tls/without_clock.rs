//! Checking certificates on a device that does not know the date.

use alloc::sync::Arc;
use alloc::vec::Vec;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

/// A verifier for a device with no wall clock. The time that rustls is given, such as the firmware's build date, counts
/// as the earliest that it can be: a certificate that had expired by then is refused, and a newer one is accepted.
///
/// Chain and name are checked as ever, but a certificate that has expired since that time is not noticed. So rustls
/// takes this only through `dangerous().with_custom_certificate_verifier`.
#[derive(Debug)]
pub struct WithoutClock(pub Arc<WebPkiServerVerifier>);

impl ServerCertVerifier for WithoutClock {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        mut earliest: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        // Each certificate can move the time on once at most.
        loop {
            match self.0.verify_server_cert(leaf, intermediates, name, ocsp, earliest) {
                Err(Error::InvalidCertificate(CertificateError::NotValidYetContext { not_before, .. }))
                    if not_before > earliest =>
                {
                    earliest = not_before;
                }
                verdict => return verdict,
            }
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
