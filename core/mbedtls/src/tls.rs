//! The settings that all connections share.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::{fmt, ptr};

use batchling::{Timestamp, TlsFailure, Transport};
use mbedtls_rs_sys as sys;

use crate::Error;
use crate::boxed::{Boxed, Zeroable};
use crate::hooks::{self, Hooks};
use crate::transport::Secured;

/// What a Certificate message has beside its certificates, and what it has for each of them.
const MESSAGE_OVERHEAD: usize = 8;
const CERTIFICATE_OVERHEAD: usize = 5;

/// Mbed TLS, with its heap, the CAs that it trusts and the client's certificate.
///
/// Only one can exist at a time, and it stays on the thread that made it. Any number of transports can share it. To
/// change a certificate, drop it and make another.
pub struct Tls<'a> {
    // This is dropped first, while the heap exists.
    pub(crate) settings: Boxed<Settings>,
    pub(crate) hooks: Hooks<'a>,
    pub(crate) has_clock: bool,
}

pub(crate) struct Settings {
    pub config: UnsafeCell<sys::mbedtls_ssl_config>,
    cas: UnsafeCell<sys::mbedtls_x509_crt>,
    chain: UnsafeCell<sys::mbedtls_x509_crt>,
    key: UnsafeCell<sys::mbedtls_pk_context>,
}

// SAFETY: these C structs hold numbers and pointers that may be null.
unsafe impl Zeroable for Settings {}

impl<'a> Tls<'a> {
    /// Sets TLS up.
    ///
    /// - `heap` is all the memory that Mbed TLS gets. 36 KiB serves one connection with a P-256 or RSA-2048 chain.
    ///   [`heap_peak`](Self::heap_peak) tells what yours needs.
    /// - `cas` holds the certificates of the trusted CAs in DER, one after another. They are not copied.
    /// - `random` fills its argument from a true random number generator, and says whether it could.
    /// - `clock` gives the time. While it gives `None`, nothing connects and records wait.
    pub fn new(
        heap: &'a mut [u8],
        cas: &'a [u8],
        random: fn(&mut [u8]) -> bool,
        clock: fn() -> Option<Timestamp>,
    ) -> Result<Self, Error> {
        let hooks = Hooks::install(heap, random, clock)?;
        // SAFETY: the order of the fields drops the box first.
        let settings = unsafe { Boxed::<Settings>::zeroed(&hooks) }.ok_or(Error::HeapTooSmall)?;
        let tls = Self { settings, hooks, has_clock: true };
        let Settings { config, cas: parsed, chain, key } = &*tls.settings;
        // SAFETY: each struct is initialized before its use, and stays where it is until `Settings` frees it.
        unsafe {
            sys::mbedtls_ssl_config_init(config.get());
            sys::mbedtls_x509_crt_init(parsed.get());
            sys::mbedtls_x509_crt_init(chain.get());
            sys::mbedtls_pk_init(key.get());
            tls.check(sys::psa_crypto_init(), Error::HeapTooSmall)?;
            let defaults = sys::mbedtls_ssl_config_defaults(
                config.get(),
                sys::MBEDTLS_SSL_IS_CLIENT as c_int,
                sys::MBEDTLS_SSL_TRANSPORT_STREAM as c_int,
                sys::MBEDTLS_SSL_PRESET_DEFAULT as c_int,
            );
            tls.check(defaults, Error::HeapTooSmall)?;
            sys::mbedtls_ssl_conf_authmode(config.get(), sys::MBEDTLS_SSL_VERIFY_REQUIRED as c_int);
            sys::mbedtls_ssl_conf_rng(config.get(), Some(hooks::random), ptr::null_mut());
            // Sessions are not resumed, so a TLS 1.2 ticket would only cost bytes and heap.
            sys::mbedtls_ssl_conf_session_tickets(config.get(), sys::MBEDTLS_SSL_SESSION_TICKETS_DISABLED as c_int);
            sys::mbedtls_ssl_conf_ca_chain(config.get(), parsed.get(), ptr::null_mut());
        }
        tls.parse(parsed, cas, Error::BadCa)?;
        Ok(tls)
    }

    /// Shows a certificate to brokers that ask for one.
    ///
    /// `chain` holds the client's certificate and then any intermediates, in DER. They are not copied. `key` is in DER
    /// too: PKCS #8, SEC 1 or PKCS #1, and not encrypted. A second call is refused with [`Error::BadKey`].
    pub fn client_certificate(self, chain: &'a [u8], key: &[u8]) -> Result<Self, Error> {
        let Settings { config, chain: parsed_chain, key: parsed_key, .. } = &*self.settings;
        // SAFETY: the key is initialized.
        if unsafe { sys::mbedtls_pk_get_type(parsed_key.get()) } != sys::mbedtls_pk_type_t_MBEDTLS_PK_NONE {
            return Err(Error::BadKey);
        }
        let count = self.parse(parsed_chain, chain, Error::BadCertificate)?;
        if MESSAGE_OVERHEAD + count * CERTIFICATE_OVERHEAD + chain.len() > sys::MBEDTLS_SSL_OUT_CONTENT_LEN as usize {
            return Err(Error::ChainTooLong);
        }
        let (chain, der, key, none) = (parsed_chain.get(), key, parsed_key.get(), ptr::null_mut());
        // SAFETY: the structs are initialized, and no connection uses them, since this owns `self`.
        unsafe {
            let parsed =
                sys::mbedtls_pk_parse_key(key, der.as_ptr(), der.len(), ptr::null(), 0, Some(hooks::random), none);
            self.check(parsed, Error::BadKey)?;
            self.check(sys::mbedtls_pk_check_pair(&(*chain).pk, key, Some(hooks::random), none), Error::WrongKey)?;
            self.check(sys::mbedtls_ssl_conf_own_cert(config.get(), chain, key), Error::HeapTooSmall)?;
        }
        Ok(self)
    }

    /// For a device that never learns the date. The time that `clock` gives, such as the firmware's build date, counts
    /// as the earliest that it can be: a certificate that had expired by then is refused, and a newer one is accepted.
    ///
    /// Chain and name are checked as ever, but a certificate that has expired since that time is not noticed.
    #[must_use]
    pub fn danger_without_clock(self) -> Self {
        Self { has_clock: false, ..self }
    }

    /// Secures each connection that `transport` opens. Reads and writes overlap if they can on `transport`.
    pub fn over<T: Transport>(&self, transport: T) -> impl Transport {
        Secured { tls: self, transport }
    }

    /// The size of heap that would have served all connections so far. It depends mostly on the brokers' certificates,
    /// so leave room for those that will replace them.
    pub fn heap_peak(&self) -> usize {
        self.hooks.heap_peak()
    }

    /// Parses one or more certificates into an empty `list`, and counts them.
    fn parse(&self, list: &UnsafeCell<sys::mbedtls_x509_crt>, mut der: &'a [u8], error: Error) -> Result<usize, Error> {
        let mut last = list.get();
        for count in 1.. {
            // SAFETY: the list is initialized, and `der` outlives it. Each success adds one certificate to its end.
            let len = unsafe {
                self.check(sys::mbedtls_x509_crt_parse_der_nocopy(last, der.as_ptr(), der.len()), error)?;
                if count > 1 {
                    last = (*last).next;
                }
                (*last).raw.len
            };
            der = der.get(len..).unwrap_or_default();
            if der.is_empty() {
                return Ok(count);
            }
        }
        Err(error)
    }

    fn check(&self, result: c_int, error: Error) -> Result<(), Error> {
        match self.hooks.blame(result) {
            Ok(0) => Ok(()),
            Ok(_) => Err(error),
            Err(TlsFailure::NoRandomness) => Err(Error::NoRandomness),
            Err(_) => Err(Error::HeapTooSmall),
        }
    }
}

impl fmt::Debug for Tls<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").field("heap_peak", &self.heap_peak()).finish_non_exhaustive()
    }
}

impl Drop for Settings {
    fn drop(&mut self) {
        // SAFETY: the structs are initialized, and no connection is left that uses them.
        unsafe {
            sys::mbedtls_ssl_config_free(self.config.get());
            sys::mbedtls_x509_crt_free(self.cas.get());
            sys::mbedtls_x509_crt_free(self.chain.get());
            sys::mbedtls_pk_free(self.key.get());
        }
    }
}
