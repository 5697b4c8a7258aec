//! What a HAL would supply, for QEMU's `lm3s6965evb`: a Cortex-M3 with 256 KiB of flash and 64 KiB of RAM.
//!
//! Nothing here knows of batchling. On real hardware, your HAL takes this crate's place.
#![no_std]

#[path = "lm3s6965.rs"]
mod chip;
mod clock;
mod ethernet;
mod executor;
mod flash;
pub mod host;
mod name_server;
mod register;
mod sensor;

use core::net::Ipv4Addr;
use core::sync::atomic::{AtomicBool, Ordering};

use cortex_m::peripheral::NVIC;
use defmt_semihosting as _;
use embassy_executor::Spawner;
use embassy_net::{Config, Ipv4Cidr, Runner, Stack, StackResources, StaticConfigV4};
use static_cell::ConstStaticCell;

pub use chip::Interrupt as interrupt;
pub use cortex_m_rt::interrupt;
pub use executor::Executor;
pub use flash::{Flash, PowerCut};
pub use sensor::Sensor;

/// Starts the clock and the network. The stack has room for one TCP socket.
#[inline(never)] // What it builds on the stack should not stay under its caller's task.
pub fn start(spawner: Spawner) -> Stack<'static> {
    static SOCKETS: ConstStaticCell<StackResources<2>> = ConstStaticCell::new(StackResources::new());
    static FRAMES: ConstStaticCell<ethernet::Frames> = ConstStaticCell::new(ethernet::Frames::EMPTY);

    clock::start();
    // QEMU's network is numbered so that brokers which advertise 127.0.0.1 are within reach.
    let config = Config::ipv4_static(StaticConfigV4 {
        address: Ipv4Cidr::new(Ipv4Addr::new(127, 0, 0, 15), 24),
        gateway: None,
        dns_servers: [name_server::ADDRESS].into_iter().collect(),
    });
    let mut seed = [0; 8];
    host::fill_with_random(&mut seed);
    let (stack, runner) =
        embassy_net::new(ethernet::Ethernet::start(FRAMES.take()), config, SOCKETS.take(), u64::from_le_bytes(seed));
    spawner.spawn(defmt::unwrap!(run_network(runner)));
    stack
}

#[embassy_executor::task]
async fn run_network(mut runner: Runner<'static, ethernet::Ethernet>) -> ! {
    runner.run().await
}

/// The last page of the chip's own flash, which a factory programs apart from the firmware.
pub fn settings() -> &'static [u8] {
    // SAFETY: the memory map sets this page aside, and nothing writes to it.
    unsafe extern "C" {
        safe static _settings: [u8; 4096];
    }
    &_settings
}

/// Raises the `TIMER` interrupt `hertz` times a second. Its handler calls [`clear_timer`].
pub fn start_timer(hertz: u32) {
    chip::start_timer(chip::CLOCK_HZ / hertz);
    // SAFETY: no critical section here rests on masking this one interrupt.
    unsafe { NVIC::unmask(interrupt::TIMER) }
}

/// Tells the timer that its interrupt was handled.
pub fn clear_timer() {
    chip::clear_timer();
}

// SAFETY: each variant's value is the number of that interrupt on the chip.
unsafe impl cortex_m::interrupt::InterruptNumber for interrupt {
    fn number(self) -> u16 {
        self as u16
    }
}

unsafe extern "C" {
    fn TIMER();
}

#[unsafe(link_section = ".vector_table.interrupts")]
#[unsafe(no_mangle)]
static __INTERRUPTS: [Option<unsafe extern "C" fn()>; interrupt::ETHERNET as usize + 1] = {
    let mut handlers: [Option<unsafe extern "C" fn()>; _] = [None; _];
    handlers[interrupt::TIMER as usize] = Some(TIMER);
    handlers[interrupt::ETHERNET as usize] = Some(ethernet::on_interrupt);
    handlers
};

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    static PANICKING: AtomicBool = AtomicBool::new(false);
    // A panic in the middle of a log line makes the logger panic too.
    if !PANICKING.swap(true, Ordering::Relaxed) {
        if cfg!(feature = "short-panics") {
            defmt::error!("panic");
        } else {
            defmt::error!("{}", defmt::Display2Format(info));
        }
    }
    semihosting::process::exit(101)
}

#[cortex_m_rt::exception]
unsafe fn HardFault(frame: &cortex_m_rt::ExceptionFrame) -> ! {
    defmt::error!("hard fault at {=u32:#x}", frame.pc());
    semihosting::process::exit(102)
}
