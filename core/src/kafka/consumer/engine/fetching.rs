//! Asking leaders for offsets and records, and taking in their answers.

use super::leases::Call;
use super::planning::SHARED_WAIT;
use super::unpacker::Unpacked;
use super::{Answer, Engine, Layout};
use crate::common::codec::Writer;
use crate::common::logging::emit;
use crate::common::storage::Item;
use crate::common::time::Span;
use crate::kafka::client::{Client, NodeId};
use crate::kafka::consumer::fetch_buffer::FetchBuffer;
use crate::kafka::consumer::subscription_state::{Next, Slot, Tag, TopicPartition, UNKNOWN};
use crate::kafka::consumer::{Position, Unreadable};
use crate::kafka::wire::partitions::{self, EARLIEST, LATEST, LIST_OFFSETS, Parser};
use crate::{Cause, Error, ErrorCode, Instant};

/// What one fetch asks for at most. A first batch that is larger comes all the same.
const FETCH_BYTES: usize = 1 << 20;

impl Engine {
    pub(super) fn write_list_offsets(
        &mut self,
        client: &mut Client,
        link: usize,
        broker: NodeId,
        out: &mut Writer<'_>,
    ) -> Option<Call> {
        let now = client.now();
        let written = client.write_managed_request(link, (LIST_OFFSETS, Span(0)), out, &mut |client, out| {
            partitions::write_list_offsets_start(out, self.settings.read_committed);
            self.write_partitions(client, out, &mut |slot, Layout { leader, .. }, out| {
                match slot.next {
                    Next::Earliest | Next::Lost(_) => out.i64(EARLIEST),
                    Next::Latest => out.i64(LATEST),
                    _ => return false,
                }
                leader == broker && claim(slot, link, now)
            })
        });
        written.then(|| self.partitions_call(LIST_OFFSETS))
    }

    pub(super) fn take_offset(&mut self, client: &mut Client, answer: Answer) {
        let Answer { link, place, code, offset } = answer;
        if code != ErrorCode::NONE || offset < 0 {
            return self.refused(client, answer);
        }
        let (start, commits) = (self.settings.start, self.settings.commits_by_itself());
        self.shared.with_slot(place, |slot| {
            if slot.asked_on != Some(link) {
                return;
            }
            let skips_ahead = slot.next == Next::Latest;
            slot.seek(match slot.next {
                // It is not before the log's start, so it was past its end.
                Next::Lost(lost) if lost >= offset && start != Position::Earliest => Next::Latest,
                _ => Next::At(offset),
            });
            // Otherwise whoever comes next would skip ahead again, over what has been written since.
            if skips_ahead && commits {
                slot.to_commit = offset;
            }
        });
    }

    pub(super) fn write_fetch(
        &mut self,
        client: &mut Client,
        link: usize,
        broker: NodeId,
        aside: bool,
        out: &mut Writer<'_>,
    ) -> Option<Call> {
        let mut buffer = self.empty_buffer()?;
        buffer.bytes.truncate(0);
        let (api, now, max_bytes) =
            (client.versions(link).consumer.fetch(), client.now(), buffer.bytes.limit().min(FETCH_BYTES) as u32);
        let wait = self.fetch_wait(now, aside);
        let written = client.write_managed_request(link, (api, wait), out, &mut |client, out| {
            partitions::write_fetch_start(out, api, wait, max_bytes, self.settings.read_committed);
            let any = self.write_partitions(client, out, &mut |slot, Layout { leader, .. }, out| {
                let Next::At(position) = slot.next else { return false };
                partitions::write_fetch_partition(out, api, position, max_bytes);
                leader == broker && claim(slot, link, now)
            });
            partitions::write_fetch_end(out, api);
            any
        });
        if !written {
            self.shared.lock(|state| state.empty.push(buffer));
            return None;
        }
        (buffer.broker, self.last_fetch.0) = (broker, broker);
        let parser = Parser::new(api, self.settings.read_committed);
        Some(Call::Partitions { api, parser, topic: None, buffer: Some(buffer) })
    }

    /// Notes how the fetch on `link` has gone for each of its partitions. A throttled reply lists none of them.
    pub(super) fn note_fetch(&self, link: usize, was_interrupted: bool) {
        self.shared.lock(|state| {
            let asked = state.slots().iter_mut().filter(|slot| slot.asked_on == Some(link as u16));
            asked.for_each(|slot| slot.was_interrupted = was_interrupted);
        });
    }

    /// Takes in what comes before a partition's records.
    pub(super) fn take_fetched(&mut self, client: &mut Client, answer: Answer, buffer: &mut FetchBuffer) {
        let Answer { link, place, code, offset: end } = answer;
        let asked = self.shared.with_slot(place, |slot| match slot.next {
            Next::At(position) if slot.asked_on == Some(link) => {
                slot.end = if code == ErrorCode::NONE { end } else { UNKNOWN };
                slot.code = ErrorCode::NONE;
                Some((Tag { place, epoch: slot.epoch }, position))
            }
            _ => None,
        });
        buffer.unpacker.begin(&mut buffer.bytes, asked.flatten().filter(|_| code == ErrorCode::NONE));
        match (code, asked.flatten()) {
            (ErrorCode::NONE, _) | (_, None) => {}
            (ErrorCode::OFFSET_OUT_OF_RANGE, Some((tag, position))) => {
                let fault = Error::OutOfRange { partition: place.partition.into(), offset: position as u64 };
                self.report_in_order(client, tag, fault, |slot| slot.seek(Next::Lost(position)));
            }
            _ => self.refused(client, answer),
        }
    }

    /// Moves the partition on, if all of its records have come.
    pub(super) fn end_records(&mut self, client: &mut Client, buffer: &mut FetchBuffer) {
        if buffer.unpacker.is_busy() {
            return;
        }
        let Some(Unpacked { run, flaw }) = buffer.unpacker.end(&mut buffer.bytes) else { return };
        // After a run, the next fetch will meet the flaw again.
        let flaw = flaw.filter(|_| run.until == run.from);
        self.shared.lock(|state| {
            if let Some(slot) = state.current(run.tag).filter(|_| flaw.is_none()) {
                (slot.next, slot.failures) = (Next::At(run.until), 0);
            }
        });
        if let Some((flaw, end)) = flaw {
            let (offset, end) = (run.from, end.max(run.from.saturating_add(1)));
            let fault = Error::Unreadable(Unreadable { place: run.tag.place, offset, end, flaw });
            self.report_in_order(client, run.tag, fault, |_| {});
        }
    }

    /// Pauses a partition for which a broker has given `code`, and gives until when.
    pub(super) fn back_off(&mut self, client: &mut Client, place: TopicPartition, code: ErrorCode) -> Instant {
        if code.outdates_metadata() {
            client.topics.outdate(self.topic_id(place.topic));
        }
        let resume_at = self.shared.with_slot(place, |slot| {
            let pause = client.config.retry_backoff.after(&mut slot.failures, &mut client.random);
            slot.resume_at = slot.resume_at.max(client.now() + pause);
            slot.resume_at
        });
        resume_at.unwrap_or(Instant::NEVER)
    }

    fn refused(&mut self, client: &mut Client, Answer { place, code, .. }: Answer) {
        // A new leader cannot give offsets until it has caught up, and an old broker says so without a code.
        let code = if matches!(code.0, 0 | 78) { ErrorCode::LEADER_NOT_AVAILABLE } else { code };
        self.back_off(client, place, code);
        self.shared.with_slot(place, |slot| slot.code = code);
        if !code.is_retriable() {
            self.report(Error::Unavailable(Cause::Broker(code)));
        }
    }

    /// Reports a fault at a partition's position, and then makes `change`. Records that come before it must be finished
    /// first, and no other fault may be waiting. Otherwise it is left to be found again.
    fn report_in_order(&mut self, client: &mut Client, tag: Tag, fault: Error, change: impl FnOnce(&mut Slot)) {
        let reported = self.shared.lock(|state| {
            let is_free = state.fault.is_none();
            let slot = state.current(tag)?;
            if is_free && slot.is_drained() {
                change(slot);
                state.fault = Some(fault);
                return Some(true);
            }
            Some(false)
        });
        if reported.is_some() {
            self.back_off(client, tag.place, ErrorCode::NONE);
        }
        if reported == Some(true) {
            emit!(warn, "{}: {}", client.topics.name(self.topic_id(tag.place.topic)), fault);
            self.news = true;
        }
    }

    fn empty_buffer(&self) -> Option<Item<FetchBuffer>> {
        let buffer = self.shared.lock(|state| state.empty.pop());
        #[cfg(heap)]
        if buffer.is_none() && self.leases.grows() {
            return Some(crate::kafka::consumer::memory::heap_buffer(self.settings.max_batch_size));
        }
        buffer
    }

    /// How long the broker may hold a fetch.
    fn fetch_wait(&self, now: Instant, aside: bool) -> Span {
        let limit = match (aside, self.producing) {
            (false, true) => Span(0),
            // Without a wait it would be repeated at once, so it only comes sooner.
            _ if self.settings.stops_at_end => SHARED_WAIT,
            (false, false) => SHARED_WAIT,
            // The one fetch buffer is needed for the other brokers too.
            (true, _) if !self.leases.grows() && self.shared.lock(|state| state.slots().len()) > 1 => SHARED_WAIT,
            (true, _) => Span::FOREVER,
        };
        let until_resume = self.next_resume.as_millis().saturating_sub(now.as_millis());
        self.settings.fetch_wait.min(limit).min(Span(until_resume.try_into().unwrap_or(u32::MAX)))
    }
}

/// Marks a partition as part of the request on `link`, unless it is part of another or is pausing.
pub(super) fn claim(slot: &mut Slot, link: usize, now: Instant) -> bool {
    let is_free = slot.asked_on.is_none() && slot.resume_at <= now;
    if is_free {
        slot.asked_on = Some(link as u16);
    }
    is_free
}
