//! The callers' queries for metadata, which the client answers one at a time.

use alloc::string::String;
use alloc::vec::Vec;

use crate::kafka::client::Client;
use crate::{Cause, Metadata};

/// The calls of [`Producer::metadata`] that are under way. The runner serves one at a time.
#[derive(Default)]
pub(crate) struct MetadataQueries {
    queries: Vec<PendingQuery>,
    next_id: u64,
}

struct PendingQuery {
    id: u64,
    topic: Option<String>,
    answer: Option<Result<Metadata, Cause>>,
}

impl MetadataQueries {
    /// Adds a query, and gives its number.
    pub fn add(&mut self, topic: Option<String>) -> u64 {
        self.next_id += 1;
        self.queries.push(PendingQuery { id: self.next_id, topic, answer: None });
        self.next_id
    }

    /// Takes the answer to a query, if it has come.
    pub fn take_answer(&mut self, id: u64) -> Option<Result<Metadata, Cause>> {
        self.queries.extract_if(.., |query| query.id == id && query.answer.is_some()).next()?.answer
    }

    pub fn withdraw(&mut self, id: u64) {
        self.queries.retain(|query| query.id != id);
    }

    fn query(&mut self, id: u64) -> Option<&mut PendingQuery> {
        self.queries.iter_mut().find(|query| query.id == id)
    }

    /// The runner's part of a turn. Gives whether a caller has got its answer.
    pub fn poll(&mut self, client: &mut Client, refusal: Option<Cause>) -> bool {
        let mut answered = false;
        if let Some((id, metadata)) = client.finished_query()
            && let Some(query) = self.query(id)
        {
            (query.answer, answered) = (Some(Ok(metadata)), true);
        }
        for query in self.queries.iter_mut().filter(|query| query.answer.is_none()) {
            match refusal {
                Some(cause) => (query.answer, answered) = (Some(Err(cause)), true),
                None => client.need_query(query.id, query.topic.as_deref()),
            }
        }
        answered
    }
}
