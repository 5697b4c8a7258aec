//! The product, on a Cortex-M3 with 256 KiB of flash, 64 KiB of RAM and an external flash chip.
#![no_std]
#![no_main]

use batchling::Timestamp;
use batchling::stacks::EmbassyNet;
use board::{host, interrupt};
use embassy_executor::Spawner;
use static_cell::ConstStaticCell;

static SOCKET_BUFFERS: ConstStaticCell<[[u8; 1024]; 2]> = ConstStaticCell::new([[0; _]; _]);

#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: Spawner) {
    let stack = board::start(spawner);
    // A first connection that finds no link would cost a pause.
    stack.wait_link_up().await;
    board::start_timer(5);
    let [receive, transmit] = SOCKET_BUFFERS.take();
    let board = product::Board {
        settings: board::settings(),
        transport: EmbassyNet::new(stack, receive, transmit),
        flash: board::Flash::take(),
        spool: 0..u32::MAX,
        random: |bytes| {
            host::fill_with_random(bytes);
            true
        },
        clock: || Some(Timestamp::from_unix_millis(host::unix_millis())),
        sensor: || 2150,
        // QEMU's Ethernet has no power switch.
        radio: |is_on| defmt::debug!("radio on: {}", is_on),
    };
    product::run(board).await
}

#[interrupt]
fn TIMER() {
    board::clear_timer();
    product::on_pulse();
}
