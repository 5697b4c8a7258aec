//! Why a TLS connection failed.

/// Why a TLS connection failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum TlsFailure {
    /// No trusted CA has signed the broker's certificate.
    #[error("the broker's certificate is not from a trusted CA; give the CA that signed it")]
    UnknownIssuer,
    /// The broker's certificate is for other hosts.
    #[error("the broker's certificate is not for this host name; use one of its subject alternative names")]
    WrongName,
    /// The broker's certificate, or one that it rests on, has expired.
    #[error("the broker's certificate has expired; renew it, or check this machine's clock")]
    Expired,
    /// The broker's certificate is unsound in some other way.
    #[error("the broker's certificate is invalid; check its usage, its algorithms, and that a CA signed it")]
    BadCertificate,
    /// The broker got no client certificate, or did not accept the one that it got.
    #[error("the broker wants a client certificate that it trusts; give one, or check its CA and dates")]
    ClientCertificate,
    /// On a device, the broker's certificates or one of its records did not fit in the transport's buffer.
    #[error("the TLS buffer is too small; 17 KiB holds any record")]
    BufferTooSmall,
    /// On a device, the heap that TLS was given ran out.
    #[error("the TLS heap is too small for this broker's certificates; enlarge it")]
    HeapTooSmall,
    // The outages come last, so that a device tells them from the refusals with one comparison.
    /// The broker's certificate, or one that it rests on, is not valid yet.
    #[error("the broker's certificate is not valid yet; check this machine's clock")]
    NotYetValid,
    /// There is no wall clock to check certificates by.
    #[error("certificates cannot be checked until the clock is set")]
    NoClock,
    /// The peer hung up on the handshake, or answered in another protocol. Kafka can also hang up on a client that
    /// does not support its kind of key.
    #[error("the peer did not answer in TLS; check whether this is a plaintext port, or its key is of a rare kind")]
    NotTls,
    /// On a device, the random number generator gave no bytes.
    #[error("TLS got no random bytes; check that the generator is running")]
    NoRandomness,
    /// The handshake failed for some other reason.
    #[error("the TLS handshake failed; check that the broker offers TLS 1.2 or 1.3 with a modern cipher suite")]
    Handshake,
}

impl TlsFailure {
    /// Whether someone has to change a setting or a certificate. A clock that is behind will be set by itself, and a
    /// load balancer with no broker behind it hangs up just as a plaintext port does.
    pub(crate) fn denies_entry(self) -> bool {
        !matches!(self, Self::NotYetValid | Self::NoClock | Self::NoRandomness | Self::NotTls | Self::Handshake)
    }
}
