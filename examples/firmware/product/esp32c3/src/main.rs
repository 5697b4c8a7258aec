//! The product on an ESP32-C3, over Wi-Fi. The meter's pulses come in on GPIO 3.
//!
//! Flash it with `partitions.csv`. The partition `settings` holds the network's name and password, and then the
//! product's settings, all in postcard's format.
#![no_std]
#![no_main]

use core::cell::RefCell;
use core::ops::Range;

use batchling::stacks::EmbassyNet;
use critical_section::Mutex;
use defmt::{expect, unwrap, warn};
use embassy_embedded_hal::adapter::BlockingAsync;
use embassy_executor::Spawner;
use embassy_futures::join::join;
use embassy_futures::select::select;
use embassy_net::{Runner, Stack, StackResources};
use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::signal::Signal;
use embassy_time::Timer;
use esp_bootloader_esp_idf::partitions::{PARTITION_TABLE_MAX_LEN, read_partition_table};
use esp_hal::gpio::{Input, InputConfig, Pull};
use esp_hal::ram;
use esp_hal::rng::{Rng, Trng};
use esp_hal::timer::timg::TimerGroup;
use esp_hal::tsens::TemperatureSensor;
use esp_radio::wifi::sta::StationConfig;
use esp_radio::wifi::{self, AuthenticationMethodConfig, Interface, WifiController};
use esp_storage::FlashStorage;
use static_cell::ConstStaticCell;
use {esp_backtrace as _, esp_println as _};

esp_bootloader_esp_idf::esp_app_desc!();

static SETTINGS: ConstStaticCell<[u8; 4096]> = ConstStaticCell::new([0; _]);
/// DHCP, DNS, SNTP and Kafka.
static SOCKETS: ConstStaticCell<StackResources<4>> = ConstStaticCell::new(StackResources::new());
static SOCKET_BUFFERS: ConstStaticCell<[[u8; 4096]; 2]> = ConstStaticCell::new([[0; _]; _]);
static THERMOMETER: Mutex<RefCell<Option<TemperatureSensor<'static>>>> = Mutex::new(RefCell::new(None));
static WANTS_WIFI: Signal<CriticalSectionRawMutex, bool> = Signal::new();

#[esp_rtos::main]
async fn main(spawner: Spawner) -> ! {
    let chip = esp_hal::init(esp_hal::Config::default());
    // Only the Wi-Fi driver allocates.
    esp_alloc::heap_allocator!(#[ram(reclaimed)] size: 64 * 1024);
    esp_alloc::heap_allocator!(size: 36 * 1024);
    esp_rtos::start(TimerGroup::new(chip.TIMG0).timer0, chip.FROM_CPU_INTR0);
    let thermometer = unwrap!(TemperatureSensor::new(chip.TSENS, Default::default()).ok());
    critical_section::with(|section| THERMOMETER.replace(section, Some(thermometer)));
    spawner.spawn(unwrap!(count_pulses(Input::new(chip.GPIO3, InputConfig::default().with_pull(Pull::Up)))));

    let (mut flash, page) = (FlashStorage::new(chip.FLASH), SETTINGS.take());
    let [settings, spool] = ["settings", "spool"].map(|label| expect!(partition(&mut flash, label), "no {}", label));
    unwrap!(flash.read(settings.start, page).ok());
    let ((network, password), settings) = expect!(postcard::take_from_bytes(page).ok(), "the settings are unreadable");

    let mut controller = unwrap!(WifiController::new(chip.WIFI, Default::default()).ok());
    let accepted = station(network, password).and_then(|station| controller.set_config(&station).ok());
    expect!(accepted, "the network's name or password is invalid");
    let dhcp = embassy_net::Config::dhcpv4(Default::default());
    let (stack, ip) = embassy_net::new(Interface::station(), dhcp, SOCKETS.take(), Rng::new().random().into());
    spawner.spawn(unwrap!(run_wifi(controller)));
    spawner.spawn(unwrap!(run_network(ip, stack)));

    let [receive, transmit] = SOCKET_BUFFERS.take();
    let board = product::Board {
        settings,
        transport: EmbassyNet::new(stack, receive, transmit),
        flash: BlockingAsync::new(flash),
        spool,
        // The generator is a true one while the Wi-Fi driver runs.
        random: |bytes| Trng::try_new().map(|source| source.read(bytes)).is_ok(),
        clock: product_sntp::now,
        sensor: temperature,
        radio: |is_on| WANTS_WIFI.signal(is_on),
    };
    product::run(board).await
}

fn partition(flash: &mut FlashStorage<'_>, label: &str) -> Option<Range<u32>> {
    let mut buffer = [0; PARTITION_TABLE_MAX_LEN];
    let entry = read_partition_table(flash, &mut buffer).ok()?.iter().find(|entry| entry.label_as_str() == label)?;
    Some(entry.offset()..entry.offset() + entry.len())
}

fn station(network: &str, password: &str) -> Option<wifi::Config> {
    let login = AuthenticationMethodConfig::Wpa2Personal(password.try_into().ok()?);
    Some(wifi::Config::Station(StationConfig::default().with_ssid(network.try_into().ok()?).with_authentication(login)))
}

/// Keeps the device on its network while the product wants that.
#[embassy_executor::task]
async fn run_wifi(mut controller: WifiController<'static>) {
    let until = async |wanted| while WANTS_WIFI.wait().await != wanted {};
    loop {
        until(true).await;
        select(until(false), stay_connected(&mut controller)).await;
        // This fails only if there is no connection to end.
        _ = controller.disconnect_async().await;
    }
}

async fn stay_connected(controller: &mut WifiController<'_>) -> ! {
    loop {
        if controller.connect_async().await.is_ok() {
            _ = controller.wait_for_disconnect_async().await;
        }
        warn!("Wi-Fi is down");
        Timer::after_secs(2).await;
    }
}

#[embassy_executor::task]
async fn run_network(mut ip: Runner<'static, Interface>, stack: Stack<'static>) {
    join(ip.run(), product_sntp::run(stack, "pool.ntp.org")).await;
}

#[embassy_executor::task]
async fn count_pulses(mut meter: Input<'static>) {
    loop {
        meter.wait_for_falling_edge().await;
        product::on_pulse();
    }
}

fn temperature() -> i16 {
    let reading = critical_section::with(|section| unwrap!(THERMOMETER.borrow_ref(section).as_ref()).get_temperature());
    (reading.to_celsius() * 100.0) as i16
}
