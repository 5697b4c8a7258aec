//! The example without batchling, which its size is measured against: the same readings go to the
//! same name, through the same socket buffers, as plain bytes.
#![no_std]
#![no_main]

use board::{Sensor, interrupt};
use defmt::unwrap;
use embassy_executor::Spawner;
use embassy_net::{Stack, dns::DnsQueryType, tcp::TcpSocket};
use embassy_sync::{blocking_mutex::raw::CriticalSectionRawMutex, signal::Signal};
use embassy_time::Timer;
use static_cell::ConstStaticCell;

static SOCKET_BUFFERS: ConstStaticCell<[[u8; 1024]; 2]> = ConstStaticCell::new([[0; _]; _]);
/// The least that gets a reading from an interrupt to a socket, so that no queue is set against ours.
static LATEST: Signal<CriticalSectionRawMutex, (&str, [u8; 8])> = Signal::new();

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    core::hint::black_box(board::host::unix_millis());
    spawner.spawn(unwrap!(sample("temperature")));
    spawner.spawn(unwrap!(sample("pressure")));
    board::start_timer(100);

    let [receive, transmit] = SOCKET_BUFFERS.take();
    loop {
        write_readings(stack, &mut TcpSocket::new(stack, receive, transmit)).await;
        Timer::after_millis(100).await;
    }
}

async fn write_readings(stack: Stack<'_>, socket: &mut TcpSocket<'_>) -> Option<()> {
    let address = *stack.dns_query("kafka", DnsQueryType::A).await.ok()?.first()?;
    socket.connect((address, 9092)).await.ok()?;
    loop {
        let (name, reading) = LATEST.wait().await;
        for mut rest in [name.as_bytes(), &reading] {
            while !rest.is_empty() {
                rest = rest.get(socket.write(rest).await.ok()?..)?;
            }
        }
    }
}

#[embassy_executor::task(pool_size = 2)]
async fn sample(name: &'static str) {
    let sensor = Sensor::new();
    loop {
        LATEST.signal((name, sensor.take()));
        Timer::after_millis(2).await;
    }
}

#[interrupt]
fn TIMER() {
    static PULSES: Sensor = Sensor::new();
    board::clear_timer();
    LATEST.signal(("pulses", PULSES.take()));
}
