//! Making a spool's file, and refusing what is not one.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use batchling_std::spool::Failure;
use batchling_std::{Error, Producer};
use crc_fast::CrcAlgorithm;

use super::{SEGMENT, SIZE, Site, close, readings};

/// Made by `printf 'a:1\nb:2\nc:3\n' | batchling produce -t readings -K: --spool FILE --spool-size 64K --no-wait`.
/// A release that cannot drain it strands the backlogs of its users.
const VERSION_1: &[u8] = include_bytes!("version-1.spool");

#[test]
fn a_new_file_is_private_and_takes_all_its_space() {
    let site = Site::new();
    site.store(&[], 1);
    let file = fs::metadata(&site.path).unwrap();
    assert_eq!((file.len(), site.mode(), site.names()), (SIZE, 0o600, vec!["spool".into()]));
    assert!(file.blocks() * 512 >= SIZE);
}

#[test]
fn an_empty_file_becomes_a_spool() {
    let site = Site::holding("");
    site.set_mode(0o644);
    assert_eq!(site.store(&readings(2), 2).damage, 0);
    assert_eq!((site.bytes().len() as u64, site.mode()), (SIZE, 0o600));
    assert_eq!(site.drain().0, readings(2));
}

#[test]
fn a_making_that_was_cut_short_is_done_again() {
    let site = Site::new();
    fs::write(site.folder.path().join(".spool.batchling-new"), [7; 100_000]).unwrap();
    assert_eq!(site.store(&readings(1), 1).damage, 0);
    assert_eq!(site.names(), ["spool"]);
}

#[test]
fn a_link_is_followed_even_before_its_target_exists() {
    let site = Site::new();
    symlink("target", &site.path).unwrap();
    site.store(&readings(2), 2);
    assert_eq!(site.drain().0, readings(2));
    assert!(site.path.is_symlink());
    assert_eq!(site.names(), ["spool", "target"]);
}

#[test]
fn a_spool_keeps_its_size_and_is_made_private() {
    let site = Site::new();
    site.store(&readings(2), 2);
    site.set_mode(0o664);
    for size in [1, SIZE / 2, SIZE * 2] {
        assert_eq!(close(&site.offline().spool_size(size).connect().unwrap()).records, 2);
        assert_eq!((site.bytes().len() as u64, site.mode()), (SIZE, 0o600));
    }
}

#[test]
fn a_file_that_is_not_a_spool_is_left_alone() {
    let mut zeros_then_text = vec![0; 100_000];
    zeros_then_text[90_000] = b'x';
    for bytes in [b"x".into(), vec![0; 100], "some notes\n".repeat(30_000).into_bytes(), zeros_then_text] {
        Site::holding(bytes).assert_refused(Failure::NotASpool);
    }
}

#[test]
fn a_folder_is_not_a_spool() {
    let site = Site::new();
    fs::create_dir(&site.path).unwrap();
    assert_eq!(site.offline().connect().unwrap_err(), Error::Spool(Failure::NotASpool));
}

#[test]
fn a_spool_that_cannot_be_made_leaves_nothing() {
    let site = Site::new();
    for (builder, failure) in [
        (site.offline().spool(site.folder.path().join("missing/spool")), Failure::NoAccess),
        (site.offline().spool_size((64 << 10) - 1), Failure::TooSmall),
        (site.offline().spool_size(1 << 60), Failure::NoSpace),
    ] {
        assert_eq!(builder.connect().unwrap_err(), Error::Spool(failure));
        assert_eq!(site.names(), [""; 0]);
    }
}

#[test]
fn a_size_needs_a_file() {
    let builder = Producer::builder(batchling_std::Config::new(Site::new().no_broker.address()));
    assert!(matches!(builder.spool_size(SIZE).connect(), Err(Error::Config(_))));
}

#[test]
fn a_file_of_version_1_drains() {
    let (values, status) = Site::holding(VERSION_1).drain();
    assert_eq!(values, ["1", "2", "3"]);
    assert_eq!(status.damage, 0);
}

#[test]
fn a_newer_version_is_left_alone() {
    let mut bytes = VERSION_1.to_vec();
    for segment in bytes.chunks_mut(SEGMENT).filter(|segment| segment.starts_with(b"batchspl")) {
        segment[8] = 2;
        let check = crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, &segment[..44]) as u32;
        segment[44..48].copy_from_slice(&check.to_le_bytes());
    }
    Site::holding(bytes).assert_refused(Failure::NewerVersion);
}
