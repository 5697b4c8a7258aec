//! The C functions that Mbed TLS links to, on a target that has no C library.

use core::ffi::c_void;
use core::ptr;

// It has `strchr` and `strcmp`.
use tinyrlibc as _;

// Mbed TLS names these as its first allocator. The hooks replace them before it runs.

#[unsafe(no_mangle)]
extern "C" fn calloc(_count: usize, _size: usize) -> *mut c_void {
    ptr::null_mut()
}

#[unsafe(no_mangle)]
extern "C" fn free(_block: *mut c_void) {}
