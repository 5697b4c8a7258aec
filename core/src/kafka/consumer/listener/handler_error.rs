//! Why a handler failed.

use core::fmt::{self, Write};

cfg_select! {
    heap => {
        type Message = alloc::string::String;
        const MAX_MESSAGE_LEN: usize = 1024;
    }
    _ => {
        type Message = heapless::String<MAX_MESSAGE_LEN, u8>;
        const MAX_MESSAGE_LEN: usize = 64;
    }
}

/// Why a handler failed. `?` makes one of any error, to be retried.
///
/// Its message goes into the dead letter, cut at 1,024 bytes, or at 64 without an allocator.
#[derive(Clone, Debug)]
pub struct HandlerError {
    pub(super) kind: &'static str,
    pub(super) message: Message,
    pub(super) is_final: bool,
}

impl HandlerError {
    /// A failure that another attempt may mend.
    pub fn retry<E: fmt::Display>(error: E) -> Self {
        let mut message = Message::new();
        _ = write!(Cut(&mut message), "{error}");
        Self { kind: core::any::type_name::<E>(), message, is_final: false }
    }

    /// A failure that is not worth retrying, such as a record that cannot be parsed.
    pub fn give_up(error: impl fmt::Display) -> Self {
        Self { is_final: true, ..Self::retry(error) }
    }
}

impl<E: core::error::Error> From<E> for HandlerError {
    fn from(error: E) -> Self {
        Self::retry(error)
    }
}

impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Takes whole characters up to the limit, and then fails.
struct Cut<'a>(&'a mut Message);

impl Write for Cut<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let end = text.floor_char_boundary(MAX_MESSAGE_LEN - self.0.len());
        self.0.write_str(text.get(..end).unwrap_or_default())?;
        if end == text.len() { Ok(()) } else { Err(fmt::Error) }
    }
}
