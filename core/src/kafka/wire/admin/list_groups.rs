//! ListGroups, version 2. The request has no body. A broker lists only the groups that it coordinates.

use alloc::string::String;
use alloc::vec::Vec;

use crate::ErrorCode;
use crate::kafka::wire::consumer::group::{read_array, read_status, read_text};
use crate::kafka::wire::{Api, Decoder};

pub const API: Api = Api::classic(16, 2);

/// Gives the groups of consumers, and those that only keep offsets. Connect's workers, for one, are left out.
pub fn read(reply: &mut Decoder<'_>) -> Option<(ErrorCode, Vec<String>)> {
    let code = read_status(reply)?;
    let groups = read_array(reply, |group| {
        let name = read_text(group)?;
        Some(matches!(group.string(), b"consumer" | b"").then_some(name))
    })?;
    Some((code, groups.into_iter().flatten().collect()))
}
