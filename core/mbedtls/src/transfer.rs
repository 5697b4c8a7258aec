//! Lets Mbed TLS, whose callbacks cannot wait, use an async stream.
//!
//! A callback notes the buffer that it is given, and says that it would block. The session then awaits the stream with
//! that buffer, and calls Mbed TLS again. Mbed TLS repeats the callback, which now gives the result. So no bytes are
//! copied, and no read or write of the stream is cancelled.

use core::cell::Cell;
use core::ffi::c_int;

use mbedtls_rs_sys as sys;

/// One direction of a connection. All zeros mean that nothing is wanted.
pub struct Transfer {
    /// The part of its own buffer that Mbed TLS is waiting to have filled or sent.
    wanted: Cell<*mut [u8]>,
    /// How much of that has been, since the last callback.
    done: Cell<usize>,
}

impl Transfer {
    /// Answers a callback.
    pub fn answer(&self, buffer: *mut [u8], would_block: c_int) -> c_int {
        let is_repeat = core::ptr::eq(self.wanted.replace(buffer), buffer);
        match self.done.take() {
            0 => would_block,
            done if is_repeat && done <= buffer.len() => {
                self.wanted.set(core::ptr::slice_from_raw_parts_mut(core::ptr::null_mut(), 0));
                done as c_int
            }
            _ => sys::MBEDTLS_ERR_SSL_INTERNAL_ERROR,
        }
    }

    pub fn wanted(&self) -> Option<*mut [u8]> {
        Some(self.wanted.get()).filter(|buffer| !buffer.is_null())
    }

    pub fn complete(&self, len: usize) {
        self.done.set(len);
    }
}
