//! What the factory writes and what the device sends, all in postcard's format. Programs on a host can share this file.

use serde::{Deserialize, Serialize};

/// The topic of [`Reading`]s.
pub const READINGS: &str = "readings";
/// The topic of [`Pulse`]s.
pub const PULSES: &str = "pulses";
/// The topic of [`Status`]es.
pub const STATUS: &str = "status";

/// What differs between devices. It has no `Debug`, because it holds secrets.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Settings<'a> {
    /// The client id, and the key of every record.
    pub device: &'a str,
    /// The bootstrap addresses.
    pub brokers: &'a str,
    /// The trusted CAs, in DER.
    pub cas: &'a [u8],
    /// A user and a password, for SASL PLAIN.
    pub login: Option<(&'a str, &'a str)>,
    /// A client certificate's chain and its key, in DER.
    pub certificate: Option<(&'a [u8], &'a [u8])>,
    /// The time between readings.
    pub reading_millis: u32,
    /// How long the radio stays off.
    pub sleep_millis: u32,
}

/// Names a record among those of its device and topic.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Id {
    /// Chosen at random at each start.
    pub boot: u32,
    /// Counts from zero at each start.
    pub number: u32,
}

/// A temperature.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    /// Which reading it is.
    pub id: Id,
    /// In hundredths of a degree Celsius.
    pub temperature: i16,
}

/// A pulse of the meter.
#[derive(Serialize, Deserialize)]
pub struct Pulse {
    /// Which record it is.
    pub id: Id,
    /// The pulses since the start, with any that found no room for a record.
    pub total: u32,
}

/// The device's health, at each wake.
#[derive(Serialize, Deserialize)]
pub struct Status {
    /// Which wake it is.
    pub id: Id,
    /// The records that have been delivered since the start.
    pub delivered: u32,
    /// The records that have failed since the start.
    pub failed: u32,
    /// The bytes of heap that TLS has needed. A rise warns that the brokers' certificates have grown.
    pub heap_peak: u32,
}
