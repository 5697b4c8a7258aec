//! The AMQP firmware, under QEMU.

use batchling_kafka::qemu::Image;

use super::*;

#[test]
fn the_firmware_publishes_and_links_nothing_of_kafka() {
    let image = Image::build("rabbitmq", "rabbitmq");
    let mut device = image.machine().forward(5672, NODE.port()).start();
    assert_eq!(device.figure("confirmed"), 1000);
    let footprint = device.footprint();
    let mut expected = Vec::from_iter((0..1000).map(|number| format!("{number:08}")));
    expected.extend([String::from_iter(['x'; 2000]), "closing".into()]);
    assert_eq!(NODE.drain_texts("device"), expected);

    let is_kafka = |symbol: &String| symbol.contains("batchling::kafka::");
    // The one exception is the empty method that takes the checksum's place.
    let is_checksum = |symbol: &String| symbol.to_lowercase().contains("crc32") && !symbol.contains("WithoutChecksum");
    let unwanted = image.symbols().into_iter().filter(|symbol| is_kafka(symbol) || is_checksum(symbol));
    assert_eq!(Vec::from_iter(unwanted), [""; 0]);
    println!("with logs: flash_bytes={} ram_bytes={}", footprint.flash, footprint.ram());
}
