//! InitProducerId.

use super::{Answer, Call, transaction};
use anyhow::Result;
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

/// Ids pass 32 bits, so that a client that truncates them is caught.
const FIRST_ID: i64 = 1 << 32;

pub(super) fn handle(call: &mut Call) -> Result<Answer> {
    let request: InitProducerIdRequest = call.decode()?;
    let result = match &request.transactional_id {
        Some(name) => transaction::init(call, name, &request).map(|producer| (producer.id, producer.epoch)),
        None => call.injected(None, None).map_or(Ok(()), |injected| Err(injected.error)).map(|()| {
            call.state.producer_ids += 1;
            (FIRST_ID + call.state.producer_ids, call.state.settings.first_epoch)
        }),
    };
    let (code, (id, epoch)) = result.map_or_else(|error| (error.code(), (-1, -1)), |producer| (0, producer));
    let response =
        InitProducerIdResponse::default().with_error_code(code).with_producer_id(id.into()).with_producer_epoch(epoch);
    call.encode(&response).map(Answer::Reply)
}
