//! Who may log in, and which topics clients may use.

use std::{collections::BTreeMap, time::Duration};

/// What clients may not do with a topic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Denial {
    Read,
    Write,
    /// In Kafka the right to write implies the right to describe, so this denies both.
    Describe,
}

#[derive(Default)]
pub(crate) struct Accounts {
    /// With none, the brokers serve anyone.
    pub mechanisms: Vec<String>,
    pub passwords: BTreeMap<String, String>,
    pub tokens: Vec<String>,
    pub refuses_all: bool,
    pub session_lifetime: Option<Duration>,
    /// SCRAM's salted passwords, by user, password and length.
    pub salted: BTreeMap<(String, String, usize), Vec<u8>>,
    tamper: Option<Box<dyn FnMut(String) -> String + Send>>,
}

impl Accounts {
    pub fn set_tamper(&mut self, change: impl FnMut(String) -> String + Send + 'static) {
        self.tamper = Some(Box::new(change));
    }

    pub fn tamper(&mut self, message: String) -> String {
        match &mut self.tamper {
            Some(change) => change(message),
            None => message,
        }
    }
}
