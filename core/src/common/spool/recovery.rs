//! Finding the end of the log and its newest state at a start, and making a new log.

use super::format::{FRAME_OVERHEAD, LATE, Position, Protocol, SegmentHeader, kind};
use super::medium::{Frame, Medium};
use super::{Ordinal, Storage};
use crate::common::errors::SpoolFailure;

/// The serial of the first of a new spool's two headers.
const FIRST_SERIAL: u32 = 1;

/// The segment that is written to.
#[derive(Clone, Copy, Default)]
pub(super) struct Head {
    /// Where the next commit goes. It is the end of the segment if nothing more may be written there.
    pub at: Position,
    /// The segment holds records or a state that count, so it must not be erased.
    pub is_used: bool,
    /// The ordinal after the last stored record.
    pub end: Ordinal,
    /// The last serial that was given out.
    pub serial: u32,
    /// The serial of the newest state.
    pub state_serial: u32,
}

/// What a start has found.
#[derive(Default)]
pub(super) struct Recovered {
    pub head: Head,
    /// No older segment is needed.
    pub oldest: u32,
    /// The newest state that is intact.
    pub state: Option<Frame>,
    /// How many damaged headers and frames were met.
    pub damage: u32,
    /// The highest ordinal that the segment being scanned has used. No run behind an accepted commit may have it again.
    runs_end: Ordinal,
}

impl Recovered {
    /// Takes in the last frame of a commit that counts.
    fn accept(&mut self, end: Frame) {
        let (at, serial) = (self.head.at, end.header.detail);
        let end_ordinal = end.header.ordinal.max(self.runs_end);
        self.head = Head { at, is_used: true, end: end_ordinal, serial, state_serial: serial };
        if end.header.kind == kind::STATE {
            self.state = Some(end);
        }
    }

    /// Whether a newer state than the one that was found has been written.
    pub fn is_state_lost(&self) -> bool {
        self.head.state_serial != self.state.map_or(0, |state| state.header.detail)
    }
}

/// Makes an empty spool on `storage`, whatever that holds. A spool that was there is lost.
///
/// A medium that is blank needs no formatting. Encrypted flash does, because it never reads as blank. `id` should be
/// random. It keeps the bytes of a record from being taken for the spool's own.
pub async fn format(storage: impl Storage, id: u32) -> Result<(), SpoolFailure> {
    let mut medium = Medium::new(storage, Protocol::Any, id);
    medium.layout.check()?;
    for segment in 0..medium.layout.segments {
        let address = medium.address(Position { segment, offset: 0 });
        medium.storage.erase(address, medium.layout.segment_len).await?;
        // A disk erases nothing.
        if medium.segment_header(segment).await.is_some() {
            medium.storage.write(address, &[0; 4]).await?;
            medium.storage.sync().await?;
        }
    }
    create(&mut medium).await
}

/// Writes two segment headers, so that damage to one never makes the spool unknown.
async fn create<S: Storage>(medium: &mut Medium<S>) -> Result<(), SpoolFailure> {
    for serial in FIRST_SERIAL..FIRST_SERIAL + 2 {
        // A file starts with a header. Flash gets both at its end, where other data is least likely to be.
        let number = medium.layout.segments + serial - 2 - u32::from(medium.is_flash());
        medium.open_segment(SegmentHeader { number, serial, oldest: number, ..medium.common_header() }).await?;
    }
    Ok(())
}

pub(super) async fn recover<S: Storage>(medium: &mut Medium<S>) -> Result<Recovered, SpoolFailure> {
    // A file that has been cut short or extended keeps the layout that it was made with.
    if !medium.is_flash()
        && let Some(header) = medium.segment_header(0).await
    {
        medium.layout.segment_len = header.segment_len;
        medium.layout.segments = header.segments;
        header.check(&medium.common_header())?;
    }
    medium.layout.check()?;
    let mut found = Recovered::default();
    // Nothing else would show that a file has lost its newest segments.
    found.damage += u32::from(!medium.is_flash() && medium.storage.geometry().capacity < medium.layout.size());
    // It is a loop so that the search is awaited in one place. A second place takes flash.
    let mut is_new = false;
    let newest = loop {
        let newest = newest_header(medium, u32::MAX).await?;
        if is_new || !is_unmade(medium, newest).await {
            break newest.ok_or(if is_new { SpoolFailure::Storage } else { SpoolFailure::NotASpool })?;
        }
        // A file is formatted as it is made, so one that is blank has lost its contents.
        found.damage += u32::from(!medium.is_flash());
        create(medium).await?;
        is_new = true;
    };
    medium.id = newest.id;
    let (mut head, mut next) = (None::<Head>, Some(newest));
    let (mut serial, mut state_serial) = (0, 0);
    // The newest segment has no state if its first commit was cut or is damaged.
    while let Some(header) = next {
        found.head = Head { end: header.first, serial: header.serial, ..Head::default() };
        scan(medium, header.number, &mut found).await;
        let is_head_known = head.is_some_and(|head| head.is_used);
        if !is_head_known && medium.segment_header(header.number + 1).await.is_none() {
            scan_without_header(medium, header.number + 1, &mut found).await;
        }
        // A header that no commit follows may be weak. So it counts for nothing, and its segment is erased again.
        if head.is_none() || !is_head_known && found.head.is_used {
            if head.is_some() || !found.head.is_used {
                found.head.at.offset = medium.layout.segment_len;
            }
            head = Some(found.head);
            found.oldest = header.oldest;
        }
        serial = found.head.serial.max(serial);
        state_serial = found.head.state_serial.max(state_serial);
        next = if found.state.is_some() { None } else { newest_header(medium, header.serial).await? };
    }
    found.head = Head { serial, state_serial, ..head.unwrap_or_default() };
    // The first header stays until the log comes round to it, so that no series of cuts leaves the medium without one.
    found.head.is_used |= serial == FIRST_SERIAL;
    found.damage += u32::from(found.is_state_lost());
    Ok(found)
}

/// Whether the medium is blank, but for what a cut during [`create`] leaves on a flash.
async fn is_unmade<S: Storage>(medium: &mut Medium<S>, newest: Option<SegmentHeader>) -> bool {
    let first = medium.layout.segments - 2;
    let unchecked = match newest {
        None if medium.is_flash() => first..first + 2,
        None => 0..0,
        // The first header may be weak, unless anything has been written after it.
        Some(header) if medium.is_flash() && header.serial == FIRST_SERIAL => first..first + 1,
        Some(_) => return false,
    };
    for segment in 0..medium.layout.segments {
        if !unchecked.contains(&segment) && !medium.is_blank(Position { segment, offset: 0 }).await {
            return false;
        }
    }
    true
}

/// Makes `segment` the head if it holds newer commits, although its header is damaged.
async fn scan_without_header<S: Storage>(medium: &mut Medium<S>, segment: u32, found: &mut Recovered) {
    let before = found.head;
    scan(medium, segment, found).await;
    found.head.at.offset = medium.layout.segment_len;
    match found.head.is_used {
        true => found.damage += 1,
        false => found.head = before,
    }
}

/// The intact header with the highest serial under `below`.
async fn newest_header<S: Storage>(medium: &mut Medium<S>, below: u32) -> Result<Option<SegmentHeader>, SpoolFailure> {
    let mut newest = None::<SegmentHeader>;
    for slot in 0..medium.layout.segments {
        let Some(header) = medium.segment_header(slot).await else { continue };
        header.check(&medium.common_header())?;
        let is_in_place = header.number.checked_rem(header.segments) == Some(slot)
            && header.number < u32::MAX / 2
            && header.number.wrapping_sub(header.oldest) < header.segments;
        if is_in_place && header.serial < below && newest.is_none_or(|newest| header.serial > newest.serial) {
            newest = Some(header);
        }
    }
    Ok(newest)
}

/// Takes in the commits of `segment` that are newer than the head's serial, and makes that segment the head.
async fn scan<S: Storage>(medium: &mut Medium<S>, segment: u32, found: &mut Recovered) {
    let mut at = Position { segment, offset: medium.layout.first_offset() };
    found.head.at = at;
    found.head.is_used = false;
    found.runs_end = found.head.end;
    let mut last = LastCommit { runs_end: found.head.end, ..LastCommit::default() };
    while let Some(frame) = medium.next_frame(&mut at).await {
        // Only a disk goes on behind an unfinished commit. On flash, its last words may read otherwise next time.
        if !medium.is_flash() {
            found.head.at.offset = medium.layout.align(at.offset);
        }
        let is_stale = frame.header.ends_commit() && frame.header.detail < found.head.serial;
        if is_stale || !medium.read_payload(&frame, None).await {
            continue;
        }
        if !medium.is_flash() {
            last.take_from_disk(frame, found);
        } else if frame.header.ends_commit() {
            found.head.at = at;
            found.accept(frame);
        }
        if frame.header.is_run() {
            found.runs_end = found.runs_end.max(frame.header.run_end());
        }
    }
    if last.has_strays || medium.is_flash() && !medium.is_blank(found.head.at).await {
        found.head.at.offset = medium.layout.segment_len;
    }
}

/// What a scan knows of the last commit that it has met on a disk. A loss of power may have kept any part of that.
#[derive(Default)]
struct LastCommit {
    /// Where its intact runs end.
    runs_end: Ordinal,
    /// Where its first run lies, if it begins with a clock.
    after_clock: u32,
    /// A run is missing before `runs_end`.
    has_hole: bool,
    /// It has intact frames that do not count, so no other commit may follow in its segment.
    has_strays: bool,
    /// Its last frame, if that is intact but the commit has a hole.
    unproven_end: Option<Frame>,
}

impl LastCommit {
    fn take_from_disk(&mut self, frame: Frame, found: &mut Recovered) {
        let header = frame.header;
        let is_late = header.is_run() && header.detail >= LATE;
        if header.begins_commit {
            // The commit before was finished, so a hole in it is damage.
            self.unproven_end.into_iter().for_each(|end| found.accept(end));
            *self = Self {
                runs_end: if header.kind == kind::CLOCK { found.head.end } else { header.ordinal },
                ..Self::default()
            };
        }
        if header.kind == kind::CLOCK {
            self.after_clock = frame.at.offset + FRAME_OVERHEAD + header.len;
            return;
        } else if frame.at.offset == self.after_clock {
            // A commit's first run may skip the ordinals of records that were sent unstored.
            self.runs_end = header.ordinal;
        }
        self.has_hole |= header.ordinal != self.runs_end;
        self.has_strays = self.has_hole || is_late;
        if header.is_run() {
            self.runs_end = header.run_end();
            // The run stays readable, so its ordinals cannot be given out again in this segment.
            if !self.has_strays {
                found.head.end = self.runs_end;
                found.head.is_used = true;
            }
        } else if self.has_hole {
            self.unproven_end = Some(frame);
            found.head.serial = header.detail;
        } else {
            found.accept(frame);
        }
    }
}
