//! Files that come back torn, cut short or with zeros.

use std::fs;
use std::ops::Range;

use batchling_std::spool::inspect;

use super::{BLOCK, SEGMENT, SIZE, Site, close, commit, offset_of, readings};

/// A spool with 120 records in several segments.
fn stored() -> (Vec<String>, Vec<u8>) {
    let (site, values) = (Site::new(), readings(120));
    site.store(&values, 10);
    (values, site.bytes())
}

#[test]
#[ignore = "slow; `tests/run spool-files` runs it"]
fn a_last_commit_that_is_cut_at_any_byte_costs_nothing_that_was_synced() {
    let (site, values) = (Site::new(), crate::numbers(3));
    let producer = site.offline().spool_size(64 << 10).connect().unwrap();
    commit(&producer, &values[..2]);
    let before = site.bytes();
    commit(&producer, &values[2..]);
    let after = site.bytes();
    close(&producer);

    let written = Vec::from_iter((0..after.len()).filter(|&at| before[at] != after[at]));
    let (first, last) = (written[0], written[written.len() - 1]);
    assert!((40..BLOCK).contains(&(last - first)));
    for cut in first..=last {
        fs::write(&site.path, [&after[..cut], &before[cut..]].concat()).unwrap();
        if cut % 16 == 0 || cut == last {
            let (delivered, status) = site.drain();
            assert!(delivered.len() >= 2 && values.starts_with(&delivered), "cut at {cut}: {delivered:?}");
            assert_eq!(status.damage, 0, "cut at {cut}");
        } else {
            let status = close(&site.offline().connect().unwrap());
            assert!((2..=3).contains(&status.records) && status.damage == 0, "cut at {cut}: {status:?}");
        }
    }
}

/// Drains `bytes`. Checks that what arrives is all of `values` but the `lost`, and that the spool works again.
#[track_caller]
fn assert_drains(bytes: &[u8], values: &[String], lost: Range<usize>) -> (u32, u64) {
    let site = Site::holding(bytes);
    let found = inspect(&site.path).unwrap();
    let (delivered, status) = site.drain();
    assert_eq!(delivered, [&values[..lost.start], &values[lost.end..]].concat());
    assert_eq!((found.records, found.damage, found.lost), (delivered.len() as u64, status.damage, status.lost));

    site.store(&values[..1], 1);
    let (delivered, later) = site.drain();
    assert_eq!((&*delivered, later.damage, site.bytes().len() as u64), (&values[..1], 0, SIZE));
    (status.damage, status.lost)
}

/// The values that have a byte in `range` of the file.
fn values_in(range: Range<usize>, values: &[String], bytes: &[u8]) -> Range<usize> {
    let before = |end| values.partition_point(|value| offset_of(value, bytes) < end);
    before(range.start)..before(range.end)
}

#[test]
fn a_block_of_zeros_costs_its_records_and_they_are_counted() {
    let (values, mut bytes) = stored();
    let block = offset_of(&values[45], &bytes) / BLOCK * BLOCK;
    let lost = values_in(block..block + BLOCK, &values, &bytes);
    bytes[block..block + BLOCK].fill(0);
    assert_eq!(assert_drains(&bytes, &values, lost.clone()), (1, lost.len() as u64));
}

#[test]
#[ignore = "slow; `tests/run spool-files` runs it"]
fn a_segment_header_of_zeros_costs_no_record() {
    let (values, bytes) = stored();
    for value in [0, 60, 119] {
        let (mut bytes, header) = (bytes.clone(), offset_of(&values[value], &bytes) / SEGMENT * SEGMENT);
        bytes[header..header + BLOCK].fill(0);
        assert_eq!(assert_drains(&bytes, &values, 0..0).1, 0);
    }
}

/// Such a file is the same as one whose last commits were never made, so no damage can be reported.
#[test]
fn a_tail_of_zeros_leaves_the_records_before_it() {
    let (values, mut bytes) = stored();
    let tail = offset_of(&values[75], &bytes) / BLOCK * BLOCK;
    let lost = values_in(tail..bytes.len(), &values, &bytes);
    bytes[tail..].fill(0);
    assert_drains(&bytes, &values, lost);
}

#[test]
fn a_file_that_is_cut_short_reports_damage_and_gets_its_size_back() {
    let (values, bytes) = stored();
    for len in [offset_of(&values[75], &bytes) / BLOCK * BLOCK, bytes.len() - 1] {
        let lost = values_in(len..bytes.len(), &values, &bytes);
        assert_eq!(assert_drains(&bytes[..len], &values, lost).0, 1);
    }
}

#[test]
fn a_file_of_zeros_starts_empty_and_reports_damage() {
    assert_eq!(assert_drains(&[0; SIZE as usize], &readings(1), 0..1), (1, 0));
}
