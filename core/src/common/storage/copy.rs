//! Copying keys and values into pages.
//!
//! A device's `memcpy` is slow unless both sides are aligned, which fields seldom are, and the copy is made with
//! interrupts held off. So a device copies by unaligned words instead. A host does so only for a short key, where the
//! call to `memcpy` would cost more than the copy.

use crate::common::linked::IS_BARE_METAL;

/// Copies as much of `from` as fits in `to`, and gives how much that is.
#[inline(always)]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) -> usize {
    let len = to.len().min(from.len());
    if let (Some((to, _)), Some((from, _))) = (to.split_at_mut_checked(len), from.split_at_checked(len)) {
        if IS_BARE_METAL || (8..=16).contains(&len) { copy_words(to, from) } else { to.copy_from_slice(from) }
    }
    len
}

/// Copies between slices of one length, eight bytes at a time.
#[inline(always)]
fn copy_words(to: &mut [u8], from: &[u8]) {
    let last = from.len().wrapping_sub(8);
    if let (Some((_, to_end)), Some((_, end))) = (to.split_at_mut_checked(last), from.split_at_checked(last)) {
        // The last word overlaps the others, so that no bytes are left over.
        copy_whole_words(to_end, end);
        copy_whole_words(to, from);
    } else {
        for (place, byte) in to.iter_mut().zip(from) {
            *place = *byte;
        }
    }
}

#[inline(always)]
fn copy_whole_words(to: &mut [u8], from: &[u8]) {
    for (place, word) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
        *place = u64::from_ne_bytes(*word).to_ne_bytes();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_and_a_tail_of_any_length_are_copied() {
        let from: [u8; 30] = core::array::from_fn(|at| at as u8 + 1);
        for len in 0..from.len() {
            let mut to = [0; 30];
            copy_words(&mut to[..len], &from[1..=len]);
            assert_eq!((&to[..len], to[len]), (&from[1..=len], 0));
        }
    }
}
