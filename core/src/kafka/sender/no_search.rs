//! Stands in for `search` in a build that cannot fetch.

#[derive(Default)]
pub(super) struct Search {}

impl Search {
    pub fn note_recording(&mut self) {}

    pub fn note_recorded(&mut self) {}
}
