//! What Mbed TLS calls for memory, random bytes and the date. Those calls carry no context, so their state is global.

use core::cell::RefCell;
use core::ffi::{c_int, c_void};
use core::marker::PhantomData;
use core::ptr::{self, NonNull};
use core::slice;

use batchling::{Timestamp, TlsFailure};
use critical_section::Mutex;
use mbedtls_rs_sys as sys;
use sys::hook::wall_clock::{MbedtlsWallClock, hook_wall_clock};
use time::UtcDateTime;

use crate::Error;
use crate::heap::Heap;

const PSA_ERROR_INSUFFICIENT_ENTROPY: c_int = -148;

static STATE: Mutex<RefCell<Option<State>>> = Mutex::new(RefCell::new(None));

struct State {
    heap: Heap,
    random: fn(&mut [u8]) -> bool,
    clock: fn() -> Option<Timestamp>,
    /// Mbed TLS can report a hook's failure as something else, such as a full heap as an untrusted certificate.
    failure: Option<TlsFailure>,
}

fn with<R>(work: impl FnOnce(&mut State) -> Option<R>) -> Option<R> {
    critical_section::with(|section| work(STATE.borrow(section).try_borrow_mut().ok()?.as_mut()?))
}

fn fail(failure: TlsFailure) {
    with(|state| state.failure.replace(failure));
}

/// The right to call Mbed TLS. That has no locks, so only one of these exists, and it stays on its thread.
pub struct Hooks<'a>(PhantomData<(&'a mut [u8], *mut ())>);

impl<'a> Hooks<'a> {
    pub fn install(
        heap: &'a mut [u8],
        random: fn(&mut [u8]) -> bool,
        clock: fn() -> Option<Timestamp>,
    ) -> Result<Self, Error> {
        // SAFETY: the result borrows the memory. If it is leaked, no other can be made, and so the heap is never used.
        let heap = unsafe { Heap::new(heap) }.ok_or(Error::HeapTooSmall)?;
        critical_section::with(|section| match STATE.borrow(section).try_borrow_mut().as_deref_mut() {
            Ok(state @ None) => {
                *state = Some(State { heap, random, clock, failure: None });
                Ok(())
            }
            _ => Err(Error::InUse),
        })?;
        // SAFETY: nothing else is calling Mbed TLS, and it holds no memory.
        unsafe {
            sys::mbedtls_platform_set_calloc_free(Some(calloc), Some(free));
            hook_wall_clock(Some(&Calendar));
        }
        Ok(Self(PhantomData))
    }

    pub fn heap_peak(&self) -> usize {
        with(|state| Some(state.heap.peak())).unwrap_or(0)
    }

    pub fn knows_date(&self) -> bool {
        now().is_some()
    }

    /// Takes the result of each call of Mbed TLS. If that has failed after a hook did, gives the hook's failure instead.
    pub fn blame(&self, result: c_int) -> Result<c_int, TlsFailure> {
        self.take_failure().filter(|_| result < 0).map_or(Ok(result), Err)
    }

    pub fn take_failure(&self) -> Option<TlsFailure> {
        with(|state| state.failure.take())
    }
}

impl Drop for Hooks<'_> {
    fn drop(&mut self) {
        // SAFETY: all that used Mbed TLS has borrowed `self`, and is gone.
        unsafe { sys::mbedtls_psa_crypto_free() };
        critical_section::with(|section| STATE.borrow(section).try_borrow_mut().map(|mut state| *state = None).ok());
    }
}

pub extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    let len = count.saturating_mul(size);
    let Some(bytes) = with(|state| state.heap.allocate(len)) else {
        fail(TlsFailure::HeapTooSmall);
        return ptr::null_mut();
    };
    // SAFETY: the block is new, and has `len` bytes.
    unsafe { bytes.write_bytes(0, len) };
    bytes.as_ptr().cast()
}

/// # Safety
/// `bytes` must be null or have come from `calloc`, and must not be used again.
pub unsafe extern "C" fn free(bytes: *mut c_void) {
    // SAFETY: the caller vouches for the block.
    with(|state| NonNull::new(bytes).map(|bytes| unsafe { state.heap.free(bytes.cast()) }));
}

/// # Safety
/// `bytes` must have room for `len` bytes.
pub unsafe extern "C" fn random(_context: *mut c_void, bytes: *mut u8, len: usize) -> c_int {
    if len == 0 {
        return 0;
    }
    // SAFETY: the caller vouches for the room. It may be uninitialized, so it is cleared first.
    let bytes = unsafe {
        bytes.write_bytes(0, len);
        slice::from_raw_parts_mut(bytes, len)
    };
    // A generator can be slow, so it runs outside the critical section.
    if with(|state| Some(state.random)).is_some_and(|random| random(bytes)) {
        return 0;
    }
    fail(TlsFailure::NoRandomness);
    PSA_ERROR_INSUFFICIENT_ENTROPY
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mbedtls_psa_external_get_random(
    context: *mut c_void,
    bytes: *mut u8,
    len: usize,
    filled: *mut usize,
) -> c_int {
    // SAFETY: Mbed TLS passes room for `len` bytes, and for their count.
    unsafe {
        filled.write(len);
        random(context, bytes, len)
    }
}

fn now() -> Option<UtcDateTime> {
    let clock = with(|state| Some(state.clock))?;
    UtcDateTime::from_unix_timestamp((clock()?.as_unix_millis() / 1000).cast_signed()).ok()
}

struct Calendar;

impl MbedtlsWallClock for Calendar {
    fn instant(&self) -> Option<sys::tm> {
        let Some(now) = now() else {
            fail(TlsFailure::NoClock);
            return None;
        };
        let (year, month, day) = now.to_calendar_date();
        Some(sys::tm {
            tm_year: year - 1900,
            tm_mon: month as c_int - 1,
            tm_mday: day.into(),
            tm_hour: now.hour().into(),
            tm_min: now.minute().into(),
            tm_sec: now.second().into(),
            ..sys::tm::default()
        })
    }
}
