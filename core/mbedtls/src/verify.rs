//! Refines Mbed TLS's verdict on the broker's certificates, and names it.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::{iter, slice};

use batchling::TlsFailure;
use mbedtls_rs_sys as sys;
use sys::{mbedtls_x509_crt as Certificate, mbedtls_x509_time as Time};

/// The state of one handshake's check. All zeros mean that the device has no clock, and that nothing is checked yet.
pub struct Verifier {
    pub has_clock: Cell<bool>,
    has_begun: Cell<bool>,
    /// When all the certificates so far are valid.
    from: Cell<Time>,
    to: Cell<Time>,
}

impl Verifier {
    /// Mbed TLS calls this for each certificate of the chain that it has built, with the flaws that it has found.
    ///
    /// # Safety
    /// `verifier` must point to a `Verifier`, and the other pointers must be those that Mbed TLS passes.
    pub unsafe extern "C" fn callback(
        verifier: *mut c_void,
        certificate: *mut Certificate,
        _: c_int,
        flaws: *mut u32,
    ) -> c_int {
        // SAFETY: the caller vouches for the pointers.
        let (verifier, certificate, flaws) = unsafe { (&*verifier.cast::<Self>(), &*certificate, &mut *flaws) };
        if *flaws & sys::MBEDTLS_X509_BADCERT_NOT_TRUSTED != 0 && is_signed_by_leaf(certificate) {
            *flaws |= sys::MBEDTLS_X509_BADCERT_OTHER;
        }
        if !verifier.has_clock.get() {
            *flaws &= !sys::MBEDTLS_X509_BADCERT_FUTURE;
            if !verifier.overlaps(certificate) {
                *flaws |= sys::MBEDTLS_X509_BADCERT_EXPIRED;
            }
        }
        0
    }

    /// Whether there is a time at which `certificate` and all before it are valid. A certificate's start shows that
    /// the date is at least that, so one that had ended by then has expired.
    fn overlaps(&self, certificate: &Certificate) -> bool {
        let is_first = !self.has_begun.replace(true);
        if is_first || is_before(&self.from.get(), &certificate.valid_from) {
            self.from.set(certificate.valid_from);
        }
        if is_first || is_before(&certificate.valid_to, &self.to.get()) {
            self.to.set(certificate.valid_to);
        }
        !is_before(&self.to.get(), &self.from.get())
    }
}

fn is_before(first: &Time, second: &Time) -> bool {
    // SAFETY: it only reads the two times.
    unsafe { sys::mbedtls_x509_time_cmp(first, second) < 0 }
}

/// Whether the broker has sent the issuer of `certificate`, and that is no CA. Mbed TLS passes over such an issuer, and
/// then reports the same as for an unknown one.
fn is_signed_by_leaf(certificate: &Certificate) -> bool {
    // SAFETY: a parsed certificate's names point into its bytes, and `next` is null or the next one that was sent.
    unsafe {
        let bytes = |name: &sys::mbedtls_x509_buf| slice::from_raw_parts(name.p, name.len);
        iter::successors(certificate.next.as_ref(), |other| other.next.as_ref()).any(|other| {
            bytes(&other.subject_raw) == bytes(&certificate.issuer_raw)
                && sys::mbedtls_x509_crt_get_ca_istrue(other) != 1
        })
    }
}

/// Names the gravest of a chain's flaws.
pub fn failure(flaws: u32) -> TlsFailure {
    let by_gravity = [
        (sys::MBEDTLS_X509_BADCERT_OTHER, TlsFailure::BadCertificate),
        (sys::MBEDTLS_X509_BADCERT_NOT_TRUSTED, TlsFailure::UnknownIssuer),
        (sys::MBEDTLS_X509_BADCERT_CN_MISMATCH, TlsFailure::WrongName),
        (sys::MBEDTLS_X509_BADCERT_EXPIRED, TlsFailure::Expired),
        (sys::MBEDTLS_X509_BADCERT_FUTURE, TlsFailure::NotYetValid),
    ];
    by_gravity.iter().find(|(flaw, _)| flaws & flaw != 0).map_or(TlsFailure::BadCertificate, |&(_, failure)| failure)
}
