//! The firmware of `examples/firmware/product`: its builds, its settings and its budget.

#[path = "../../../examples/firmware/product/src/schema.rs"]
pub mod schema;

use crate::qemu::{Footprint, Image, Machine};
use schema::Settings;

/// The product's topics, in the order in which its log counts their records.
pub const TOPICS: [&str; 3] = [schema::READINGS, schema::PULSES, schema::STATUS];

/// The most flash that the whole image may take.
pub const FLASH_TARGET: u64 = 216 * 1024;
/// The most RAM that the build with a 4 KiB input buffer may take, with its heap and stacks.
pub const RAM_TARGET: u64 = 52 * 1024;

/// Builds the product with an input buffer for any TLS record.
pub fn with_full_records() -> Image {
    Image::build_variant("firmware-product", "")
}

/// Builds the product with an input buffer of 4 KiB.
pub fn with_small_records() -> Image {
    Image::build_variant("firmware-product", "input-4k")
}

/// Settings with no login, and a pace that suits a test.
pub fn settings<'a>(device: &'a str, cas: &'a [u8]) -> Settings<'a> {
    let (reading_millis, sleep_millis) = (50, 500);
    Settings { device, brokers: "kafka:9092", cas, login: None, certificate: None, reading_millis, sleep_millis }
}

/// A board with these `settings` in its flash, which reaches `broker` as `kafka:9092`.
pub fn machine(image: &Image, settings: &Settings<'_>, broker: &str) -> Machine {
    let page = postcard::to_extend(settings, Vec::new()).expect("a vector takes all");
    image.machine().with_settings(&page).reaching(broker)
}

/// Whether the build with a 4 KiB input buffer meets both targets.
pub fn is_within_budget(footprint: &Footprint) -> bool {
    footprint.flash <= FLASH_TARGET && footprint.ram() <= RAM_TARGET
}
