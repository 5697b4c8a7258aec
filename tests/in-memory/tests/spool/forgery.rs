//! Alters the image of a spool and mends its checksums, by the format's page alone. The fuzzer uses this file too.

pub fn word(bytes: &[u8], index: usize) -> u32 {
    u32::from_le_bytes(bytes[4 * index..][..4].try_into().unwrap())
}

pub fn set_word(bytes: &mut [u8], index: usize, word: u32) {
    bytes[4 * index..][..4].copy_from_slice(&word.to_le_bytes());
}

pub fn mend_header(segment: &mut [u8]) {
    set_word(segment, 11, crc32c::crc32c(&segment[..44]));
}

/// The segments of an intact image that have a header.
pub fn segments(image: &mut [u8]) -> impl Iterator<Item = &mut [u8]> {
    let len = word(image.chunks(4096).find(|chunk| chunk.starts_with(b"batchspl")).unwrap(), 4);
    image.chunks_mut(len as usize).filter(|segment| segment.starts_with(b"batchspl"))
}

/// Has `change` alter each frame of an intact image, but for its first word.
pub fn forge(image: &mut [u8], mut change: impl FnMut(&mut [u8])) {
    for segment in segments(image) {
        let (write_size, id, number) = (word(segment, 3) as usize >> 16, word(segment, 6), word(segment, 7));
        let mut at = 48_usize.next_multiple_of(write_size);
        while let Some(&kind @ 0xf9..=0xfd) = segment.get(at) {
            let len = word(&segment[at..], 0) as usize >> 8 & 0x7f_ffff;
            let frame = &mut segment[at..][..len + 20];
            change(&mut frame[4..len + 16]);
            let place = [number.to_le_bytes(), (at as u32).to_le_bytes()].concat();
            let check = crc32c::crc32c_append(id, &[&place, &frame[..12]].concat());
            set_word(frame, 3, check);
            let crc = crc32c::crc32c_append(check, &frame[16..][..len]);
            set_word(&mut frame[16 + len..], 0, crc);
            at += len + 20;
            if kind <= 0xfa || segment[at] == 0xff {
                at = at.next_multiple_of(write_size);
            }
        }
    }
}
