//! Finding the end of the log and its newest state at a start, and making a new log.

use super::format::{LATE, Position, Protocol, SegmentHeader, kind};
use super::medium::{Frame, Medium};
use super::{Ordinal, Storage};
use crate::common::errors::SpoolFailure;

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
}

impl Recovered {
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
    for serial in 1..=2 {
        let number = medium.layout.segments + serial - 2;
        medium.open_segment(SegmentHeader { number, serial, oldest: number, ..medium.common_header() }).await?;
    }
    Ok(())
}

pub(super) async fn recover<S: Storage>(medium: &mut Medium<S>) -> Result<Recovered, SpoolFailure> {
    // A file that has been cut short or extended keeps the layout that it was made with.
    if !medium.layout.is_flash
        && let Some(header) = medium.segment_header(0).await
    {
        medium.layout.segment_len = header.segment_len;
        medium.layout.segments = header.segments;
        header.check(&medium.common_header())?;
    }
    medium.layout.check()?;
    let mut found = Recovered::default();
    // Nothing else would show that a file has lost its newest segments.
    found.damage += u32::from(!medium.layout.is_flash && medium.storage.geometry().capacity < medium.layout.size());
    let mut newest = newest_header(medium, u32::MAX).await?;
    if newest.is_none() {
        // A cut during `create` leaves anything in the last segment of a flash.
        for segment in 0..medium.layout.segments - u32::from(medium.layout.is_flash) {
            if !medium.is_blank(Position { segment, offset: 0 }).await {
                return Err(SpoolFailure::NotASpool);
            }
        }
        // A file is formatted as it is made, so one that is blank has lost its contents.
        found.damage += u32::from(!medium.layout.is_flash);
        create(medium).await?;
        newest = newest_header(medium, u32::MAX).await?;
    }
    let newest = newest.ok_or(SpoolFailure::Storage)?;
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
    found.damage += u32::from(found.is_state_lost());
    Ok(found)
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
async fn scan<S: Storage>(medium: &mut Medium<S>, segment: u32, Recovered { head, state, .. }: &mut Recovered) {
    let mut at = Position { segment, offset: medium.layout.first_offset() };
    head.at = at;
    head.is_used = false;
    let is_disk = !medium.layout.is_flash;
    // Where the intact runs end, whether some are missing before that, and whether intact frames count for nothing.
    let (mut runs_end, mut has_hole, mut has_strays) = (head.end, false, false);
    // The end of a commit that has a hole. If a later commit follows, the hole is damage and not a loss of power.
    let mut unproven = None::<Frame>;
    while let Some(frame) = medium.next_frame(&mut at).await {
        let header = frame.header;
        // Only a disk goes on behind an unfinished commit. On flash, its last words may read otherwise next time.
        if is_disk {
            head.at.offset = medium.layout.align(at.offset);
        }
        if !medium.read_payload(&frame, None).await {
            continue;
        }
        if header.is_run() {
            let may_follow_gap = header.detail >= LATE && runs_end == head.end;
            has_hole |= header.ordinal != runs_end && !may_follow_gap;
            runs_end = header.run_end();
            has_strays |= !is_disk || has_hole || header.detail >= LATE;
            if !has_strays {
                // The run stays readable, so its ordinals cannot be given out again in this segment.
                head.end = runs_end;
                head.is_used = true;
            }
        } else if header.ends_commit() && header.detail >= head.serial {
            head.serial = header.detail;
            let is_state = |frame: &Frame| frame.header.kind == kind::STATE;
            if let Some(proven) = unproven.take() {
                head.end = proven.header.ordinal;
                head.is_used = true;
                head.state_serial = proven.header.detail;
                *state = Some(proven).filter(is_state).or(*state);
            }
            // A disk may have written the end of a commit, and not all that comes before.
            has_strays = is_disk && (has_hole || header.ordinal != runs_end);
            has_hole = false;
            runs_end = header.ordinal;
            if has_strays {
                unproven = Some(frame);
                continue;
            }
            *head = Head { at, is_used: true, end: header.ordinal, serial: header.detail, state_serial: header.detail };
            *state = Some(frame).filter(is_state).or(*state);
        }
    }
    if has_strays || !is_disk && !medium.is_blank(head.at).await {
        head.at.offset = medium.layout.segment_len;
    }
}
