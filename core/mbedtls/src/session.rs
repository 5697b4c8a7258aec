//! One connection's state in Mbed TLS, and the calls on it. None of them waits or touches a stream.

use core::cell::{Cell, UnsafeCell};
use core::ffi::{c_int, c_void};
use core::ptr;

use batchling::{Cause, TlsFailure};
use mbedtls_rs_sys as sys;

use crate::boxed::{Boxed, Zeroable};
use crate::hooks::Hooks;
use crate::transfer::Transfer;
use crate::verify::Verifier;
use crate::{Tls, failure};

/// Room for the longest name that DNS allows, and a zero after it.
type Name = [u8; 256];

pub struct Session<'t> {
    context: Boxed<Context>,
    hooks: &'t Hooks<'t>,
    /// Once this is set, Mbed TLS is not called again.
    failure: Cell<Option<Cause>>,
}

struct Context {
    ssl: UnsafeCell<sys::mbedtls_ssl_context>,
    input: Transfer,
    output: Transfer,
    verifier: Verifier,
}

// SAFETY: the fields hold numbers, flags and pointers that may be null.
unsafe impl Zeroable for Context {}

/// How far a call has got.
pub enum Progress<'s> {
    /// It has finished, with this many bytes.
    Done(usize),
    /// It must be made again, once some of this room is filled and [`Session::received`] has been told.
    NeedsInput(&'s mut [u8]),
    /// It must be made again, once these bytes are written and [`Session::sent`] has been told.
    HasOutput(&'s [u8]),
}

impl<'t> Session<'t> {
    pub fn new(tls: &'t Tls<'t>) -> Result<Self, Cause> {
        if !tls.hooks.knows_date() {
            return Err(Cause::Tls(TlsFailure::NoClock));
        }
        let session = Self { context: allocate(&tls.hooks)?, hooks: &tls.hooks, failure: Cell::new(None) };
        let (ssl, context) = (session.ssl(), &*session.context);
        context.verifier.has_clock.set(tls.has_clock);
        // SAFETY: the context does not move, and the session borrows the settings. Only `ssl` calls the callbacks.
        unsafe {
            sys::mbedtls_ssl_init(ssl);
            session.check(sys::mbedtls_ssl_setup(ssl, tls.settings.config.get()))?;
            sys::mbedtls_ssl_set_bio(ssl, opaque(context), Some(send), Some(receive), None);
            sys::mbedtls_ssl_set_verify(ssl, Some(Verifier::callback), opaque(&context.verifier));
        }
        Ok(session)
    }

    pub fn allocate<T: Zeroable>(&self) -> Result<Boxed<T>, Cause> {
        allocate(self.hooks)
    }

    pub fn failure(&self) -> Option<Cause> {
        self.failure.get()
    }

    pub fn is_handshaking(&self) -> bool {
        self.state() != sys::mbedtls_ssl_states_MBEDTLS_SSL_HANDSHAKE_OVER
    }

    /// Whether a record is under way, as after a cancelled write.
    pub fn is_sending(&self) -> bool {
        self.context.output.wanted().is_some()
    }

    /// Takes one step of the handshake with `host`.
    ///
    /// # Safety
    /// No earlier `Progress` may be in use.
    pub unsafe fn handshake_step(&self, host: &str) -> Result<Progress<'_>, Cause> {
        // Mbed TLS puts the name that it checks in its hello. RFC 6066 forbids an address there, and Java refuses an
        // IPv6 one. So an address is set only after the hello.
        let is_hello = self.state() == sys::mbedtls_ssl_states_MBEDTLS_SSL_CLIENT_HELLO;
        let is_address = host.bytes().any(|it| it == b':') || host.bytes().all(|it| it == b'.' || it.is_ascii_digit());
        if is_hello {
            self.set_host(Some(host).filter(|_| !is_address))?;
        }
        // SAFETY: the context is set up, and the caller has let go of its buffers.
        let progress = self.call(|ssl| unsafe { sys::mbedtls_ssl_handshake_step(ssl) })?;
        if is_hello && is_address {
            self.set_host(Some(host))?;
        }
        Ok(progress)
    }

    /// # Safety
    /// No earlier `Progress::NeedsInput` may be in use. A write may be under way, since that uses the other buffer.
    pub unsafe fn read(&self, buffer: &mut [u8]) -> Result<Progress<'_>, Cause> {
        // SAFETY: the context is set up. A read writes an alert only to an output buffer that has nothing left to send.
        match self.call(|ssl| unsafe { sys::mbedtls_ssl_read(ssl, buffer.as_mut_ptr(), buffer.len()) })? {
            // Only an alert comes of a read, and the connection is of no use after one.
            Progress::HasOutput(_) => Err(self.fail(Cause::Disconnected)),
            progress => Ok(progress),
        }
    }

    /// Encrypts `bytes` as one record.
    ///
    /// # Safety
    /// The handshake must be over, and no earlier `Progress::HasOutput` may be in use. A read may be under way.
    pub unsafe fn write(&self, bytes: &[u8]) -> Result<Progress<'_>, Cause> {
        // SAFETY: the context is set up. After the handshake, a write leaves the input buffer alone.
        self.call(|ssl| unsafe { sys::mbedtls_ssl_write(ssl, bytes.as_ptr(), bytes.len()) })
    }

    /// Tells the peer that nothing more will be written.
    ///
    /// # Safety
    /// As for `write`.
    pub unsafe fn close(&self) -> Result<Progress<'_>, Cause> {
        // SAFETY: as for `write`.
        self.call(|ssl| unsafe { sys::mbedtls_ssl_close_notify(ssl) })
    }

    pub fn received(&self, len: usize) {
        self.context.input.complete(len);
    }

    pub fn sent(&self, len: usize) {
        self.context.output.complete(len);
    }

    fn set_host(&self, host: Option<&str>) -> Result<(), Cause> {
        let mut name = self.allocate::<Name>().map_err(|cause| self.fail(cause))?;
        let bytes = host.unwrap_or_default().as_bytes();
        if bytes.len() >= name.len() || bytes.contains(&0) {
            return Err(self.fail(Cause::Tls(TlsFailure::WrongName)));
        }
        name[..bytes.len()].copy_from_slice(bytes);
        let name = if host.is_some() { name.as_ptr().cast() } else { ptr::null() };
        // SAFETY: the context is set up, and the name is null or ends in a zero. Mbed TLS copies it.
        self.check(unsafe { sys::mbedtls_ssl_set_hostname(self.ssl(), name) })
    }

    fn call(&self, call: impl FnOnce(*mut sys::mbedtls_ssl_context) -> c_int) -> Result<Progress<'_>, Cause> {
        match self.failure.get() {
            Some(cause) => Err(cause),
            None => self.progress(call(self.ssl())),
        }
    }

    fn progress(&self, result: c_int) -> Result<Progress<'_>, Cause> {
        let result = self.hooks.blame(result).map_err(|failure| self.fail(Cause::Tls(failure)))?;
        // SAFETY: the buffers are the context's, which Mbed TLS has cleared. The callers of this type's unsafe methods
        // give each one up before the next call that could use it.
        unsafe {
            match (result, self.context.input.wanted(), self.context.output.wanted()) {
                (0.., ..) => Ok(Progress::Done(result as usize)),
                (sys::MBEDTLS_ERR_SSL_WANT_READ, Some(room), _) => Ok(Progress::NeedsInput(&mut *room)),
                (sys::MBEDTLS_ERR_SSL_WANT_WRITE, _, Some(bytes)) => Ok(Progress::HasOutput(&*bytes)),
                _ => Err(self.fail(failure::cause(&*self.ssl(), result))),
            }
        }
    }

    /// Takes the result of a call that does no I/O.
    fn check(&self, result: c_int) -> Result<(), Cause> {
        match self.hooks.blame(result) {
            Ok(0) => Ok(()),
            other => Err(self.fail(Cause::Tls(other.err().unwrap_or(TlsFailure::Handshake)))),
        }
    }

    fn fail(&self, cause: Cause) -> Cause {
        self.failure.set(Some(cause));
        cause
    }

    fn state(&self) -> sys::mbedtls_ssl_states {
        // SAFETY: the context is initialized, and no call on it is under way.
        unsafe { (*self.ssl()).private_state as sys::mbedtls_ssl_states }
    }

    fn ssl(&self) -> *mut sys::mbedtls_ssl_context {
        self.context.ssl.get()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is initialized, and is not used again.
        unsafe { sys::mbedtls_ssl_free(self.ssl.get()) }
    }
}

fn allocate<T: Zeroable>(hooks: &Hooks<'_>) -> Result<Boxed<T>, Cause> {
    // SAFETY: each box is kept in or beside a session, which borrows the hooks.
    unsafe { Boxed::zeroed(hooks) }.ok_or(Cause::Tls(TlsFailure::HeapTooSmall))
}

fn opaque<T>(value: &T) -> *mut c_void {
    ptr::from_ref(value).cast_mut().cast()
}

unsafe extern "C" fn receive(context: *mut c_void, room: *mut u8, len: usize) -> c_int {
    // SAFETY: `Session::new` has set this pointer.
    let context = unsafe { &*context.cast::<Context>() };
    context.input.answer(ptr::slice_from_raw_parts_mut(room, len), sys::MBEDTLS_ERR_SSL_WANT_READ)
}

unsafe extern "C" fn send(context: *mut c_void, bytes: *const u8, len: usize) -> c_int {
    // SAFETY: `Session::new` has set this pointer.
    let context = unsafe { &*context.cast::<Context>() };
    context.output.answer(ptr::slice_from_raw_parts_mut(bytes.cast_mut(), len), sys::MBEDTLS_ERR_SSL_WANT_WRITE)
}
