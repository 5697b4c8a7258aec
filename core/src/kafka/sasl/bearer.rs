//! OAUTHBEARER (RFC 7628). The token stays with the application, which lends it.

use core::fmt;

use super::Message;
use crate::common::unwind::contain;

pub(crate) type TokenSource = dyn Fn(TokenRequest<'_>) + Send + Sync;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TokenAnswer {
    NotReady,
    Failed,
    Invalid,
    Given,
}

/// The runner's request for a token. Dropping it says that none is ready yet: the runner then asks again every 50 ms,
/// until the connect timeout.
///
/// A token that is longer than the socket's buffer is asked for once for each piece.
///
/// ```
/// use batchling::{Sasl, TokenRequest};
/// use core::cell::RefCell;
/// use critical_section::Mutex;
///
/// // Another task keeps this fresh.
/// static TOKEN: Mutex<RefCell<heapless::String<2048>>> = Mutex::new(RefCell::new(heapless::String::new()));
///
/// fn lend(request: TokenRequest<'_>) {
///     let token = critical_section::with(|held| TOKEN.borrow_ref(held).clone());
///     if !token.is_empty() {
///         request.give(&token);
///     }
/// }
///
/// let sasl = Sasl::oauth_bearer_static(&lend);
/// ```
pub struct TokenRequest<'a> {
    follows_refusal: bool,
    answer: &'a mut TokenAnswer,
    send: &'a mut dyn FnMut(Message<'_>),
}

impl TokenRequest<'_> {
    /// Whether a broker has refused a token since the last request, so that it is time for a new one.
    pub fn follows_refusal(&self) -> bool {
        self.follows_refusal
    }

    /// Lends the token. White space around it is left out.
    pub fn give(self, token: &str) {
        self.give_with::<&str>(token, &[]);
    }

    /// Lends the token, with the names and values of SASL extensions, such as Confluent Cloud's `logicalCluster`.
    pub fn give_with<S: AsRef<str>>(self, token: &str, extensions: &[(S, S)]) {
        let token = token.as_bytes().trim_ascii();
        let extensions = extensions.iter().map(|(name, value)| (name.as_ref().as_bytes(), value.as_ref().as_bytes()));
        let is_made_of = |bytes: &[u8], allowed: fn(&u8) -> bool| !bytes.is_empty() && bytes.iter().all(allowed);
        let is_valid = |(name, value): (&[u8], &[u8])| {
            name != b"auth"
                && is_made_of(name, u8::is_ascii_alphabetic)
                && is_made_of(value, |byte| byte.is_ascii_graphic() || *byte == b' ')
        };
        if !is_made_of(token, u8::is_ascii_graphic) || !extensions.clone().all(is_valid) {
            *self.answer = TokenAnswer::Invalid;
            return;
        }
        *self.answer = TokenAnswer::Given;
        (self.send)(&|sink| {
            sink(b"n,,\x01auth=Bearer ");
            sink(token);
            extensions.clone().flat_map(|(name, value)| [b"\x01", name, b"=", value]).for_each(&mut *sink);
            sink(b"\x01\x01");
        });
    }

    /// Says that no token could be had. The runner backs off, and asks again on its next connection.
    pub fn fail(self) {
        *self.answer = TokenAnswer::Failed;
    }
}

impl fmt::Debug for TokenRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenRequest").field("follows_refusal", &self.follows_refusal).finish_non_exhaustive()
    }
}

/// Calls `send` with the mechanism's one message, if `source` has a token.
pub(crate) fn ask_for_token(
    source: &TokenSource,
    follows_refusal: bool,
    send: &mut dyn FnMut(Message<'_>),
) -> TokenAnswer {
    let mut answer = TokenAnswer::NotReady;
    let returned = contain(|| source(TokenRequest { follows_refusal, answer: &mut answer, send }));
    if returned.is_none() && answer == TokenAnswer::NotReady { TokenAnswer::Failed } else { answer }
}
