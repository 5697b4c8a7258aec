//! How a test reaches the network, and what it can do to the network.

use super::{
    Outage, Simulation,
    clock::millis,
    network::Faults,
    socket::{Duplex, TurnTaking},
};
use batchling::Transport;
use std::time::Duration;

/// Transports, for a runner that the test makes and spawns itself.
impl Simulation {
    /// A transport into this network, whose streams read and write at once.
    pub fn transport(&self) -> impl Transport + Clone + use<> {
        Duplex(self.clock())
    }

    /// A transport whose streams cannot be split, like a modem's.
    pub fn turn_taking_transport(&self) -> impl Transport + Clone + use<> {
        TurnTaking(self.clock())
    }
}

/// Network conditions. The network starts healthy, with a latency of 1 ms each way.
impl Simulation {
    /// Resets every connection and makes every address unreachable.
    pub fn go_offline(&self) {
        self.set_outage_everywhere(Outage::Unreachable);
    }

    /// Ends every outage and stall, and calls off any cut that has not happened yet.
    pub fn go_online(&self) {
        self.change_faults(|faults| *faults = Faults::default());
    }

    /// Starts or ends an outage of one `host:port`.
    pub fn set_outage(&self, address: &str, outage: impl Into<Option<Outage>>) {
        self.change_faults(|faults| {
            match outage.into() {
                Some(outage) => faults.outages.insert(address.into(), outage),
                None => faults.outages.remove(address),
            };
        });
    }

    /// Starts or ends an outage of every address that has none of its own.
    pub fn set_outage_everywhere(&self, outage: impl Into<Option<Outage>>) {
        self.change_faults(|faults| faults.everywhere = outage.into());
    }

    /// Resets every connection. Bytes that a client has already written still arrive, unless
    /// [`set_unsent_bytes_lost`](Self::set_unsent_bytes_lost) says otherwise.
    pub fn cut_connections(&self) {
        self.world().network.cut_connections();
    }

    /// Silently kills every connection, as when a NAT forgets them. New ones work.
    pub fn half_open_connections(&self) {
        self.world().network.half_open_connections();
    }

    /// Once clients have written this many more bytes, resets the connection that wrote the last.
    pub fn cut_after_sending(&self, bytes: usize) {
        self.change_faults(|faults| faults.cut_sending = Some(bytes));
    }

    /// Once clients have read this many more bytes, resets the connection that read the last.
    pub fn cut_after_receiving(&self, bytes: usize) {
        self.change_faults(|faults| faults.cut_receiving = Some(bytes));
    }

    /// Once clients have written this many more bytes, makes all writes wait for [`go_online`](Self::go_online).
    pub fn stall_after_sending(&self, bytes: usize) {
        self.change_faults(|faults| faults.stall = Some(bytes));
    }

    /// Sets the delay in each direction. Connecting takes one round trip.
    pub fn set_latency(&self, one_way: Duration) {
        self.world().network.latency = millis(one_way);
    }

    /// Makes each read and write move a random number of bytes, from 1 to `bytes`.
    pub fn set_max_transfer(&self, bytes: usize) {
        assert!(bytes > 0, "a transfer moves at least one byte");
        self.world().network.max_transfer = Some(bytes);
    }

    /// Limits the bytes a second from clients to the server, or ends the limit. All connections share them evenly.
    ///
    /// A write finishes as soon as its [send buffer](Self::set_send_buffer) takes it, long before it arrives.
    /// Replies and connecting are not slowed. The limit outlasts [`go_online`](Self::go_online).
    pub fn set_uplink(&self, bytes_per_second: impl Into<Option<u64>>) {
        let speed = bytes_per_second.into();
        assert!(speed != Some(0), "an uplink carries at least one byte a second");
        self.world().network.uplink.speed = speed;
    }

    /// Says whether bytes that wait for the [uplink](Self::set_uplink) are lost when their connection is cut or dropped.
    ///
    /// At first they are not: they still arrive, and still use the link, as behind a proxy or after a plain `close`.
    pub fn set_unsent_bytes_lost(&self, lost: bool) {
        self.world().network.loses_unsent = lost;
    }

    /// Sets how many of a connection's bytes may be on their way before a write waits. It starts at 1 MiB.
    pub fn set_send_buffer(&self, bytes: usize) {
        assert!(bytes > 0, "a send buffer holds at least one byte");
        self.world().network.send_buffer = bytes;
    }

    fn change_faults(&self, change: impl FnOnce(&mut Faults)) {
        self.world().network.change(change);
    }
}
