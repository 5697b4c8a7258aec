//! Stands in for `scram` in a build without it. No `Scram` can exist there, so no login reaches these methods.

use super::{Account, Sink};
use crate::Cause;

#[derive(Clone)]
pub(crate) enum Scram {}

impl Scram {
    pub fn name(&self) -> &'static str {
        match *self {}
    }
}

#[derive(Default)]
pub(crate) struct SaltedPassword {}

#[derive(Default)]
pub(crate) struct Exchange {}

impl Exchange {
    pub fn new(scram: &Scram) -> Result<Self, Cause> {
        match *scram {}
    }

    pub fn tell_first(&self, _: Account<'_>, _: Sink<'_>) {}

    pub fn check_challenge(&mut self, scram: &Scram) -> Result<(), Cause> {
        match *scram {}
    }

    pub fn work(&mut self, scram: &Scram, _: Account<'_>, _: &mut SaltedPassword) -> Result<bool, Cause> {
        match *scram {}
    }

    pub fn listen(&mut self) {}

    pub fn hear(&mut self, _: u8) -> Result<(), Cause> {
        Ok(())
    }

    pub fn needs(&self, _: &SaltedPassword) -> bool {
        false
    }

    pub fn tell_final(&self, _: Sink<'_>) {}

    pub fn check_signature(&self) -> Result<(), Cause> {
        Err(Cause::Malformed)
    }
}
