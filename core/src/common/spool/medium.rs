//! Reads and writes checksummed headers and frames. It knows nothing of their order.

use super::format::{FRAME_HEADER_LEN, FRAME_OVERHEAD, FrameHeader, Layout, Position, Protocol, SegmentHeader, Word};
use super::{Storage, StorageError};
use crate::Bytes;
use crate::common::pool::Paged;

/// A frame whose header is intact.
#[derive(Clone, Copy, Default)]
pub(super) struct Frame {
    pub header: FrameHeader,
    pub at: Position,
    /// The header's checksum, from which the payload's goes on.
    check: u32,
}

pub(super) struct Medium<S> {
    pub layout: Layout,
    pub protocol: Protocol,
    pub id: u32,
    /// Holds a header, or a piece of what is searched or checked.
    words: [Word; 12],
    pub storage: S,
}

const CHUNK_LEN: u32 = size_of::<[Word; 12]>() as u32;

impl<S: Storage> Medium<S> {
    #[inline(always)]
    pub fn new(storage: S, protocol: Protocol, id: u32) -> Self {
        Self { layout: Layout::of(storage.geometry()), protocol, id, words: [[0; 4]; 12], storage }
    }

    /// Each kind of storage gives a constant here, so a firmware links none of the rules for a disk.
    #[inline(always)]
    pub fn is_flash(&self) -> bool {
        self.storage.geometry().erase_size.is_some()
    }

    /// A header with the fields that all of this spool's segments share.
    pub fn common_header(&self) -> SegmentHeader {
        SegmentHeader::new(&self.layout, self.protocol, self.id)
    }

    /// The header in the slot of `segment`, if that is intact. It may be another segment's, or of another format.
    pub async fn segment_header(&mut self, segment: u32) -> Option<SegmentHeader> {
        self.read_chunk(Position { segment, offset: 0 }, CHUNK_LEN).await?;
        SegmentHeader::from_words(&self.words).filter(|_| self.words[11] == self.segment_check())
    }

    /// Erases the slot of the segment, and makes `header` durable there.
    pub async fn open_segment(&mut self, header: SegmentHeader) -> Result<(), StorageError> {
        let address = self.address(Position { segment: header.number, offset: 0 });
        self.words = header.to_words();
        self.words[11] = self.segment_check();
        self.storage.erase(address, self.layout.segment_len).await?;
        self.storage.write(address, self.words.as_flattened()).await?;
        self.storage.sync().await
    }

    /// Finds the first frame with an intact header from `at` to the end of its segment, and moves `at` past it.
    pub async fn next_frame(&mut self, at: &mut Position) -> Option<Frame> {
        while at.offset + FRAME_OVERHEAD <= self.layout.segment_len {
            if self.read_chunk(*at, FRAME_HEADER_LEN).await.is_none() {
                at.offset += 1;
                continue;
            }
            let (header, check) = FrameHeader::from_words(self.words.first_chunk()?);
            let end = at.offset + FRAME_OVERHEAD + header.len;
            if FrameHeader::is_kind(header.kind) && end <= self.layout.segment_len && check == self.frame_check(*at) {
                let frame = Frame { header, at: *at, check };
                at.offset = if header.ends_commit() { self.layout.align(end) } else { end };
                return Some(frame);
            }
            let mut rest = self.words.as_flattened()[1..FRAME_HEADER_LEN as usize].iter();
            at.offset += rest.position(|&byte| FrameHeader::is_kind(byte)).map_or(FRAME_HEADER_LEN, |it| it as u32 + 1);
        }
        None
    }

    /// Whether the payload of `frame` is intact. Given `pages` that have room for it, this also copies it there.
    pub async fn read_payload(&mut self, frame: &Frame, mut pages: Option<Paged<'_>>) -> bool {
        let mut at = Position { offset: frame.at.offset + FRAME_HEADER_LEN, ..frame.at };
        let (end, mut crc) = (at.offset + frame.header.len, frame.check);
        while at.offset < end {
            let address = self.address(at);
            let room = match &mut pages {
                Some(Paged(draft, pool)) => draft.extend(end - at.offset, pool),
                None => &mut self.words.as_flattened_mut()[..CHUNK_LEN.min(end - at.offset) as usize],
            };
            if room.is_empty() || self.storage.read(address, room).await.is_err() {
                return false;
            }
            crc = self.storage.crc32c(crc, room);
            at.offset += room.len() as u32;
        }
        self.read_chunk(at, 4).await.is_some() && self.words[0] == crc.to_le_bytes()
    }

    /// The payload of `frame`, if that is intact and has three words.
    pub async fn read_words(&mut self, frame: &Frame) -> Option<[u32; 3]> {
        (frame.header.len == 12 && self.read_payload(frame, None).await).then_some(())?;
        self.read_chunk(Position { offset: frame.at.offset + FRAME_HEADER_LEN, ..frame.at }, 12).await?;
        Some(self.words.first_chunk()?.map(u32::from_le_bytes))
    }

    /// Writes a frame at `at`, and moves `at` past it. The payload is the `parts`, one after the other.
    pub async fn write_frame(
        &mut self,
        at: &mut Position,
        header: FrameHeader,
        mut parts: [Bytes<'_>; 2],
    ) -> Result<(), StorageError> {
        self.words[..4].copy_from_slice(&header.to_words(0));
        let mut crc = self.frame_check(*at);
        self.words[3] = crc.to_le_bytes();
        let mut address = self.address(*at);
        at.offset += FRAME_OVERHEAD + header.len;
        let mut chunk = self.words[..4].as_flattened();
        loop {
            self.storage.write(address, chunk).await?;
            address += chunk.len() as u64;
            let Some(next) = parts.iter_mut().find_map(|part| part.next_chunk(usize::MAX)) else { break };
            crc = self.storage.crc32c(crc, next);
            chunk = next;
        }
        self.words[0] = crc.to_le_bytes();
        self.storage.write(address, &self.words[0]).await
    }

    /// Whether nothing has been written from `at` to the end of its segment.
    pub async fn is_blank(&mut self, mut at: Position) -> bool {
        let blank = if self.is_flash() { 0xff } else { 0 };
        while at.offset < self.layout.segment_len {
            let len = CHUNK_LEN.min(self.layout.segment_len - at.offset);
            if !self.read_chunk(at, len).await.is_some_and(|bytes| bytes.iter().all(|&byte| byte == blank)) {
                return false;
            }
            at.offset += len;
        }
        true
    }

    #[inline(never)]
    pub fn address(&self, at: Position) -> u64 {
        let slot = at.segment.checked_rem(self.layout.segments).unwrap_or(0);
        u64::from(slot) * u64::from(self.layout.segment_len) + u64::from(at.offset)
    }

    async fn read_chunk(&mut self, at: Position, len: u32) -> Option<&[u8]> {
        let address = self.address(at);
        let bytes = self.words.as_flattened_mut().get_mut(..len as usize)?;
        self.storage.read(address, bytes).await.ok()?;
        Some(bytes)
    }

    fn segment_check(&self) -> Word {
        self.storage.crc32c(0, self.words[..11].as_flattened()).to_le_bytes()
    }

    /// The checksum of the frame header in `words`. It covers the frame's place, so a frame of an earlier lap fails it.
    fn frame_check(&self, at: Position) -> u32 {
        let [first, ordinal, detail, ..] = self.words;
        let checked = [at.segment.to_le_bytes(), at.offset.to_le_bytes(), first, ordinal, detail];
        self.storage.crc32c(self.id, checked.as_flattened())
    }
}
