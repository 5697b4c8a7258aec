//! A link of limited speed, which all connections share on the way to the server.

use super::connection::Connection;
use std::collections::BTreeMap;

/// A TCP segment on Ethernet. A slow link carries smaller ones, or a broker with a short idle limit would get none.
const SEGMENT_BYTES: u64 = 1460;

#[derive(Default)]
pub(super) struct Uplink {
    /// Bytes in a second. With none, bytes leave a send buffer as they enter it.
    pub speed: Option<u64>,
    /// In microseconds, so that rounding costs a fast link no speed.
    busy_until: u64,
    /// The connection that sent last. Connections take turns, a segment at a time.
    latest: usize,
}

impl Uplink {
    /// Sends the segments that start in this millisecond, from the connections that `may_send`.
    pub fn transmit(
        &mut self,
        connections: &mut BTreeMap<usize, Connection>,
        may_send: impl Fn(&Connection) -> bool,
        now: u64,
        latency: u64,
    ) {
        while self.free_at() <= now {
            let mut in_turn = connections.range(self.latest + 1..).chain(connections.range(..=self.latest));
            let Some((&id, _)) = in_turn.find(|(_, it)| !it.unsent.is_empty() && may_send(it)) else { return };
            let connection = connections.get_mut(&id).expect("found above");
            let most = self.speed.map_or(u64::MAX, |speed| SEGMENT_BYTES.min(speed.div_ceil(10)).max(speed / 1000));
            let count = most.min(connection.unsent.len() as u64);
            let micros = self.speed.map_or(0, |speed| (count * 1_000_000).div_ceil(speed));
            (self.busy_until, self.latest) = (self.busy_until.max(now * 1000) + micros, id);
            let segment: Vec<u8> = connection.unsent.drain(..count as usize).collect();
            connection.up.push(self.free_at() + latency, &segment);
        }
    }

    /// The millisecond in which the next segment can start.
    pub fn free_at(&self) -> u64 {
        self.busy_until / 1000
    }
}
