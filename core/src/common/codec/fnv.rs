//! The 32-bit FNV-1a hash. Spools store such hashes, so it must never change.

/// The hash of no bytes.
pub const START: u32 = 0x811c_9dc5;

/// Takes `bytes` into the `hash` of those before them.
pub fn update(hash: u32, bytes: &[u8]) -> u32 {
    bytes.iter().fold(hash, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
