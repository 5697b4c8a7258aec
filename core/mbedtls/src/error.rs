//! Why TLS could not be set up.

/// Why TLS could not be set up. A connection that fails has a [`TlsFailure`](batchling::TlsFailure) instead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Error {
    /// Mbed TLS has global state, so only one [`Tls`](crate::Tls) can exist at a time.
    #[error("another Tls exists; share it, or drop it first")]
    InUse,
    /// The heap cannot hold the certificates and the key.
    #[error("the TLS heap is too small; enlarge it")]
    HeapTooSmall,
    /// Checking the key takes random bytes, and the generator gave none.
    #[error("the random number generator failed; start it first")]
    NoRandomness,
    /// A CA's certificate could not be parsed.
    #[error("a CA's certificate is unreadable; give it in DER, and turn on the features for its algorithms")]
    BadCa,
    /// One of the client's certificates could not be parsed.
    #[error("a client certificate is unreadable; give it in DER, and turn on the features for its algorithms")]
    BadCertificate,
    /// The client's certificates do not fit in the output buffer.
    #[error("the client's certificates are too long; leave out the root, or turn on the feature output-4k")]
    ChainTooLong,
    /// The client's key could not be parsed.
    #[error("the key is unreadable; give it unencrypted in DER, and turn on the feature for its algorithm")]
    BadKey,
    /// The client's key does not belong to its certificate.
    #[error("the key is not that of the first client certificate; put the client's own certificate first")]
    WrongKey,
}
