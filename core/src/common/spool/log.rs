//! The ring of segments: appending commits, reading runs back, and reusing the segments that are settled.

use core::mem;

use super::format::{FRAME_OVERHEAD, FrameHeader, Layout, Position, Protocol, SPARE_SEGMENTS, SegmentHeader, kind};
use super::job::{BootClock, Commit, Read, Room};
use super::medium::{Frame, Medium};
use super::recovery::{Head, Recovered, recover};
use super::{Ordinal, Storage};
use crate::Bytes;
use crate::common::errors::SpoolFailure;
use crate::common::pool::{Chain, Draft, Paged, Pool};

/// How often the log is opened, while its newest state reads differently each time.
const OPEN_ATTEMPTS: u8 = 16;

pub(crate) struct Log<S> {
    head: Head,
    /// The oldest segment that holds a record which is not settled.
    oldest: u32,
    /// The head segment has a state from this boot.
    has_state: bool,
    /// The last commit failed.
    has_failed: bool,
    /// Where the next read starts to look, if it wants no record before `read_end`.
    read_at: Position,
    read_end: Ordinal,
    /// The end of the log when it was opened. Later records are this boot's.
    boot_first: Ordinal,
    /// What the last search for a boot's clock has found.
    clock: BootClock,
    medium: Medium<S>,
}

/// What a log held when it was opened.
#[derive(Clone, Copy)]
pub(crate) struct Contents {
    pub end: Ordinal,
    /// How many damaged headers and frames were met.
    pub damage: u32,
    /// The newest state is damaged, so records may have been sent that no state names.
    pub is_state_lost: bool,
    state: Option<Frame>,
}

impl<S: Storage> Log<S> {
    /// A log that has yet to be opened. If the medium is blank, the new log gets this `id`.
    #[inline(always)]
    pub fn new(storage: S, protocol: Protocol, id: u32) -> Self {
        Self {
            head: Head::default(),
            oldest: 0,
            has_state: false,
            has_failed: false,
            read_at: Position::default(),
            read_end: Ordinal::default(),
            boot_first: Ordinal::default(),
            clock: BootClock::default(),
            medium: Medium::new(storage, protocol, id),
        }
    }

    pub async fn open(&mut self) -> Result<Contents, SpoolFailure> {
        let found = recover(&mut self.medium).await?;
        let is_state_lost = found.is_state_lost();
        let Recovered { head, oldest, state, damage, .. } = found;
        self.head = head;
        self.oldest = oldest;
        self.read_end = head.end;
        self.boot_first = head.end;
        Ok(Contents { end: head.end, damage, is_state_lost, state })
    }

    pub fn layout(&self) -> Layout {
        self.medium.layout
    }

    /// Reads the newest state into `pages`. Gives its bytes, their length, and the end of the log when it was written.
    pub async fn read_state(&mut self, contents: &mut Contents, pages: &mut Pool) -> Option<(Chain, u32, Ordinal)> {
        for _ in 0..OPEN_ATTEMPTS {
            let frame = contents.state?;
            match self.load(&frame, pages).await {
                Some(payload) if payload.is_empty() => break,
                Some(payload) => return Some((payload, frame.header.len, frame.header.ordinal)),
                // A cut has left the state weak. It counts either as whole or as never written, but not as both.
                None => *contents = self.open().await.unwrap_or(*contents),
            }
        }
        contents.is_state_lost = true;
        None
    }

    /// The first record that the oldest segment can hold.
    pub async fn start(&mut self) -> Ordinal {
        for segment in self.oldest..self.head.at.segment + 1 {
            if let Some(first) = self.first_of(segment).await {
                return first;
            }
        }
        self.head.end
    }

    /// Frees the segments that hold no record from `floor` on. The floor must be durable.
    pub async fn reclaim(&mut self, floor: Ordinal) -> Room {
        let grows_at;
        (self.oldest, grows_at) = self.locate(floor, self.oldest).await;
        let (layout, Position { segment, offset }) = (&self.medium.layout, self.head.at);
        let usable = layout.segment_len - layout.first_offset();
        let in_head = if self.head.is_used { layout.segment_len - offset } else { usable };
        let after_head = self.last_for_records().checked_sub(segment);
        Room {
            bytes: after_head.map_or(0, |count| u64::from(count) * u64::from(usable) + u64::from(in_head)),
            grows_at,
        }
    }

    pub async fn commit(&mut self, commit: &Commit) -> Result<Room, SpoolFailure> {
        let has_records = commit.frames > 0;
        let padding = if self.medium.is_flash() { self.medium.layout.write_size - 1 } else { 0 };
        let len = commit.control_len + commit.records_len + 4 * u32::from(commit.frames) + padding + FRAME_OVERHEAD;
        let has_failed = mem::replace(&mut self.has_failed, true);
        if self.head.at.offset + len > self.medium.layout.segment_len
            || has_records && self.head.at.segment > self.last_for_records()
        {
            self.open_segment(has_records, has_failed).await?;
        }
        // If the commit fails, nothing more is written to its segment.
        let mut at = self.head.at;
        self.head.at.offset = self.medium.layout.segment_len;
        let writes_state = commit.has_new_state || !self.has_state;
        if writes_state {
            self.head.serial = self.head.serial.wrapping_add(1);
            self.head.state_serial = self.head.serial;
        }
        let (mut control, mut records) =
            (commit.control.view(commit.control_len), commit.records.view(commit.records_len));
        for index in 0..=commit.frames {
            let (header, own_len) = match (index < commit.frames, writes_state) {
                (true, _) => next_entry(&mut control),
                (false, true) => (self.closing_header(kind::STATE, control.len() as u32, commit.end), u32::MAX),
                (false, false) => (self.closing_header(kind::END, 0, commit.end), 0),
            };
            // A cut may leave every word of one write weak. A commit that has counted once must not lose records later.
            if self.medium.is_flash() && header.ends_commit() {
                self.medium.storage.sync().await?;
                at.offset = self.medium.layout.align(at.offset);
            }
            let own = control.split_to(own_len as usize);
            let parts = [own, records.split_to(header.len as usize - own.len())];
            self.medium.write_frame(&mut at, FrameHeader { begins_commit: index == 0, ..header }, parts).await?;
        }
        self.medium.storage.sync().await?;
        self.head.at.offset = self.medium.layout.align(at.offset);
        self.head.end = commit.end;
        self.head.is_used = true;
        self.has_state = true;
        self.has_failed = false;
        self.boot_first = self.boot_first.max(commit.floor);
        if commit.has_clock {
            self.clock = BootClock::default();
        }
        Ok(self.reclaim(commit.floor).await)
    }

    /// Adds an empty commit, if this boot has written any. That shows the last commit to have been finished, so that
    /// later damage to it is not taken for a loss of power.
    pub async fn seal(&mut self) {
        let mut at = self.head.at;
        if self.has_state && at.offset + FRAME_OVERHEAD <= self.medium.layout.segment_len {
            let header = self.closing_header(kind::END, 0, self.head.end);
            if self.medium.write_frame(&mut at, header, [Bytes::EMPTY; 2]).await.is_ok() {
                _ = self.medium.storage.sync().await;
            }
        }
    }

    pub async fn read(&mut self, read: &mut Read) {
        if read.wanted < self.read_end || !(self.oldest..=self.head.at.segment).contains(&self.read_at.segment) {
            self.read_at = self.start_of(self.oldest);
        }
        read.first = self.head.end;
        read.end = self.head.end;
        self.read_end = self.head.end;
        while self.read_at.segment <= self.head.at.segment {
            // Runs from `limit` on belong to an unfinished commit, and their ordinals have been given out again.
            let (segment, limit) = self.locate(read.wanted, self.read_at.segment).await;
            if segment != self.read_at.segment {
                self.read_at = self.start_of(segment);
            }
            while let Some(frame) = self.medium.next_frame(&mut self.read_at).await {
                let header = frame.header;
                if header.is_run()
                    && (header.ordinal < header.run_end() && read.wanted < header.run_end())
                    && header.run_end() <= limit
                    && let Some(payload) = self.load(&frame, &mut read.pages).await
                {
                    read.payload = payload;
                    read.len = header.len;
                    read.first = header.ordinal;
                    read.end = header.run_end();
                    read.is_undated = header.kind == kind::UNDATED_RUN;
                    self.read_end = read.end;
                    if read.is_undated && read.first < self.boot_first {
                        self.find_clock(read.first).await;
                        read.origin = self.clock.origin;
                    }
                    return;
                }
            }
            self.read_at = self.start_of(segment + 1);
        }
    }

    /// Reads the payload of `frame`, unless it is damaged. Gives an empty chain if the `pages` are too few.
    async fn load(&mut self, frame: &Frame, pages: &mut Pool) -> Option<Chain> {
        let mut draft = Draft::default();
        let fits = pages.pages_for(frame.header.len, 0) <= pages.free_pages() && frame.header.len > 0;
        if self.medium.read_payload(frame, fits.then_some(Paged(&mut draft, pages))).await && frame.header.len > 0 {
            return Some(draft.finish());
        }
        draft.free(pages);
        None
    }

    /// Sets `clock` to cover `ordinal`, which has just been read. A boot's clock is stored after its undated runs.
    async fn find_clock(&mut self, ordinal: Ordinal) {
        if self.clock.covers(ordinal) {
            return;
        }
        self.clock = BootClock { first: ordinal, end: self.boot_first, origin: None };
        let mut at = self.read_at;
        while at.segment <= self.head.at.segment {
            match self.medium.next_frame(&mut at).await {
                None => at = self.start_of(at.segment + 1),
                Some(frame) if frame.header.kind == kind::CLOCK && ordinal < frame.header.ordinal => {
                    let Some(words) = self.medium.read_words(&frame).await else { continue };
                    match BootClock::from_words(frame.header.ordinal, words) {
                        found if found.covers(ordinal) => self.clock = found,
                        later => self.clock.end = later.first,
                    }
                    return;
                }
                Some(_) => {}
            }
        }
    }

    /// Moves the head to an empty segment.
    async fn open_segment(&mut self, has_records: bool, has_failed: bool) -> Result<(), SpoolFailure> {
        let (head, last_for_records) = (self.head.at.segment, self.last_for_records());
        let last = if has_records { last_for_records } else { last_for_records + SPARE_SEGMENTS };
        // A segment that has failed may be worn out, so it is passed over while there is room.
        let moves_on = self.head.is_used || has_failed && head < last_for_records;
        let number = match head + u32::from(moves_on) {
            number if number <= last => number,
            _ if has_records => return Err(SpoolFailure::Full),
            // The two spare segments hold only states, so they can take turns for as long as the spool is full.
            _ => head - 1,
        };
        self.head.at = Position { segment: number, offset: self.medium.layout.segment_len };
        self.head.is_used = false;
        self.head.serial = self.head.serial.wrapping_add(1);
        self.has_state = false;
        let (serial, first, oldest) = (self.head.serial, self.head.end, self.oldest);
        self.medium
            .open_segment(SegmentHeader { number, serial, first, oldest, ..self.medium.common_header() })
            .await?;
        self.head.at = self.start_of(number);
        Ok(())
    }

    /// The last segment from `from` on that starts no later than `ordinal`, and the ordinal at which the next starts.
    async fn locate(&mut self, ordinal: Ordinal, from: u32) -> (u32, Ordinal) {
        let mut found = from;
        for segment in from + 1..self.head.at.segment + 1 {
            match self.first_of(segment).await {
                Some(first) if first > ordinal => return (found, first),
                Some(_) => found = segment,
                None => {}
            }
        }
        (found, self.head.end)
    }

    async fn first_of(&mut self, segment: u32) -> Option<Ordinal> {
        self.medium.segment_header(segment).await.filter(|header| header.number == segment).map(|header| header.first)
    }

    fn closing_header(&self, kind: u8, len: u32, end: Ordinal) -> FrameHeader {
        FrameHeader { kind, begins_commit: true, len, ordinal: end, detail: self.head.state_serial }
    }

    fn start_of(&self, segment: u32) -> Position {
        Position { segment, offset: self.medium.layout.first_offset() }
    }

    fn last_for_records(&self) -> u32 {
        self.oldest + self.medium.layout.segments - 1 - SPARE_SEGMENTS
    }
}

/// Takes a frame's header off the front of a commit's control bytes. Gives it, and how much of its payload follows there.
fn next_entry(control: &mut Bytes<'_>) -> (FrameHeader, u32) {
    let mut words = [[0; 4]; 4];
    control.read(words.as_flattened_mut());
    FrameHeader::from_words(&words)
}
