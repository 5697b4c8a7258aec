//! Why a handler failed.

use core::error::Error;
use core::fmt::{self, Write};
use core::iter;
use core::ops::Deref;

/// The most errors of a chain that a message holds. A chain may be a loop.
const MAX_CHAIN_LEN: usize = 16;

cfg_select! {
    heap => {
        type Message = alloc::string::String;
        /// The most bytes of each error's text.
        const MAX_TEXT_LEN: usize = 1024;

        impl<'a, E: Into<alloc::boxed::Box<dyn Error + 'a>>> From<E> for HandlerError {
            fn from(error: E) -> Self {
                Self::of_chain(core::any::type_name::<E>(), &*error.into())
            }
        }
    }
    _ => {
        type Message = heapless::String<MAX_TEXT_LEN, u8>;
        const MAX_TEXT_LEN: usize = 64;

        impl<E: Error> From<E> for HandlerError {
            fn from(error: E) -> Self {
                Self::of_chain(core::any::type_name::<E>(), &error)
            }
        }
    }
}

/// Why a handler failed. `?` makes one of any error, to be retried. With `alloc`, `?` also takes an `anyhow::Error`, a
/// `Box<dyn Error>` or a string. A `Box<dyn Error + Send + Sync>` goes through [`boxed`](Self::boxed).
///
/// Its message is the text of the error and of each of its sources, with `: ` between. The message goes into the dead
/// letter. Each text is cut at 1,024 bytes. Without an allocator, the whole message is cut at 64.
#[derive(Clone, Debug)]
pub struct HandlerError {
    pub(super) kind: &'static str,
    pub(super) message: Message,
    pub(super) is_final: bool,
}

impl HandlerError {
    /// A failure that another attempt may mend. Its message is `error` as `{:#}` prints it.
    pub fn retry<E: fmt::Display>(error: E) -> Self {
        let mut message = Message::new();
        _ = write!(Cut { message: &mut message, room: MAX_TEXT_LEN }, "{error:#}");
        Self { kind: core::any::type_name::<E>(), message, is_final: false }
    }

    /// A failure that is not worth retrying, such as a record that cannot be parsed. Its message is that of
    /// [`retry`](Self::retry).
    pub fn give_up(error: impl fmt::Display) -> Self {
        Self::retry(error).without_retry()
    }

    /// As `?`, for an error behind any pointer.
    ///
    /// ```
    /// use batchling::consumer::HandlerError;
    ///
    /// let error: Box<dyn std::error::Error + Send + Sync> = "the database is down".into();
    /// assert_eq!(HandlerError::boxed(error).to_string(), "the database is down");
    /// ```
    // `?` can take only one kind of box, because Rust does not convert one kind into the other.
    pub fn boxed<P: Deref<Target: Error>>(error: P) -> Self {
        Self::of_chain(core::any::type_name::<P>(), &&*error)
    }

    /// The same failure, marked as not worth retrying. Unlike [`give_up`](Self::give_up), this keeps the sources of an
    /// error that does not print them itself.
    #[must_use]
    pub fn without_retry(self) -> Self {
        Self { is_final: true, ..self }
    }

    fn of_chain(kind: &'static str, error: &dyn Error) -> Self {
        let mut message = Message::new();
        for (index, error) in iter::successors(Some(error), |&error| error.source()).take(MAX_CHAIN_LEN).enumerate() {
            let separator = if index == 0 { "" } else { ": " };
            _ = write!(Cut { message: &mut message, room: separator.len() + MAX_TEXT_LEN }, "{separator}{error}");
        }
        Self { kind, message, is_final: false }
    }
}

impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// Takes whole characters while there is room, and then fails.
struct Cut<'a> {
    message: &'a mut Message,
    room: usize,
}

impl Write for Cut<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|character| {
            self.room = self.room.checked_sub(character.len_utf8()).ok_or(fmt::Error)?;
            self.message.write_char(character)
        })
    }
}
