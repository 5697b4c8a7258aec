//! Random choices.

use std::time::Duration;

pub struct Dice(pub fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Dice for another task, whose throws do not disturb these.
    pub fn fork(&mut self) -> Self {
        Self(self.0.fork())
    }

    /// As [`Self::fork`], but these dice do not move on. A choice that is added with them changes no seed's other throws.
    pub fn aside(&self) -> Self {
        Self::new(!self.0.get_seed())
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0.u32(..bound as u32) as usize
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// A number from `least` to `most`, each order of magnitude as likely as the next.
    pub fn scaled(&mut self, least: usize, most: usize) -> usize {
        let span = most - least;
        let bits = self.below((usize::BITS - span.leading_zeros()) as usize + 1);
        least + self.below((1 << bits).min(span + 1))
    }

    pub fn millis(&mut self, least: usize, most: usize) -> Duration {
        Duration::from_millis(self.scaled(least, most) as u64)
    }
}
