//! ApiVersions, version 0: the one that every broker answers. Its request is empty.

use super::Api;

pub const KEY: u8 = 18;
pub const API: Api = Api { key: KEY, version: 0 };
