//! The cause that each of rustls's errors stands for.

use rustls::{AlertDescription as Alert, CertificateError, Error, InvalidMessage};

use crate::{Cause, TlsFailure};

impl From<&Error> for Cause {
    fn from(error: &Error) -> Self {
        use CertificateError::*;
        Self::Tls(match error {
            // A CA of the same name with another key shows as a bad signature.
            Error::InvalidCertificate(UnknownIssuer | BadSignature) => TlsFailure::UnknownIssuer,
            Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => TlsFailure::WrongName,
            Error::InvalidCertificate(Expired | ExpiredContext { .. }) => TlsFailure::Expired,
            Error::InvalidCertificate(NotValidYet | NotValidYetContext { .. }) => TlsFailure::NotYetValid,
            Error::InvalidCertificate(_) | Error::NoCertificatesPresented => TlsFailure::BadCertificate,
            Error::AlertReceived(
                Alert::CertificateRequired
                | Alert::BadCertificate
                | Alert::UnsupportedCertificate
                | Alert::CertificateRevoked
                | Alert::CertificateExpired
                | Alert::CertificateUnknown
                | Alert::UnknownCA
                | Alert::AccessDenied,
            ) => TlsFailure::ClientCertificate,
            Error::FailedToGetCurrentTime => TlsFailure::NoClock,
            Error::InvalidMessage(InvalidMessage::InvalidContentType | InvalidMessage::UnknownProtocolVersion) => {
                TlsFailure::NotTls
            }
            Error::DecryptError | Error::AlertReceived(Alert::BadRecordMac | Alert::UserCanceled) => {
                return Self::Disconnected;
            }
            _ => TlsFailure::Handshake,
        })
    }
}
