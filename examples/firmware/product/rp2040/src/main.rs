//! The product on an RP2040 with a W5500, wired as on the W5500-EVB-Pico. The meter's pulses come in on GPIO 2.
#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use core::cell::RefCell;
use core::ops::Range;

use batchling::stacks::EmbassyNet;
use critical_section::Mutex;
use defmt::unwrap;
use embassy_executor::Spawner;
use embassy_futures::join::join3;
use embassy_net::{Stack, StackResources};
use embassy_net_wiznet::chip::W5500;
use embassy_net_wiznet::{Device, State};
use embassy_rp::adc::{self, Adc};
use embassy_rp::clocks::RoscRng;
use embassy_rp::flash::{self, Flash};
use embassy_rp::gpio::{Input, Level, Output, Pull};
use embassy_rp::peripherals::{DMA_CH0, DMA_CH1, DMA_CH2, SPI0};
use embassy_rp::spi::{self, Spi};
use embassy_rp::{bind_interrupts, dma};
use embassy_time::Delay;
use embedded_hal_bus::spi::ExclusiveDevice;
use sha2::{Digest, Sha256};
use static_cell::ConstStaticCell;
use {defmt_rtt as _, panic_probe as _};

const FLASH_LEN: usize = 2 << 20;
/// Where the factory writes the product's settings.
const SETTINGS_AT: u32 = 1 << 20;
const SPOOL: Range<u32> = SETTINGS_AT + flash::ERASE_SIZE as u32..FLASH_LEN as u32;

type Bus = ExclusiveDevice<Spi<'static, SPI0, spi::Async>, Output<'static>, Delay>;
type Ethernet = embassy_net_wiznet::Runner<'static, W5500, Bus, Input<'static>, Output<'static>>;
type Thermometer = (Adc<'static, adc::Blocking>, adc::Channel<'static>);

static SETTINGS: ConstStaticCell<[u8; flash::ERASE_SIZE]> = ConstStaticCell::new([0; _]);
static FRAMES: ConstStaticCell<State<4, 4>> = ConstStaticCell::new(State::new());
/// DHCP, DNS, SNTP and Kafka.
static SOCKETS: ConstStaticCell<StackResources<4>> = ConstStaticCell::new(StackResources::new());
static SOCKET_BUFFERS: ConstStaticCell<[[u8; 4096]; 2]> = ConstStaticCell::new([[0; _]; _]);
static THERMOMETER: Mutex<RefCell<Option<Thermometer>>> = Mutex::new(RefCell::new(None));

bind_interrupts!(struct Interrupts {
    DMA_IRQ_0 => dma::InterruptHandler<DMA_CH0>, dma::InterruptHandler<DMA_CH1>, dma::InterruptHandler<DMA_CH2>;
});

#[embassy_executor::main]
async fn main(spawner: Spawner) {
    let chip = embassy_rp::init(Default::default());
    let thermometer =
        (Adc::new_blocking(chip.ADC, Default::default()), adc::Channel::new_temp_sensor(chip.ADC_TEMP_SENSOR));
    critical_section::with(|section| THERMOMETER.replace(section, Some(thermometer)));
    spawner.spawn(unwrap!(count_pulses(Input::new(chip.PIN_2, Pull::Up))));

    let mut flash = Flash::<_, flash::Async, FLASH_LEN>::new(chip.FLASH, chip.DMA_CH2, Interrupts);
    let (settings, mut id) = (SETTINGS.take(), [0; 8]);
    unwrap!(flash.blocking_read(SETTINGS_AT, settings));
    unwrap!(flash.blocking_unique_id(&mut id));
    let [a, b, c, d, e, ..] = <[u8; 32]>::from(Sha256::digest(id));
    let locally_administered_address = [2, a, b, c, d, e];

    let mut config = spi::Config::default();
    config.frequency = 25_000_000;
    let spi =
        Spi::new(chip.SPI0, chip.PIN_18, chip.PIN_19, chip.PIN_16, chip.DMA_CH0, chip.DMA_CH1, Interrupts, config);
    let Ok(bus) = ExclusiveDevice::new(spi, Output::new(chip.PIN_17, Level::High), Delay);
    let (interrupt, reset) = (Input::new(chip.PIN_21, Pull::Up), Output::new(chip.PIN_20, Level::High));
    let w5500 = embassy_net_wiznet::new(locally_administered_address, FRAMES.take(), bus, interrupt, reset);
    let (device, ethernet) = unwrap!(w5500.await);
    let dhcp = embassy_net::Config::dhcpv4(Default::default());
    let (stack, ip) = embassy_net::new(device, dhcp, SOCKETS.take(), RoscRng.next_u64());
    spawner.spawn(unwrap!(run_network(ethernet, ip, stack)));

    let [receive, transmit] = SOCKET_BUFFERS.take();
    let board = product::Board {
        settings,
        transport: EmbassyNet::new(stack, receive, transmit),
        flash,
        spool: SPOOL,
        random,
        clock: product_sntp::now,
        sensor: temperature,
        // The driver keeps the W5500 powered.
        radio: |_| {},
    };
    product::run(board).await
}

#[embassy_executor::task]
async fn run_network(ethernet: Ethernet, mut ip: embassy_net::Runner<'static, Device<'static>>, stack: Stack<'static>) {
    join3(ethernet.run(), ip.run(), product_sntp::run(stack, "pool.ntp.org")).await;
}

#[embassy_executor::task]
async fn count_pulses(mut meter: Input<'static>) {
    loop {
        meter.wait_for_falling_edge().await;
        product::on_pulse();
    }
}

/// The RP2040 has no generator that is fit for keys. This hashes 32 bits of its ring oscillator for each bit that it
/// gives, and fails if the oscillator stands still. A product that ships should ask a secure element.
fn random(bytes: &mut [u8]) -> bool {
    bytes.chunks_mut(32).all(|chunk| {
        let noise = [(); 1024].map(|()| RoscRng::next_u8());
        chunk.copy_from_slice(&Sha256::digest(noise)[..chunk.len()]);
        noise.iter().any(|&byte| byte != noise[0])
    })
}

fn temperature() -> i16 {
    let steps = critical_section::with(|section| {
        let mut thermometer = THERMOMETER.borrow_ref_mut(section);
        let (adc, channel) = unwrap!(thermometer.as_mut());
        unwrap!(adc.blocking_read(channel))
    });
    // The sensor gives 706 mV at 27 °C, and 1.721 mV less for each degree more.
    let microvolts = i64::from(steps) * 3_300_000 / 4096;
    (2700 - (microvolts - 706_000) * 100 / 1721) as i16
}
