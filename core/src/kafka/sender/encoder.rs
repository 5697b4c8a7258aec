//! Encoding a batch for one attempt.
//!
//! The pool keeps records uncompressed, so that they stay readable for outcomes and splits. Each attempt therefore
//! gets its header, its compression and its checksum as it is written.

use super::partition::Attempted;
use crate::common::codec::Writer;
use crate::kafka::compression::Compressor;
use crate::kafka::metrics::Volume;
use crate::kafka::shared::Shared;
use crate::kafka::wire::batch::Header;
use crate::kafka::wire::record::Prefix;
use crate::kafka::wire::{Encoding, produce};

#[derive(Default)]
pub(super) struct Encoder {
    pub compressor: Compressor,
}

/// The bytes of one attempt's records.
pub(super) struct Written {
    /// Before compression.
    pub len: u32,
    /// Those that the write must send from the pool: none if it has a compressed copy.
    pub lent: u32,
}

impl Encoder {
    /// Writes a partition's entry in a Produce request, up to its records.
    #[inline(always)]
    pub fn write(
        &mut self,
        attempt: &mut Attempted<'_>,
        encoding: Encoding,
        out: &mut Writer<'_>,
        shared: &Shared,
    ) -> Written {
        let batch = &mut *attempt.batch;
        let (sequence, count) = attempt.probe.map_or((batch.sequence, batch.count), |it| (it.sequence, it.count));
        let (len, latest) = if count < batch.count { batch.measure(count) } else { (batch.len, batch.max_time_delta) };
        let records = batch.chain.view(len);
        let (codec, records_len) = self.compressor.compress(records, out).unwrap_or((0, len));

        produce::write_partition(out, encoding, batch.tp.index(), records_len);
        let (base_timestamp, producer) = (batch.base_time, attempt.producer);
        let max_timestamp = Prefix::time_at(base_timestamp, latest);
        let is_transactional = shared.config.is_transactional();
        let header =
            Header { count, codec, is_transactional, records_len, base_timestamp, max_timestamp, producer, sequence };
        header.write(out, records.chunks(), &*shared.platform);
        let is_retry = batch.attempted.get_mut().is_some_and(|attempted| core::mem::replace(attempted, true));
        shared.count(|counters| counters.count_sent(Volume::of_batch(batch.count, records_len), is_retry));
        Written { len, lent: if codec == 0 { len } else { 0 } }
    }
}
