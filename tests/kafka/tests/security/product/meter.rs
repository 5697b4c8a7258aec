//! One board with the product, and what it has logged over its boots.

use batchling_kafka::product::schema::{Id, Pulse, Reading, Settings, Status};
use batchling_kafka::product::{self, TOPICS};
use batchling_kafka::qemu::{Device, FlashChip, Image};
use batchling_kafka::{Kafka, Stored};

pub struct Meter<'a> {
    image: &'a Image,
    settings: Settings<'a>,
    broker: String,
    flash: FlashChip,
    boots: Vec<Boot>,
}

struct Boot {
    id: u32,
    /// For each topic, how many records the device has said are in its flash.
    stored: [u32; 3],
}

impl<'a> Meter<'a> {
    pub fn new(image: &'a Image, settings: Settings<'a>, broker: String) -> Self {
        Self { image, settings, broker, flash: FlashChip::blank(128 << 10), boots: Vec::new() }
    }

    /// Powers the board up, and waits until it turns its radio on.
    pub fn boot(&mut self) -> Device {
        let mut device = product::machine(self.image, &self.settings, &self.broker).with_flash(&self.flash).start();
        self.follow(&mut device, "waking: ");
        device
    }

    /// Waits for the end of a wake, which must have delivered all that was stored before it.
    pub fn deliver(&mut self, device: &mut Device) {
        assert_eq!(self.follow(device, "asleep: "), "asleep: delivered");
    }

    /// Follows the log up to a line that begins with `start`.
    pub fn follow(&mut self, device: &mut Device, start: &str) -> String {
        loop {
            let line = device.next_line().expect("the firmware stopped");
            self.note(&line);
            if line.starts_with(start) {
                return line;
            }
        }
    }

    /// Takes in what the board has logged so far.
    pub fn catch_up(&mut self, device: &mut Device) {
        device.lines_so_far().for_each(|line| self.note(&line));
    }

    pub fn reset(&mut self, mut device: Device) {
        device.cut_power();
        while let Some(line) = device.next_line() {
            self.note(&line);
        }
    }

    fn note(&mut self, line: &str) {
        let numbers = line.split(|it: char| !it.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
        match (line.split(':').next(), &Vec::from_iter(numbers)[..]) {
            (Some("started"), &[id]) => self.boots.push(Boot { id, stored: [0; 3] }),
            (Some("waking"), &[readings, pulses, status, _heap_peak]) => {
                self.boots.last_mut().unwrap().stored = [readings, pulses, status];
            }
            (Some("stopped" | "waking"), _) => panic!("{line}"),
            _ => {}
        }
    }

    /// Checks that Kafka has every stored record, that it has none twice, and that it has them in order with no gap.
    pub fn audit(&self, kafka: &Kafka) {
        let device = self.settings.device;
        for (index, topic) in TOPICS.into_iter().enumerate() {
            let own = kafka.read_back(topic).filter(|it| it.content.key.as_deref() == Some(device.as_bytes()));
            let mut ids = own.map(|record| id_of(index, record)).peekable();
            let (mut stored, mut found) = (0, 0);
            for boot in &self.boots {
                let mut count = 0;
                while let Some(id) = ids.next_if(|id| id.boot == boot.id) {
                    assert_eq!(id.number, count, "{device}, {topic}, boot {}", boot.id);
                    count += 1;
                }
                assert!(count >= boot.stored[index], "{device}, {topic}: boot {} has lost records", boot.id);
                (stored, found) = (stored + boot.stored[index], found + count);
            }
            assert_eq!(ids.count(), 0, "{device}, {topic}: records are out of order");
            assert!(stored > 0, "{device} stored nothing for {topic}");
            let boots = self.boots.len();
            println!(
                "{device}, {topic}: {boots} boots, {stored} known to be stored, {found} in Kafka, once each and in order"
            );
        }
    }
}

fn id_of(topic: usize, record: Stored) -> Id {
    let value = record.content.value.unwrap();
    let id = match topic {
        0 => postcard::from_bytes(&value).map(|Reading { id, .. }| id),
        1 => postcard::from_bytes(&value).map(|Pulse { id, .. }| id),
        _ => postcard::from_bytes(&value).map(|Status { id, failed, .. }| {
            assert_eq!(failed, 0);
            id
        }),
    };
    id.unwrap()
}
