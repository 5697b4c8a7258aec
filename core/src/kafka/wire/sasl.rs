//! SaslHandshake, version 1, and SaslAuthenticate, versions 0 and 1.

use super::Api;

pub const HANDSHAKE_KEY: u8 = 17;
pub const HANDSHAKE: Api = Api { key: HANDSHAKE_KEY, version: 1 };
pub const AUTHENTICATE_KEY: u8 = 36;
/// The first version that tells how long the session lasts.
pub const AUTHENTICATE_WITH_LIFETIME: u8 = 1;
