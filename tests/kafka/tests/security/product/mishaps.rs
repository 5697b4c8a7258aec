//! Resets and cuts, at the moments when they are hardest to get over.

use std::thread::sleep;
use std::time::Duration;

use batchling_kafka::product::schema::READINGS;
use batchling_kafka::qemu::Device;
use batchling_kafka::{Cluster, Proxy, wait_for};

use super::meter::Meter;

/// Long enough for the test to act before a reply arrives.
const DELAY: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    /// The power goes.
    Reset(Moment),
    /// The connection breaks.
    Cut(Moment),
    /// The power goes while the broker is out of reach.
    ResetOffline,
    /// The broker is killed, and started again.
    BrokerRestart,
}

#[derive(Clone, Copy, Debug)]
pub enum Moment {
    Any,
    Handshake,
    /// Kafka has written a batch, and its reply is on the way.
    Unheard,
}

impl Mishap {
    /// Strikes a running `device`, and gives the one that runs afterwards.
    pub fn strike(self, meter: &mut Meter<'_>, mut device: Device, cluster: &Cluster, listener: &str) -> Device {
        let proxy = cluster.broker(1).proxy(listener);
        match self {
            Self::Reset(moment) => {
                moment.wait(cluster, proxy);
                meter.reset(device);
            }
            Self::ResetOffline => {
                proxy.take_down();
                meter.reset(device);
                let device = meter.boot();
                Moment::Any.wait(cluster, proxy);
                meter.reset(device);
            }
            Self::Cut(moment) => {
                moment.wait(cluster, proxy);
                proxy.cut();
                proxy.heal();
                meter.catch_up(&mut device);
                meter.deliver(&mut device);
                return device;
            }
            Self::BrokerRestart => {
                cluster.broker(1).restart();
                return device;
            }
        }
        proxy.cut();
        proxy.heal();
        meter.boot()
    }
}

impl Moment {
    fn wait(self, cluster: &Cluster, proxy: &Proxy) {
        match self {
            Self::Any => sleep(Duration::from_millis(fastrand::u64(..2000))),
            Self::Handshake => await_slow_connection(proxy),
            Self::Unheard => {
                await_slow_connection(proxy);
                let before = cluster.end_offsets(READINGS);
                wait_for("a batch", || (cluster.end_offsets(READINGS) != before).then_some(()));
            }
        }
    }
}

fn await_slow_connection(proxy: &Proxy) {
    proxy.delay(DELAY);
    let before = proxy.connections();
    wait_for("a connection", || (proxy.connections() > before).then_some(()));
}
