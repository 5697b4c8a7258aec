//! CRC-32C (Castagnoli) in software, for a platform that has nothing faster.
//!
//! The usual table takes a byte at a step, and is 1 KiB. This one takes five bits, and is 128 bytes. With four bits a
//! record would take about 60 instructions more on a Cortex-M3.

const STEP_BITS: u32 = 5;

/// The remainder of each value of a step.
static TABLE: [u32; 1 << STEP_BITS] = {
    let for_bytes = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
    let mut table = [0; _];
    let mut value = 0;
    while value < table.len() {
        table[value] = for_bytes.table()[0][value << (8 - STEP_BITS)];
        value += 1;
    }
    table
};

/// Takes `bytes` into the checksum of those before them, which is zero for none.
#[inline]
pub(crate) fn update(crc: u32, bytes: &[u8]) -> u32 {
    let (words, tail) = bytes.as_chunks();
    // The steps are written out, because a build for size unrolls no loop.
    let crc = words.iter().fold(!crc, |crc, word| {
        let crc = crc ^ u32::from_le_bytes(*word);
        let crc = step(5, step(5, step(5, crc)));
        let crc = step(5, step(5, step(5, crc)));
        step(2, crc)
    });
    !tail.iter().fold(crc, |crc, &byte| step(3, step(5, crc ^ u32::from(byte))))
}

/// Divides the lowest `bits` out of a checksum. They are at most [`STEP_BITS`].
#[inline(always)]
fn step(bits: u32, crc: u32) -> u32 {
    let lowest = crc as usize % (1 << bits);
    TABLE[lowest << (STEP_BITS - bits)] ^ crc >> bits
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_checksum_is_crc_32c_however_the_bytes_are_cut() {
        for size in 1..=9 {
            assert_eq!(b"123456789".chunks(size).fold(0, super::update), 0xe306_9283);
        }
    }
}
