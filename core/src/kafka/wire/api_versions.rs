//! ApiVersions, version 0, which every broker answers. The request has no body.

use super::admin::AdminVersions;
use super::consumer::ConsumerVersions;
use super::transaction::TransactionVersions;
use super::{Api, ApiVersionRange, Decoder, START, Step, init_producer_id, metadata, produce};
use crate::ErrorCode;

pub const KEY: u8 = 18;
pub const API: Api = Api::classic(KEY, 0);

pub enum Event {
    /// The broker refuses the request.
    Error(ErrorCode),
    Range(ApiVersionRange),
}

/// What one broker offers of the requests that this client sends once it has logged in.
#[derive(Clone, Copy, Default)]
pub struct Versions {
    /// The version of Produce to use, or zero if there is none.
    pub produce: u8,
    pub has_metadata: bool,
    pub has_init_producer_id: bool,
    pub transactions: TransactionVersions,
    pub consumer: ConsumerVersions,
    pub admin: AdminVersions,
}

impl Versions {
    pub fn add(&mut self, range: ApiVersionRange) {
        if let Some(version) = range.highest(produce::KEY, produce::VERSIONS) {
            self.produce = version;
        }
        self.has_metadata |= range.offers(metadata::API);
        self.has_init_producer_id |= range.offers(init_producer_id::API);
        self.transactions.add(range);
        self.consumer.add(range);
        self.admin.add(range);
    }

    /// The version of Metadata that gives topic ids and leader epochs, or the usual one if the broker lacks that.
    pub fn metadata_with_ids(self) -> Api {
        self.consumer.metadata()
    }
}

const RANGES: Step = 1;

pub fn read(reply: &mut Decoder<'_>) -> Option<Event> {
    loop {
        match reply.next_step()? {
            START => {
                let code = reply.error_code();
                reply.begin_array();
                reply.go_to(RANGES);
                if code != ErrorCode::NONE {
                    return reply.emit(Event::Error(code));
                }
            }
            _ if reply.next_item() => {
                let range =
                    ApiVersionRange { key: reply.i16().into(), min: reply.i16().into(), max: reply.i16().into() };
                return reply.emit(Event::Range(range));
            }
            _ => reply.finish(),
        }
    }
}
