//! Measures how much stack a call uses.

/// More than any send may use.
const WATCHED_WORDS: usize = 512;
const PAINT: u32 = 0xc5c5_c5c5;

/// The most bytes of stack that `work` has used.
#[inline(never)]
pub fn used_by(work: &mut dyn FnMut()) -> usize {
    let bottom = (cortex_m::register::msp::read() as *mut u32).wrapping_sub(WATCHED_WORDS);
    // SAFETY: these words are below the stack pointer and far above the statics, and no interrupt is enabled.
    unsafe {
        for index in 0..WATCHED_WORDS {
            bottom.add(index).write_volatile(PAINT);
        }
        work();
        let mut untouched = 0;
        while untouched < WATCHED_WORDS && bottom.add(untouched).read_volatile() == PAINT {
            untouched += 1;
        }
        (WATCHED_WORDS - untouched) * size_of::<u32>()
    }
}
