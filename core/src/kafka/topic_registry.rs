//! The topics that callers have named, and their numbers.
//!
//! A host forgets a topic that has no handle and no records, by giving its number to the next new name. So a program
//! can use any number of names in turn, and its tables stay as small as the topics that it uses at once.

use crate::common::bootstrap::is_in_name;
use crate::common::heap::Arc;
use crate::common::ledger::Ledger;
use crate::common::storage::{MAX_TOPIC_LEN, NameMap, Names};
use crate::kafka::accumulator::{Accumulator, Router, TopicBuffer};
use crate::kafka::shared::{Shared, State};
use crate::kafka::wire::produce;
use crate::{Error, Size};

/// Below this many topics, one is forgotten only if the table is full. A program that looks up a few topics by name for
/// each send then never waits for their metadata again.
const TOPICS_ALWAYS_KEPT: u16 = 64;
/// How many topics a new name looks at for one to replace, unless there is no room for another.
const CANDIDATES: u16 = 8;

/// The topics that brokers mark as internal.
pub(crate) const INTERNAL_TOPICS: [&str; 3] = ["__consumer_offsets", "__transaction_state", "__share_group_state"];

/// Whether Kafka allows a topic of this name.
pub(crate) fn is_topic_name(name: &str) -> bool {
    (1..=MAX_TOPIC_LEN).contains(&name.len()) && name.bytes().all(is_in_name) && !matches!(name, "." | "..")
}

/// Gives the number of the topic `name`, if a request has room for the name. A host also gives a share of the name, and
/// does not forget the topic while that is held.
#[inline]
pub(crate) fn open(shared: &Shared, name: &str) -> Result<(u16, Option<Arc<str>>), Error> {
    let Shared { config, limits, .. } = shared;
    let needed = produce::framing_len(config.first_client_id(), config.transactional_name()) + name.len();
    if needed > limits.buffer as usize {
        return Err(Error::TooSmall { size: Size::Buffer, needed });
    }
    let forgets = shared.forgets_topics();
    shared.lock(|State { names, accumulator, ledger, next_profile, .. }| {
        let names = names.as_mut().ok_or(Error::Closed)?;
        next_profile.as_ref().map_or(Ok(()), |profile| profile.check_topic(name))?;
        number(name, Router::new(limits.batch.get()), forgets, names, accumulator, ledger)
            .map(|id| (id, names.share(id)))
    })
}

/// Gives the number of the topic `name`, which is added if it is new. If the producer `forgets`, it may take the
/// number of a topic that is unused.
#[inline(always)]
fn number(
    name: &str,
    router: Router,
    forgets: bool,
    names: &mut Names,
    accumulator: &mut Accumulator,
    ledger: &mut Ledger,
) -> Result<u16, Error> {
    if let Some(topic) = names.find(name.as_bytes()) {
        return Ok(topic);
    }
    let count = accumulator.topics.rows().end;
    let mut unused = None;
    if forgets && let Names::Heap(names) = names {
        unused = find_unused(&mut **names, accumulator);
        if unused.is_some() {
            // After a close every topic is idle, but the records that it hands back still need their topics' names.
            ledger.check_open()?;
        }
        // A flush may yet have to name the topic that failed last.
        if unused == Some(ledger.last_failed_topic) {
            ledger.last_failed_topic = names.set_aside(ledger.last_failed_topic);
        }
    }
    let topic = unused.unwrap_or(count);
    names.set(topic, name.as_bytes()).map_err(|size| Error::TooSmall {
        size,
        needed: if size == Size::Name { name.len() } else { usize::from(count) + 1 },
    })?;
    match unused {
        Some(_) => accumulator.rename(topic, router),
        None => accumulator.topics.push_row(TopicBuffer::new(router)),
    }
    Ok(topic)
}

/// A topic that has no records and no handle. Each handle holds a reference to the name, which tells the second.
fn find_unused(names: &mut dyn NameMap, accumulator: &Accumulator) -> Option<u16> {
    let count = accumulator.topics.rows().end;
    let candidates = match count {
        _ if usize::from(count) == accumulator.topics.row_limit() => count,
        ..TOPICS_ALWAYS_KEPT => 0,
        _ => CANDIDATES,
    };
    (0..candidates).find_map(|_| names.next_unshared().filter(|&topic| accumulator.topics.row(topic).0.is_idle()))
}
