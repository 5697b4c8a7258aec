//! The fields that say whose transaction a request is about.

use crate::common::codec::Writer;
use crate::kafka::wire::Api;
use crate::kafka::wire::batch::ProducerIdAndEpoch;

/// The holder of a transactional id.
#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub transactional_id: &'a str,
    pub producer: ProducerIdAndEpoch,
}

impl Holder<'_> {
    pub(super) fn write(self, out: &mut Writer<'_>, api: Api) {
        api.encoding.string(out, self.transactional_id);
        self.producer.write(out);
    }
}
