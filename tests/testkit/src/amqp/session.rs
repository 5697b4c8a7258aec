//! One connection: its handshake, heartbeats and closes.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::Broker;
use super::channel::{Channel, Scene};
use super::frames::{Checked, Fields, Objection, Out, object, short, violation};
use super::state::State;
use crate::{Next, Session, lock};

const GREETING: &[u8] = b"AMQP\0\0\x09\x01";
const CHANNEL_MAX: u16 = 2047;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Greeting,
    LoggingIn,
    Tuning,
    Opening,
    Open,
    /// It awaits a close-ok.
    Closing,
    Closed,
}

pub(super) struct Connection {
    broker: Broker,
    phase: Phase,
    user: String,
    frame_max: usize,
    channel_max: u16,
    heartbeat: Duration,
    heard: SystemTime,
    spoke: SystemTime,
    blocked: bool,
    shutdowns: usize,
    channels: BTreeMap<u16, Channel>,
}

impl Connection {
    pub fn new(broker: Broker) -> Self {
        lock(&broker.0).seen.connections += 1;
        let shutdowns = lock(&broker.0).shutdowns;
        Self {
            broker,
            phase: Phase::Greeting,
            user: String::new(),
            frame_max: 8192,
            channel_max: 0,
            heartbeat: Duration::ZERO,
            heard: SystemTime::UNIX_EPOCH,
            spoke: SystemTime::UNIX_EPOCH,
            blocked: false,
            shutdowns,
            channels: BTreeMap::new(),
        }
    }

    /// Handles the frame at the front of `input`, and gives its length, unless it has to wait.
    fn take_frame(&mut self, input: &[u8], now: SystemTime, state: &mut State, output: &mut Vec<u8>) -> Option<usize> {
        let (&[kind, high, low, a, b, c, d], rest) = input.split_first_chunk()?;
        let (channel, size) = (u16::from_be_bytes([high, low]), u32::from_be_bytes([a, b, c, d]) as usize);
        let (&end, payload) = rest.get(..=size)?.split_last()?;
        let mut fields = Fields(payload);
        let id = if kind == 1 { [(); 2].map(|()| fields.u16().unwrap_or_default()) } else { [60, 40] };
        if state.alarm && kind == 1 && id == [60, 40] && self.phase == Phase::Open {
            if !std::mem::replace(&mut self.blocked, true) {
                self.out(output, 0).method(10, 60, &[&short("low on memory")]);
            }
            return None;
        }
        let (user, out) = (self.user.clone(), self.out(output, channel));
        let scene = &mut Scene { state, out, user: &user, now };
        let result = match (kind, channel) {
            _ if end != 0xCE => violation("a frame without its end"),
            (1, 0) => self.own_method(id, fields, scene),
            _ if self.phase == Phase::Closing => Ok(()),
            (2, _) if size + 8 > self.frame_max => object(501, "FRAME_ERROR - frame_too_large"),
            _ if size + 8 > self.frame_max => violation("a frame over frame_max"),
            (8, 0) => {
                scene.state.seen.heartbeats += 1;
                Ok(())
            }
            _ => self.channel_frame(kind, id, fields, scene),
        };
        if let Err(objection) = result {
            self.object(&objection, id, scene);
        }
        Some(size + 8)
    }

    fn own_method(&mut self, id: [u16; 2], mut fields: Fields<'_>, scene: &mut Scene<'_>) -> Checked<()> {
        let Scene { state, out, .. } = scene;
        self.phase = match (self.phase, id) {
            (Phase::LoggingIn, [10, 11]) => {
                let (_, mechanism, response, _) =
                    (fields.table()?, fields.text()?, fields.long_text()?, fields.text()?);
                let mut users = state.passwords.iter().filter(|_| mechanism == "PLAIN");
                let Some((user, _)) = users.find(|(user, password)| response == format!("\0{user}\0{password}")) else {
                    return object(403, "ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN.");
                };
                self.user.clone_from(user);
                out.method(10, 30, &[&CHANNEL_MAX.to_be_bytes(), &state.frame_max.to_be_bytes(), &[0, 60]]);
                Phase::Tuning
            }
            (Phase::Tuning, [10, 31]) => {
                let (channel_max, frame_max, heartbeat) = (fields.u16()?, fields.u32()?, fields.u16()?);
                let frame_sizes = state.frame_max.min(8192)..=state.frame_max;
                if !(1..=CHANNEL_MAX).contains(&channel_max) || !frame_sizes.contains(&frame_max) {
                    return violation("limits outside the offer");
                }
                (self.channel_max, self.frame_max, state.seen.frame_max) = (channel_max, frame_max as usize, frame_max);
                self.heartbeat = Duration::from_secs(heartbeat.into());
                Phase::Opening
            }
            (Phase::Opening, [10, 40]) => {
                let (name, ..) = (fields.text()?, fields.text()?, fields.u8()?);
                if name != "/" {
                    return object(530, format!("NOT_ALLOWED - vhost {name} not found"));
                } else if state.connection_limit_reached {
                    return object(530, "NOT_ALLOWED - access to vhost '/' refused: connection limit (1) is reached");
                }
                out.method(10, 41, &[&[0]]);
                Phase::Open
            }
            (Phase::Open | Phase::Closing, [10, 50]) => {
                _ = (fields.u16()?, fields.text()?, fields.u32()?);
                state.seen.clean_closes += 1;
                out.method(10, 51, &[]);
                Phase::Closed
            }
            (Phase::Closing, [10, 51]) => Phase::Closed,
            (Phase::Closing, _) => return Ok(()),
            _ => return violation("a connection method out of turn"),
        };
        fields.end()
    }

    fn channel_frame(&mut self, kind: u8, id: [u16; 2], fields: Fields<'_>, scene: &mut Scene<'_>) -> Checked<()> {
        let number = scene.out.channel;
        match (self.channels.get_mut(&number), id) {
            _ if self.phase != Phase::Open || number > self.channel_max => return violation("a channel out of turn"),
            (None, [20, 10]) => {
                self.channels.insert(number, Channel::default());
                scene.out.method(20, 11, &[&[0; 4]]);
            }
            (None, _) => return violation("a frame on a channel that is not open"),
            (Some(channel), [20, 41]) if channel.closing => _ = self.channels.remove(&number),
            (Some(channel), _) if channel.closing => {}
            (Some(channel), _) if kind == 1 => channel.method(id, fields, scene)?,
            (Some(channel), _) => channel.content(kind, fields.0, scene)?,
        }
        Ok(())
    }

    fn object(&mut self, objection: &Objection, id: [u16; 2], scene: &mut Scene<'_>) {
        if objection.code == 505 {
            scene.state.seen.violations.push(objection.text.clone());
        }
        match self.channels.get_mut(&scene.out.channel).filter(|_| objection.code < 500) {
            Some(channel) => (channel.closing, channel.due) = (true, None),
            None => {
                (self.phase, scene.out.channel) = (Phase::Closing, 0);
                self.channels.clear();
            }
        }
        scene.out.close(objection, id);
    }

    fn out<'a>(&self, bytes: &'a mut Vec<u8>, channel: u16) -> Out<'a> {
        Out { bytes, channel, frame_max: self.frame_max }
    }
}

impl Session for Connection {
    fn serve(&mut self, now: SystemTime, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Next {
        let (broker, output_before) = (self.broker.clone(), output.len());
        let state = &mut *lock(&broker.0);
        if self.phase == Phase::Greeting {
            if input.len() < GREETING.len() {
                return Next::Input;
            } else if !input.drain(..GREETING.len()).eq(GREETING.iter().copied()) {
                output.extend(GREETING);
                return Next::Close;
            }
            self.out(output, 0).method(10, 10, &[b"\0\x09\0\0\0\0\0\0\0\x05PLAIN\0\0\0\x05en_US"]);
            self.phase = Phase::LoggingIn;
        }
        if state.shutdowns > self.shutdowns && self.phase == Phase::Open {
            let objection = Objection { code: 320, text: "CONNECTION_FORCED - shutdown".into() };
            self.object(&objection, [0, 0], &mut Scene { state, out: self.out(output, 0), user: "", now });
        }
        // A half-read frame is a sign of life too, and a blocked client cannot give any.
        if !input.is_empty() {
            self.heard = now;
        }
        if !state.alarm && std::mem::take(&mut self.blocked) && self.phase == Phase::Open {
            self.out(output, 0).method(10, 61, &[]);
        }
        let mut taken = 0;
        while let Some(len) = self.take_frame(&input[taken..], now, state, output) {
            taken += len;
        }
        input.drain(..taken);
        for (&channel, own) in &mut self.channels {
            let out = Out { bytes: output, channel, frame_max: self.frame_max };
            own.answer_what_is_due(&mut Scene { state, out, user: "", now });
        }

        let beats = !self.heartbeat.is_zero();
        if beats && output.len() == output_before && now >= self.spoke + self.heartbeat / 2 {
            self.out(output, 0).frame(8, &[]);
        }
        if output.len() > output_before {
            self.spoke = now;
        }
        if self.phase == Phase::Closed || beats && now > self.heard + self.heartbeat * 2 {
            return Next::Close;
        }
        let dues = self.channels.values().filter_map(|channel| channel.due);
        dues.chain(beats.then(|| self.spoke + self.heartbeat / 2)).min().map_or(Next::Input, Next::Until)
    }
}
