use alloc::vec::Vec;

use super::*;
use crate::common::pool::allocate::heap_pool;

fn random_bytes(random: &mut fastrand::Rng, most: usize) -> Vec<u8> {
    (0..random.usize(1..=most)).map(|_| random.u8(..)).collect()
}

/// Appends and splices at random, and gives what the chain should hold.
fn random_chain(random: &mut fastrand::Rng, pool: &mut Pool) -> (Chain, Vec<u8>) {
    let (mut draft, mut expected) = (Draft::default(), Vec::new());
    for _ in 0..random.usize(1..10) {
        let bytes = random_bytes(random, 300);
        if random.bool() {
            let free_after = pool.free_pages() - pool.pages_for(bytes.len() as u32, draft.room().len() as u32);
            draft.put(&bytes, pool);
            assert_eq!(pool.free_pages(), free_after);
        } else {
            let (prefix, mut other) = (random_bytes(random, 21), Draft::with_headroom(21, pool));
            other.put(&bytes, pool);
            let splice = draft.begin_splice(other, prefix.len() as u32);
            draft.put(&prefix, pool);
            draft.end_splice(splice);
            expected.extend(prefix);
        }
        expected.extend(bytes);
    }
    (draft.finish(), expected)
}

#[test]
fn chains_hold_what_was_written_and_return_every_page() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pool = heap_pool(64, random.usize(64..300));
        let (chain, expected) = random_chain(&mut random, &mut pool);
        let mut view = chain.view(expected.len() as u32);
        let cut = random.usize(..=expected.len());
        assert_eq!(view.split_to(cut).to_vec(), expected[..cut], "seed {seed}");
        assert!(view == expected[cut..], "seed {seed}");
        let mut buffer = alloc::vec![0; random.usize(..=expected.len())];
        let fitting = Some(&expected[cut..]).filter(|rest| rest.len() <= buffer.len());
        assert_eq!(view.copy_to(&mut buffer), fitting, "seed {seed}");
        chain.free(&mut pool);
        assert_eq!(pool.free_pages(), 64, "seed {seed}");
    }
}

#[test]
fn one_spare_page_moves_a_chain_of_any_length() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pool = heap_pool(64, random.usize(64..300));
        let (mut chain, expected) = random_chain(&mut random, &mut pool);
        let (mut spare, mut moved) = (Pool::empty(pool.page_size()), Draft::default());
        pool.give(1, &mut spare);
        let len = random.u32(1..=expected.len() as u32);
        let spare_after = 1 + chain.pages_within(len) - spare.pages_for(len, 0);
        chain.drain(len, Some(&mut moved), &mut spare);
        assert_eq!(spare.free_pages(), spare_after, "seed {seed}");
        assert!(moved.finish().view(len) == expected[..len as usize], "seed {seed}");
        assert!(chain.view(u32::MAX) == expected[len as usize..], "seed {seed}");
    }
}

#[test]
fn chains_from_before_a_halving_keep_their_bytes_and_return_every_page() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut pool = heap_pool(32, 16_384);
        let (mut draft, mut expected, mut pages) = (Draft::default(), Vec::new(), 32);
        while pool.can_halve() && (expected.is_empty() || random.u8(..4) > 0) {
            let bytes = random_bytes(&mut random, 50_000);
            draft.put(&bytes, &mut pool);
            expected.extend(bytes);
            pool.halve();
            pages *= 2;
            if random.bool() {
                draft.trim(&mut pool);
                assert_eq!(pool.free_pages(), pages - pool.pages_for(expected.len() as u32, 0), "seed {seed}");
            }
        }
        let (mut chain, mut moved, mut spare) = (draft.finish(), Draft::default(), Pool::empty(pool.page_size()));
        pool.give(1, &mut spare);
        let len = random.u32(1..=expected.len() as u32);
        chain.cut_to_size(len, &mut spare);
        let spare_after = 1 + chain.pages_within(len) - spare.pages_for(len, 0);
        chain.drain(len, Some(&mut moved), &mut spare);
        assert_eq!(spare.free_pages(), spare_after, "seed {seed}");
        let moved = moved.finish();
        assert!(moved.view(len) == expected[..len as usize], "seed {seed}");
        assert!(chain.view(u32::MAX) == expected[len as usize..], "seed {seed}");
        [moved, chain].into_iter().for_each(|chain| chain.free(&mut pool));
        assert_eq!(pool.free_pages() + spare.free_pages(), pages, "seed {seed}");
    }
}
