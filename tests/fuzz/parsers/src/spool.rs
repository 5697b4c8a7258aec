//! A spool's reader, on stored images with edits that have valid checksums and edits that have not.
//!
//! An input is a byte that picks the image and the settings, and then edits of four bytes: what to change, an offset in
//! it, and the new byte.

#[path = "../../../in-memory/tests/spool/forgery.rs"]
mod forgery;

use batchling::spool::{self, Geometry, Storage, StorageError};

const FLASH: &[u8] = include_bytes!("../../../in-memory/tests/spool/images/kafka-1.flash");
const DISK: &[u8] = include_bytes!("../../../in-memory/tests/spool/images/kafka-1.disk");

/// An edit's first byte is the number of a frame, or from here on that of a segment's header.
const FIRST_HEADER: u8 = 64;
/// From here on an edit changes the image itself, as damage does.
const DAMAGE: u8 = 128;

/// The bytes of a medium.
pub struct Image {
    pub bytes: Vec<u8>,
    pub is_flash: bool,
}

impl Image {
    /// The disk's image is eight times as large, so few variants pick it.
    pub fn new(variant: u8, edits: &[u8]) -> Self {
        let is_flash = variant < 224;
        Self { bytes: edit(if is_flash { FLASH } else { DISK }, edits.as_chunks().0), is_flash }
    }
}

/// Opens the spool, and reads each of its records.
pub fn inspect(input: &[u8]) {
    let Some((&variant, edits)) = input.split_first() else { return };
    let image = Image::new(variant, edits);
    // A file that claims to be far longer costs a failed read for each missing byte. `spool_recovery` tries those.
    let [segment_len, segments] = [4, 5].map(|index| u64::from(forgery::word(&image.bytes, index)));
    if image.is_flash || segment_len * segments <= 2 * DISK.len() as u64 {
        _ = embassy_futures::block_on(spool::inspect(image));
    }
}

fn edit(image: &[u8], edits: &[[u8; 4]]) -> Vec<u8> {
    let apply = |target: u8, bytes: &mut [u8]| {
        for &[_, low, high, byte] in edits.iter().filter(|edit| edit[0] == target) {
            bytes[usize::from(u16::from_le_bytes([low, high])) % bytes.len()] = byte;
        }
    };
    let (mut image, mut frames) = (image.to_vec(), 0..FIRST_HEADER);
    forgery::forge(&mut image, |frame| frames.next().into_iter().for_each(|number| apply(number, frame)));
    for (segment, target) in forgery::segments(&mut image).zip(FIRST_HEADER..DAMAGE) {
        apply(target, &mut segment[8..44]);
        forgery::mend_header(segment);
    }
    image.chunks_mut(4096).zip(DAMAGE..=u8::MAX).for_each(|(block, target)| apply(target, block));
    image
}

impl Storage for Image {
    fn geometry(&self) -> Geometry {
        let (write_size, erase_size) = if self.is_flash { (8, Some(4096)) } else { (4096, None) };
        Geometry { capacity: self.bytes.len() as u64, write_size, erase_size }
    }

    async fn read(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), StorageError> {
        let stored = self.bytes.get(offset as usize..offset as usize + bytes.len());
        // A file may be shorter than its header says. Other data lies beyond a spool's flash.
        assert!(stored.is_some() || !self.is_flash, "a read at {offset} leaves the flash");
        bytes.copy_from_slice(stored.ok_or(StorageError)?);
        Ok(())
    }

    async fn write(&mut self, _offset: u64, _bytes: &[u8]) -> Result<(), StorageError> {
        panic!("an inspection has written")
    }

    async fn sync(&mut self) -> Result<(), StorageError> {
        Ok(())
    }

    async fn erase(&mut self, _offset: u64, _len: u32) -> Result<(), StorageError> {
        panic!("an inspection has erased")
    }

    fn crc32c(&self, crc: u32, bytes: &[u8]) -> u32 {
        crc32c::crc32c_append(crc, bytes)
    }
}
