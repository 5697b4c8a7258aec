//! Keys and values that serialize themselves.
//!
//! A value's length goes before its bytes. So it is first written to the stack, as far as it fits, and measured. A
//! short one is then copied like any other bytes, and a long one is written again, straight into pages.

use core::fmt;

use heapless::vec::VecView;

use crate::Error;
use crate::common::pool::{Paged, Sink};
use crate::common::tuning::Tuning;

pub(crate) const IS_ENABLED: bool = cfg!(feature = "typed");

/// Runs `work` with room on the stack for a value to be written to.
#[inline(always)]
pub(crate) fn with_scratch<R>(tuning: Tuning, mut work: impl FnMut(&mut VecView<u8>) -> R) -> R {
    /// Each size has a function of its own, so that a device never enters a host's frame.
    #[inline(never)]
    fn on_stack<const LEN: usize, R>(work: &mut dyn FnMut(&mut VecView<u8>) -> R) -> R {
        work(&mut heapless::Vec::<u8, LEN>::new())
    }

    if tuning.has_large_stack() { on_stack::<{ 16 * 1024 }, R>(&mut work) } else { on_stack::<256, R>(&mut work) }
}

fn serializer_error(reason: &'static str) -> Error {
    cfg_select! {
        feature = "typed" => Error::Serializer(reason),
        _ => unreachable!("{reason}"),
    }
}

/// A key or value that can write itself as bytes.
///
/// Bytes, text, numbers and `bool` write what the Java client's serializers write: UTF-8, and big-endian numbers of
/// their own width.
///
/// ```
/// use batchling::{Output, Record, Serialize};
///
/// struct Reading {
///     sensor: u16,
///     celsius: f32,
/// }
///
/// impl Serialize for Reading {
///     fn serialize(&self, out: &mut Output<'_>) -> Result<(), &'static str> {
///         if self.celsius.is_nan() {
///             return Err("the sensor gave no reading");
///         }
///         self.sensor.serialize(out)?;
///         self.celsius.serialize(out)
///     }
/// }
///
/// let record = Record::typed(&Reading { sensor: 7, celsius: 21.5 }).typed_key(&7_i64);
/// ```
pub trait Serialize {
    /// Writes the bytes, or says why it cannot, in which case nothing is queued.
    ///
    /// It runs on the sender's thread, with no lock held. It may run more than once for one send, and must write the
    /// same bytes each time.
    fn serialize(&self, out: &mut Output<'_>) -> Result<(), &'static str>;

    /// The media type of those bytes, for protocols that carry one. Kafka does not.
    fn content_type(&self) -> &'static str {
        "application/octet-stream"
    }
}

/// Where a [`Serialize`] writes. `write!` works on it too.
pub struct Output<'a> {
    target: Target<'a>,
    len: usize,
    /// Bytes past this are counted, but not kept.
    room: usize,
}

enum Target<'a> {
    Stack(&'a mut VecView<u8>),
    Pages(Paged<'a>),
}

impl Output<'_> {
    /// Appends `bytes`.
    #[inline]
    pub fn write(&mut self, bytes: &[u8]) {
        self.len = self.len.saturating_add(bytes.len());
        match &mut self.target {
            _ if self.len > self.room => {}
            Target::Stack(stack) => _ = stack.extend_from_slice(bytes),
            Target::Pages(pages) => pages.bytes(bytes),
        }
    }
}

impl fmt::Write for Output<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.write(text.as_bytes());
        Ok(())
    }
}

impl fmt::Debug for Output<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output").field("len", &self.len).finish_non_exhaustive()
    }
}

/// A key or value that has not been serialized yet.
#[derive(Clone, Copy)]
pub(crate) struct Typed<'a>(pub &'a (dyn Serialize + Sync));

impl Typed<'_> {
    /// Gives the length. The bytes are added to `stack`, and are whole if they fit there.
    pub fn measure(self, stack: &mut VecView<u8>) -> Result<usize, Error> {
        let room = stack.capacity() - stack.len();
        self.write(Output { target: Target::Stack(stack), len: 0, room })
    }

    /// Writes the `len` bytes that were measured.
    pub fn write_again(self, len: usize, pages: &mut Paged<'_>) -> Result<(), Error> {
        let again = self.write(Output { target: Target::Pages(Paged(pages.0, pages.1)), len: 0, room: len })?;
        if again == len { Ok(()) } else { Err(serializer_error("it wrote another length when it was run again")) }
    }

    fn write(self, mut out: Output<'_>) -> Result<usize, Error> {
        self.0.serialize(&mut out).map_err(serializer_error)?;
        Ok(out.len)
    }
}

impl fmt::Debug for Typed<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.content_type())
    }
}

impl<T: Serialize + ?Sized> Serialize for &T {
    fn serialize(&self, out: &mut Output<'_>) -> Result<(), &'static str> {
        T::serialize(self, out)
    }

    fn content_type(&self) -> &'static str {
        T::content_type(self)
    }
}

macro_rules! serialize {
    ($([$($generics:tt)*] $Type:ty),* => |$value:ident| $bytes:expr, $content_type:literal) => {$(
        impl<$($generics)*> Serialize for $Type {
            #[inline]
            fn serialize(&self, out: &mut Output<'_>) -> Result<(), &'static str> {
                let $value = self;
                out.write($bytes);
                Ok(())
            }

            fn content_type(&self) -> &'static str {
                $content_type
            }
        }
    )*};
}

serialize!([] [u8], [const N: usize] [u8; N] => |bytes| bytes, "application/octet-stream");
serialize!([] str => |text| text.as_bytes(), "text/plain");
serialize!([] bool => |flag| &[u8::from(*flag)], "application/octet-stream");
serialize!(
    [] i8, [] u8, [] i16, [] u16, [] i32, [] u32, [] i64, [] u64, [] f32, [] f64
    => |number| &number.to_be_bytes(), "application/octet-stream"
);

#[cfg(heap)]
mod owned {
    use super::{Output, Serialize};

    serialize!([] alloc::vec::Vec<u8> => |bytes| bytes, "application/octet-stream");
    serialize!([] alloc::string::String => |text| text.as_bytes(), "text/plain");
}
