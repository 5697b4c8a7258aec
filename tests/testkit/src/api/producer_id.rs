//! InitProducerId.

use super::{Answer, Call};
use anyhow::{Result, ensure};
use kafka_protocol::messages::{InitProducerIdRequest, InitProducerIdResponse};

/// Ids pass 32 bits, so that a client that truncates them is caught.
const FIRST_ID: i64 = 1 << 32;

pub(super) fn handle(call: &mut Call) -> Result<Answer> {
    let request: InitProducerIdRequest = call.decode()?;
    ensure!(request.transactional_id.is_none(), "the test kit has no transactions");
    let code = call.injected_code();
    let (id, epoch) = if code == 0 {
        call.state.producer_ids += 1;
        let id = FIRST_ID + call.state.producer_ids;
        (id, call.state.settings.first_epoch)
    } else {
        (-1, -1)
    };
    let response =
        InitProducerIdResponse::default().with_error_code(code).with_producer_id(id.into()).with_producer_epoch(epoch);
    call.encode(&response).map(Answer::Reply)
}
