//! One connection to a broker: frames in, one request at a time, replies out in order.

use super::{
    Cluster, Request,
    fault::Effect,
    state::{Connection, State},
};
use crate::{
    Next, Session,
    api::{self, Answer, Call},
};
use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use kafka_protocol::{messages::ApiKey, protocol::decode_request_header_from_buffer};
use std::{
    ops::ControlFlow::{self, Break, Continue},
    time::SystemTime,
};

const MAX_REQUEST_BYTES: usize = 100 << 20;
/// The API key, its version and the correlation id.
const MIN_REQUEST_BYTES: usize = 8;

pub(super) struct KafkaSession {
    cluster: Cluster,
    channel: Channel,
}

/// How far a connection has come with its requests.
pub(super) struct Channel {
    connection: Connection,
    last_active: Option<SystemTime>,
    /// The bytes that had come of the next request, at the latest look. More of them count as activity.
    partial: usize,
    /// Nothing is read or written before this.
    paused_until: SystemTime,
    is_paused: bool,
    /// A request that a delay has struck, and will not strike again.
    delayed_request: Option<Bytes>,
    delayed_reply: Vec<u8>,
    waiting: Option<Waiting>,
    hung: bool,
}

/// A request that waits for records or for its group.
struct Waiting {
    frame: Bytes,
    since: SystemTime,
    until: SystemTime,
    /// For a fetch, the state's count of changes at the last look.
    changes: Option<u64>,
}

impl KafkaSession {
    pub fn new(cluster: Cluster, connection: Connection) -> Self {
        Self { cluster, channel: Channel::new(connection) }
    }
}

impl Channel {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            last_active: None,
            partial: 0,
            paused_until: SystemTime::UNIX_EPOCH,
            is_paused: false,
            delayed_request: None,
            delayed_reply: Vec::new(),
            waiting: None,
            hung: false,
        }
    }

    /// Handles a request whose reply nobody will read.
    pub fn carry_out(mut self, state: &mut State, frame: Bytes) {
        let now = state.now.expect("a request has been withheld");
        self.handle(state, now, frame, false, &mut Vec::new()).map(drop).unwrap_or_else(|why| {
            state.violations.push(format!("bad request: {why:#}"));
        });
    }

    /// Handles one request, or says what it is waiting for.
    fn step(
        &mut self,
        state: &mut State,
        now: SystemTime,
        input: &mut Vec<u8>,
        output: &mut Vec<u8>,
    ) -> Result<ControlFlow<Next>> {
        if state.broker(self.connection.broker).restarts != self.connection.restarts {
            return Ok(Break(Next::Close));
        }
        if self.hung {
            input.clear();
            return Ok(Break(Next::Input));
        }
        self.is_paused = now < self.paused_until;
        if self.is_paused {
            return Ok(Break(Next::Until(self.paused_until)));
        }
        output.append(&mut self.delayed_reply);
        if let Some(waiting) = self.waiting.as_ref().filter(|it| it.changes == Some(state.changes) && now < it.until) {
            return Ok(Break(Next::Until(waiting.until)));
        }
        if let Some(frame) = self.delayed_request.take().or_else(|| Some(self.waiting.as_ref()?.frame.clone())) {
            return self.handle(state, now, frame, false, output);
        }
        let announced = input.first_chunk().map(|length| 4 + u32::from_be_bytes(*length) as usize);
        if let Some(bytes) = announced.filter(|&bytes| bytes > state.settings.max_request_bytes) {
            state.oversized_requests.push(bytes);
            return Ok(Break(Next::Close));
        }
        if let Some(frame) = take_frame(input)? {
            return self.handle(state, now, frame, true, output);
        }
        if std::mem::replace(&mut self.partial, input.len()) < input.len() {
            self.last_active = Some(now);
        }
        let quiet_since = self.paused_until.max(*self.last_active.get_or_insert(now));
        Ok(Break(match quiet_since.checked_add(state.settings.idle_limit) {
            Some(limit) if now >= limit => Next::Close,
            Some(limit) => Next::Until(limit),
            None => Next::Input,
        }))
    }

    fn handle(
        &mut self,
        state: &mut State,
        now: SystemTime,
        frame: Bytes,
        may_fail: bool,
        output: &mut Vec<u8>,
    ) -> Result<ControlFlow<Next>> {
        self.last_active = Some(now);
        let mut body = frame.clone();
        let header = decode_request_header_from_buffer(&mut body)?;
        let api = ApiKey::try_from(header.request_api_key).map_err(|()| anyhow!("unknown API"))?;
        let Connection { id, broker, .. } = self.connection;
        let fault = may_fail.then(|| state.faults.take(api, broker, None)).flatten();
        let skipped = fault.as_ref().is_some_and(|fault| !fault.after_append);
        let effect = fault.map(|fault| fault.effect);
        if effect == Some(Effect::Withhold) {
            let login = std::mem::take(&mut self.connection.login);
            state.withheld.push((Connection { login, ..self.connection }, frame));
            return Ok(Break(Next::Close));
        }
        if let Some(Effect::Delay(pause)) = effect {
            self.paused_until = now + pause;
            if skipped {
                self.delayed_request = Some(frame);
                return Ok(Continue(()));
            }
        }

        let waiting_since = self.waiting.take().map(|waiting| waiting.since);
        let mut call = Call {
            waiting_since,
            state,
            connection: &mut self.connection,
            correlation_id: header.correlation_id,
            body,
            request: Request {
                at: now,
                broker,
                connection: id,
                api,
                version: header.request_api_version,
                client_id: header.client_id.map(|id| id.to_string()),
                bytes: frame.len() + 4,
                acks: None,
                batches: Vec::new(),
                fetches: Vec::new(),
            },
        };
        let answer = if skipped { Ok(Answer::Nothing) } else { api::handle(&mut call) };
        call.finish();

        match (answer?, effect) {
            (Answer::Close, _) | (_, Some(Effect::Disconnect)) => return Ok(Break(Next::Close)),
            (_, Some(Effect::Hang)) => self.hung = true,
            (Answer::Nothing, _) => {}
            (Answer::Later(until), _) => {
                let changes = (api == ApiKey::Fetch).then_some(state.changes);
                self.waiting = Some(Waiting { frame, since: waiting_since.unwrap_or(now), until, changes });
                return Ok(Break(Next::Until(until)));
            }
            (Answer::Reply(reply) | Answer::Throttled(reply, _), Some(_)) => {
                self.delayed_reply = reply;
            }
            (Answer::Reply(reply), None) => output.extend(reply),
            (Answer::Throttled(reply, pause), None) => {
                output.extend(reply);
                self.paused_until = now + pause;
            }
        }
        Ok(Continue(()))
    }
}

impl Session for KafkaSession {
    fn serve(&mut self, now: SystemTime, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Next {
        let mut state = self.cluster.state();
        state.advance_transactions(now);
        loop {
            match self.channel.step(&mut state, now, input, output) {
                Ok(Continue(())) => {}
                Ok(Break(next)) => return next,
                Err(why) => {
                    state.violations.push(format!("bad request: {why:#}"));
                    return Next::Close;
                }
            }
        }
    }

    fn is_paused(&self) -> bool {
        self.channel.is_paused
    }
}

fn take_frame(input: &mut Vec<u8>) -> Result<Option<Bytes>> {
    let Some((length, rest)) = input.split_first_chunk() else {
        return Ok(None);
    };
    let length = u32::from_be_bytes(*length) as usize;
    let allowed = MIN_REQUEST_BYTES..=MAX_REQUEST_BYTES;
    ensure!(allowed.contains(&length), "a frame of {length} bytes");
    let frame = rest.get(..length).map(Bytes::copy_from_slice);
    if frame.is_some() {
        input.drain(..4 + length);
    }
    Ok(frame)
}
