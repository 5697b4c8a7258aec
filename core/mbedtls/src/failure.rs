//! The cause that each of Mbed TLS's errors stands for.
//!
//! Mbed TLS 3.6 has no functions that give the last record's length or the last alert, so this reads their fields.

use core::ffi::c_int;
use core::ops::Range;

use batchling::{Cause, TlsFailure};
use mbedtls_rs_sys as sys;

use crate::verify;

/// The errors of the modules that parse certificates and their keys.
const CERTIFICATE_ERRORS: Range<c_int> = -0x3fff..-0x2000;

/// # Safety
/// `ssl` must be set up, and `error` must be the result of the last call on it.
pub unsafe fn cause(ssl: &sys::mbedtls_ssl_context, error: c_int) -> Cause {
    let state = ssl.private_state as sys::mbedtls_ssl_states;
    // SAFETY: the caller vouches for the context. Its pointers are then into its input buffer.
    Cause::Tls(unsafe {
        match error {
            sys::MBEDTLS_ERR_X509_CERT_VERIFY_FAILED => verify::failure(sys::mbedtls_ssl_get_verify_result(ssl)),
            sys::MBEDTLS_ERR_SSL_BAD_CERTIFICATE => TlsFailure::BadCertificate,
            sys::MBEDTLS_ERR_SSL_FATAL_ALERT_MESSAGE => return alert(*ssl.private_in_msg.add(1)),
            sys::MBEDTLS_ERR_SSL_INVALID_RECORD if state == sys::mbedtls_ssl_states_MBEDTLS_SSL_SERVER_HELLO => {
                TlsFailure::NotTls
            }
            sys::MBEDTLS_ERR_SSL_BAD_INPUT_DATA | sys::MBEDTLS_ERR_SSL_INVALID_RECORD if overflows_input(ssl) => {
                TlsFailure::BufferTooSmall
            }
            sys::MBEDTLS_ERR_SSL_BUFFER_TOO_SMALL => TlsFailure::BufferTooSmall,
            sys::MBEDTLS_ERR_SSL_INVALID_MAC | sys::MBEDTLS_ERR_SSL_PEER_CLOSE_NOTIFY => return Cause::Disconnected,
            _ if state == sys::mbedtls_ssl_states_MBEDTLS_SSL_HANDSHAKE_OVER => return Cause::Disconnected,
            _ if CERTIFICATE_ERRORS.contains(&error) => TlsFailure::BadCertificate,
            _ => TlsFailure::Handshake,
        }
    })
}

/// Whether the last record is one that TLS allows, but does not fit after the earlier parts of its message.
unsafe fn overflows_input(ssl: &sys::mbedtls_ssl_context) -> bool {
    const LONGEST_RECORD: usize = 16 * 1024 + 256;
    // SAFETY: these point into the input buffer, at the header of the last record and at its length.
    let (start, len) = unsafe {
        (ssl.private_in_hdr.offset_from_unsigned(ssl.private_in_buf), ssl.private_in_len.cast::<[u8; 2]>().read())
    };
    let len = usize::from(u16::from_be_bytes(len));
    len <= LONGEST_RECORD && start + len > sys::MBEDTLS_SSL_IN_CONTENT_LEN as usize
}

fn alert(description: u8) -> Cause {
    match u32::from(description) {
        sys::MBEDTLS_SSL_ALERT_MSG_BAD_CERT..=sys::MBEDTLS_SSL_ALERT_MSG_CERT_UNKNOWN
        | sys::MBEDTLS_SSL_ALERT_MSG_UNKNOWN_CA
        | sys::MBEDTLS_SSL_ALERT_MSG_ACCESS_DENIED
        | sys::MBEDTLS_SSL_ALERT_MSG_CERT_REQUIRED => Cause::Tls(TlsFailure::ClientCertificate),
        sys::MBEDTLS_SSL_ALERT_MSG_BAD_RECORD_MAC | sys::MBEDTLS_SSL_ALERT_MSG_USER_CANCELED => Cause::Disconnected,
        _ => Cause::Tls(TlsFailure::Handshake),
    }
}
