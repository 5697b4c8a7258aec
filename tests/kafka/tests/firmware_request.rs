//! A request and its reply from firmware with one socket, under QEMU, against real Kafka.

use std::thread;

use batchling_kafka::qemu::{Footprint, Image};
use batchling_kafka::shared;
use batchling_std::Record;
use batchling_std::consumer::{Listener, Responder, Subscription};

const FLASH_TARGET: u64 = 22 * 1024;

#[test]
fn firmware_with_one_socket_gets_the_reply_to_each_request() {
    let (asking, sending) = (Image::build("requester", "requester"), Image::build("checks", "sender"));
    let kafka = shared();
    let (requests, replies) = (kafka.new_topic(3, &[]), kafka.new_topic(1, &[]));
    let mut service = Listener::connect(kafka.bootstrap(), Subscription::new(&requests)).unwrap();
    let (stopper, responder) = (service.stopper(), Responder::new(service.producer()));
    let service = thread::spawn(move || {
        service
            .run(|request| Ok(responder.reply(request, Record::new(&request.value().unwrap().to_ascii_uppercase()))?))
    });
    let start = |image: &Image, requests: &str| {
        image.machine().reaching(kafka.bootstrap()).storing("requests", requests).storing("replies", &replies).start()
    };

    let mut device = start(&asking, &requests);
    for answer in ["WHAT TIME IS IT", "ANY NEW SETTINGS", "MAY I SLEEP"] {
        device.wait_for(&format!("reply: {answer}"));
    }
    let with = device.footprint();
    stopper.stop();
    service.join().unwrap().unwrap();

    let mut device = start(&sending, &kafka.new_topic(3, &[]));
    device.wait_for("sent: may I sleep");
    let without = device.footprint();
    println!("{:20}{}", "bytes", Footprint::HEADING);
    println!("{:20}{with}\n{:20}{without}\n{:20}{}", "asking", "only sending", "added", with - without);
    assert!((with - without).flash <= FLASH_TARGET, "request and reply may add {FLASH_TARGET} bytes of flash");
}
