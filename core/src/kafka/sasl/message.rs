//! A SASL message, which is written without a buffer of its own.

/// Takes a message a few bytes at a time, so that nothing needs room for all of it.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(&[u8]);

/// A message that can be told any number of times.
pub(crate) type Message<'a> = &'a dyn Fn(Sink<'_>);
