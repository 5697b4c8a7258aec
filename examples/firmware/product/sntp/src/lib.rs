//! The product's wall clock on real boards, set by SNTP.
//!
//! SNTP is not authenticated. Whoever controls the network can set the clock back, and so revive an expired certificate.
#![no_std]

use core::cell::Cell;
use core::net::IpAddr;

use batchling::Timestamp;
use critical_section::Mutex;
use embassy_net::Stack;
use embassy_net::dns::DnsQueryType;
use embassy_net::udp::{PacketMetadata, UdpSocket};
use embassy_time::{Duration, Instant, Timer, with_timeout};
use sntpc::{NtpContext, NtpTimestampGenerator};
use sntpc_net_embassy::UdpSocketWrapper;

const PORT: u16 = 123;
const REPLY_LIMIT: Duration = Duration::from_secs(10);
/// SNTP allows no more than one request in 15 seconds.
const RETRY_AFTER: Duration = Duration::from_secs(16);
const REFRESH_AFTER: Duration = Duration::from_secs(24 * 3600);
/// The start of 2027, in seconds since 1970. SNTP's time wraps around, and is read as within 68 years of this.
const ROUGH_DATE: u64 = 1_798_761_600;

/// When the device started, in milliseconds since 1970.
static STARTED: Mutex<Cell<Option<u64>>> = Mutex::new(Cell::new(None));

/// The time, once a server has told it.
pub fn now() -> Option<Timestamp> {
    let started = critical_section::with(|section| STARTED.borrow(section).get())?;
    Some(Timestamp::from_unix_millis(started + Instant::now().as_millis()))
}

/// Sets the clock from `server` once the network is up, and then each day. It takes one of the stack's sockets.
pub async fn run(stack: Stack<'_>, server: &str) -> ! {
    loop {
        stack.wait_config_up().await;
        let Ok(Some(millis)) = with_timeout(REPLY_LIMIT, ask(stack, server)).await else {
            Timer::after(RETRY_AFTER).await;
            continue;
        };
        critical_section::with(|section| STARTED.borrow(section).set(millis.checked_sub(Instant::now().as_millis())));
        Timer::after(REFRESH_AFTER).await;
    }
}

/// Gives milliseconds since 1970.
async fn ask(stack: Stack<'_>, server: &str) -> Option<u64> {
    let address = IpAddr::from(stack.dns_query(server, DnsQueryType::A).await.ok()?.pop()?);
    let ([mut received, mut sent], [mut receive, mut transmit]) = ([[PacketMetadata::EMPTY]; 2], [[0; 128]; 2]);
    let mut socket = UdpSocket::new(stack, &mut received, &mut receive, &mut sent, &mut transmit);
    socket.bind(0).ok()?;
    let (socket, context) = (UdpSocketWrapper::new(socket), NtpContext::new(Uptime(Instant::now())));
    let time = sntpc::get_time((address, PORT).into(), &socket, context).await.ok()?;
    Some(time.seconds * 1000 + ((u64::from(time.seconds_fraction) * 1000) >> 32))
}

/// Stamps a request, so that its reply can be recognised.
#[derive(Clone, Copy)]
struct Uptime(Instant);

impl NtpTimestampGenerator for Uptime {
    fn init(&mut self) {
        self.0 = Instant::now();
    }

    fn timestamp_sec(&self) -> u64 {
        ROUGH_DATE + self.0.as_secs()
    }

    fn timestamp_subsec_micros(&self) -> u32 {
        (self.0.as_micros() % 1_000_000) as u32
    }
}
