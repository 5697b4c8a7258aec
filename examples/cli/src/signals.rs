//! Ctrl-C and SIGTERM.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use signal_hook::consts::{SIGINT, SIGTERM};

const ENDING: [i32; 2] = [SIGINT, SIGTERM];

/// Notes the signals that ask the process to end. After [`listen`](Self::listen), they no longer end it.
#[derive(Clone, Default)]
pub struct Signals(Arc<AtomicUsize>);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        let signals = Self::default();
        for signal in ENDING {
            signal_hook::flag::register_usize(signal, signals.0.clone(), signal as usize)?;
        }
        Ok(signals)
    }

    /// Has each signal also set `flag`, at once.
    pub fn also_set(&self, flag: &Arc<AtomicBool>) -> io::Result<()> {
        ENDING.into_iter().try_for_each(|signal| signal_hook::flag::register(signal, flag.clone()).map(drop))
    }

    /// The number of the latest signal since the last call.
    pub fn take(&self) -> Option<u8> {
        Some(self.0.swap(0, Relaxed) as u8).filter(|&signal| signal > 0)
    }
}
