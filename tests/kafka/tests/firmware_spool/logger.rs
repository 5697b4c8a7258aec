//! One board with the `logger` firmware, and all that it has logged over its boots.

use std::collections::{BTreeMap, BTreeSet};
use std::time::UNIX_EPOCH;

use batchling_kafka::Stored;
use batchling_kafka::qemu::{Device, FlashChip, Image, Machine};

const WEEK_IN_MINUTES: u64 = 7 * 24 * 60;

/// A reading's boot and number. A boot takes the readings again that the one before had not synced.
type Reading = (u32, u32);

pub struct Logger {
    pub topic: &'static str,
    image: Image,
    flash: FlashChip,
    brokers: String,
    /// How many readings have old timestamps, and the first one's, in minutes since 1970.
    backlog: u32,
    first_minute: u64,
    /// For each boot, the numbers of its first reading and of the first that it has not synced.
    boots: Vec<(u32, u32)>,
    /// How many outcomes have been logged. A reset can make a reading count twice.
    pub delivered: u32,
    flagged: BTreeSet<Reading>,
    /// How many writes and erases have been torn.
    pub torn: usize,
}

impl Logger {
    pub fn new(image: &Image, flash: FlashChip, brokers: String, topic: &'static str, backlog: u32) -> Self {
        let first_minute = UNIX_EPOCH.elapsed().unwrap().as_secs() / 60 - WEEK_IN_MINUTES;
        let (image, boots, flagged) = (image.clone(), Vec::new(), BTreeSet::new());
        Self { topic, image, flash, brokers, backlog, first_minute, boots, delivered: 0, flagged, torn: 0 }
    }

    /// How many readings have been synced.
    pub fn synced(&self) -> u32 {
        self.boots.last().map_or(0, |&(_, synced)| synced)
    }

    /// The machine for the next boot.
    pub fn next_boot(&mut self) -> Machine {
        let (boot, first) = (self.boots.len() as u64, self.synced());
        self.boots.push((first, first));
        let machine = self.image.machine().with_flash(&self.flash).reaching(&self.brokers);
        let numbers = [
            ("boot", boot),
            ("first", first.into()),
            ("end", u32::MAX.into()),
            ("backlog", self.backlog.into()),
            ("minute", self.first_minute),
        ];
        let machine = numbers.iter().fold(machine, |machine, (name, number)| machine.storing(name, number.to_string()));
        machine.storing("topic", self.topic).storing("cut", "")
    }

    /// Follows the log until `is_time`, or until the board has lost power.
    pub fn follow(&mut self, device: &mut Device, is_time: impl Fn(&Self) -> bool) {
        while !is_time(self)
            && let Some(line) = device.next_line()
        {
            self.note(&line);
        }
    }

    /// Takes in what the board has logged so far.
    pub fn catch_up(&mut self, device: &mut Device) {
        device.lines_so_far().for_each(|line| self.note(&line));
    }

    pub fn reset(&mut self, mut device: Device) {
        device.cut_power();
        self.follow(&mut device, |_| false);
    }

    /// Boots once more, takes no readings, and waits until the spool is empty.
    pub fn drain(&mut self) {
        let mut device = self.next_boot().storing("end", "0").start();
        loop {
            let line = device.next_line().expect("the firmware stopped");
            self.note(&line);
            if line.starts_with("drained") {
                assert!(["records: 0,", "damage: 0,", "lost: 0 "].iter().all(|field| line.contains(field)), "{line}");
                return;
            }
        }
    }

    fn note(&mut self, line: &str) {
        let words = Vec::from_iter(line.split(' '));
        let number = |word: &str| word.parse::<u32>().unwrap();
        match words[..] {
            ["synced", count] => self.boots.last_mut().unwrap().1 = number(count),
            ["delivered", count] => self.delivered += number(count),
            ["may_repeat", boot, reading] => _ = self.flagged.insert((number(boot), number(reading))),
            ["power", "cut", ..] => self.torn += 1,
            _ => {}
        }
    }

    /// Checks that `log` has every synced reading, each sensor's in order, and no repeat that was not flagged.
    /// Gives the number of repeats.
    pub fn audit(&self, log: impl Iterator<Item = Stored>, keeps_timestamps: bool) -> usize {
        let (mut seen, mut newest, mut repeats) = (BTreeSet::new(), BTreeMap::new(), 0);
        for Stored { partition, offset, content } in log {
            let value = u64::from_be_bytes(content.value.unwrap().try_into().unwrap());
            let reading = ((value >> 32) as u32, value as u32);
            let place = format!("{}: {reading:?} at offset {offset} of partition {partition}", self.topic);
            if keeps_timestamps && reading.1 < self.backlog {
                assert_eq!(content.timestamp as u64, (self.first_minute + u64::from(reading.1)) * 60_000, "{place}");
            }
            if seen.insert(reading) {
                let before = newest.insert(content.key.unwrap(), (partition, reading));
                assert!(before.is_none_or(|it| it.0 == partition && it.1 < reading), "{place} follows {before:?}");
            } else {
                assert!(self.flagged.contains(&reading), "{place} is a repeat that was not flagged");
                repeats += 1;
            }
        }
        let synced = (0..).zip(&self.boots).flat_map(|(boot, &(first, end))| (first..end).map(move |it| (boot, it)));
        let lost = Vec::from_iter(synced.filter(|reading| !seen.contains(reading)));
        assert_eq!(lost, [], "{}: synced readings were lost", self.topic);
        let (synced, flagged) = (self.synced(), self.flagged.len());
        println!(
            "{}: {synced} readings synced, {} in Kafka, none lost or reordered; {repeats} repeats, {flagged} flagged",
            self.topic,
            seen.len(),
        );
        assert!(flagged < seen.len() / 2, "a flag that most readings carry says nothing");
        repeats
    }
}
