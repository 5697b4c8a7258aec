//! Jittered exponential back-off, and the random numbers behind it.

use crate::common::time::Span;

/// A small generator for spreading load. Not for secrets.
pub(crate) struct Random(u32);

impl Random {
    pub const fn new(seed: u32) -> Self {
        Self(seed)
    }

    pub fn add_entropy(&mut self, entropy: u32) {
        self.0 = self.next() ^ entropy;
    }

    pub fn next(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9);
        let mixed = (self.0 ^ (self.0 >> 16)).wrapping_mul(0x85eb_ca6b);
        mixed ^ (mixed >> 13)
    }

    /// A number below `bound`, or 0 if there is none.
    #[inline(always)]
    pub fn below(&mut self, bound: u32) -> u32 {
        ((u64::from(self.next()) * u64::from(bound)) >> 32) as u32
    }
}

/// A pause that doubles with each failure, from `first` up to `max`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub first: Span,
    pub max: Span,
}

impl Backoff {
    /// Counts one more failure, and gives the pause that follows it, shortened at random by up to a quarter.
    pub fn after(&self, failures: &mut u16, random: &mut Random) -> Span {
        let doublings = u32::from(*failures).min(24);
        let pause = if self.first.0 > self.max.0 >> doublings { self.max.0 } else { self.first.0 << doublings };
        let pause = pause.clamp(1, u32::MAX - 1);
        *failures += u16::from(*failures < u16::MAX);
        Span(pause - random.below(pause / 4))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_the_limit_with_jitter() {
        let backoff = Backoff { first: Span(100), max: Span(1000) };
        let (mut failures, mut random) = (0, Random::new(7));
        for full in [100, 200, 400, 800].into_iter().chain(core::iter::repeat_n(1000, 70_000)) {
            let Span(pause) = backoff.after(&mut failures, &mut random);
            assert!((full * 3 / 4..=full).contains(&pause), "{pause} of {full}");
        }
    }
}
