//! The batches that each start has sent, from the bytes that the proxy captured.

use std::collections::{HashMap, HashSet};

use kafka_protocol::messages::{ApiKey, ProduceRequest, RequestHeader};
use kafka_protocol::protocol::{Decodable, HeaderVersion};

/// Where a batch's header has its producer id, epoch, first sequence and count of records.
const NUMBERING: std::ops::Range<usize> = 43..61;

/// A batch's partition and its numbering, by which a broker recognises it.
type BatchId = (i32, [u8; 18]);

#[derive(Default)]
pub struct Traffic {
    /// How many starts have sent each batch.
    starts: HashMap<BatchId, usize>,
}

impl Traffic {
    /// Takes in what one start sent on its `connections`. Gives how many records that is, without its retries.
    pub fn add_start<'a>(&mut self, connections: impl Iterator<Item = &'a Vec<u8>>) -> usize {
        let batches = HashSet::<BatchId>::from_iter(connections.flat_map(|bytes| batches_in(bytes)));
        batches.iter().for_each(|&batch| *self.starts.entry(batch).or_default() += 1);
        batches.iter().map(|(_, numbering)| u32::from_be_bytes(*numbering.last_chunk().unwrap()) as usize).sum()
    }

    pub fn batches(&self) -> usize {
        self.starts.len()
    }

    pub fn resent(&self) -> usize {
        self.starts.values().filter(|&&starts| starts > 1).count()
    }
}

/// A kill may have cut the last request short, and that one is left out.
fn batches_in(mut connection: &[u8]) -> Vec<BatchId> {
    let mut batches = Vec::new();
    while let Some((len, rest)) = connection.split_first_chunk()
        && let Some((mut request, rest)) = rest.split_at_checked(u32::from_be_bytes(*len) as usize)
    {
        connection = rest;
        let [key, version] = [0, 2].map(|at| i16::from_be_bytes([request[at], request[at + 1]]));
        if key == ApiKey::Produce as i16 {
            RequestHeader::decode(&mut request, ProduceRequest::header_version(version)).unwrap();
            let topics = ProduceRequest::decode(&mut request, version).unwrap().topic_data;
            for partition in topics.into_iter().flat_map(|topic| topic.partition_data) {
                batches.push((partition.index, partition.records.unwrap()[NUMBERING].try_into().unwrap()));
            }
        }
    }
    batches
}
