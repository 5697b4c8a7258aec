//! What a message is.

use core::time::Duration;

use super::Header;
use crate::Timestamp;
use crate::common::gated::Gated;
use crate::common::typed::{self, Typed};

/// Text or bytes, as the body of a [`Message`].
pub trait Body {
    /// Whether the bytes are UTF-8 text.
    const IS_TEXT: bool = false;

    /// The bytes.
    fn bytes(&self) -> &[u8];
}

macro_rules! body {
    ([$($generics:tt)*] $Type:ty, $is_text:expr) => {
        impl<$($generics)*> Body for $Type {
            const IS_TEXT: bool = $is_text;

            #[inline]
            fn bytes(&self) -> &[u8] {
                self.as_ref()
            }
        }
    };
}

body!([] str, true);
body!([][u8], false);
body!([const N: usize] [u8; N], false);
body!([const N: usize] heapless::String<N>, true);
body!([const N: usize] heapless::Vec<u8, N>, false);

impl<T: Body + ?Sized> Body for &T {
    const IS_TEXT: bool = T::IS_TEXT;

    #[inline]
    fn bytes(&self) -> &[u8] {
        T::bytes(self)
    }
}

/// One message to publish. It borrows its bytes; publishing copies them into the pool.
///
/// A property that is text holds at most 255 bytes, and is left out if it is empty.
///
/// ```
/// use batchling::amqp::{Header, Message};
/// use core::time::Duration;
///
/// let headers = [Header::new("unit", "celsius")];
/// let reading = Message::new("21.5").headers(&headers).expiration(Duration::from_secs(60));
/// let request = Message::new(&[1, 2, 3]).reply_to("answers").correlation_id("7");
/// ```
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[must_use]
pub struct Message<'a> {
    pub(super) body: &'a [u8],
    pub(super) typed_body: Gated<Option<Typed<'a>>, { typed::IS_ENABLED as usize }>,
    pub(super) headers: &'a [Header<'a>],
    pub(super) content_type: &'a str,
    pub(super) content_encoding: &'a str,
    pub(super) correlation_id: &'a str,
    pub(super) reply_to: &'a str,
    pub(super) message_id: &'a str,
    pub(super) kind: &'a str,
    pub(super) user_id: &'a str,
    pub(super) app_id: &'a str,
    pub(super) expiration: Option<Duration>,
    pub(super) timestamp: Option<Timestamp>,
    pub(super) priority: Option<u8>,
    pub(super) persistent: bool,
    pub(super) mandatory: bool,
    pub(super) tag: u64,
}

macro_rules! text_properties {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name(self, $name: &'a str) -> Self {
            Self { $name, ..self }
        }
    )*};
}

impl<'a> Message<'a> {
    /// A persistent, mandatory message. As with Spring's converter, text goes as `text/plain` in `UTF-8`, and bytes as
    /// `application/octet-stream`.
    #[inline]
    pub fn new<B: Body + ?Sized>(body: &'a B) -> Self {
        Self {
            body: body.bytes(),
            typed_body: Gated::default(),
            headers: &[],
            content_type: if B::IS_TEXT { "text/plain" } else { "application/octet-stream" },
            content_encoding: if B::IS_TEXT { "UTF-8" } else { "" },
            correlation_id: "",
            reply_to: "",
            message_id: "",
            kind: "",
            user_id: "",
            app_id: "",
            expiration: None,
            timestamp: None,
            priority: None,
            persistent: true,
            mandatory: true,
            tag: 0,
        }
    }

    /// A message whose body is serialized as it is published, with the value's own content type. Text and JSON are
    /// marked as `UTF-8`, as Spring's converters mark them.
    #[cfg(feature = "typed")]
    #[inline]
    pub fn typed(value: &'a (impl crate::Serialize + Sync)) -> Self {
        let content_type = value.content_type();
        let is_text = content_type.starts_with("text/") || content_type == "application/json";
        let content_encoding = if is_text { "UTF-8" } else { "" };
        Self { typed_body: Gated::new(Some(Typed(value))), content_type, content_encoding, ..Self::new(&[0; 0]) }
    }

    /// Sets a number of your own, which comes back with the outcome as [`Settled::tag`](super::Settled::tag), like
    /// Spring's `CorrelationData`. It is not sent.
    #[inline]
    pub fn tag(self, tag: u64) -> Self {
        Self { tag, ..self }
    }

    /// Sets the headers.
    #[inline]
    pub fn headers(self, headers: &'a [Header<'a>]) -> Self {
        Self { headers, ..self }
    }

    text_properties! {
        /// Replaces the MIME type.
        content_type,
        /// Replaces the content encoding.
        content_encoding,
        /// Sets the id that ties a reply to its request.
        correlation_id,
        /// Sets the queue that a reply should go to.
        reply_to,
        /// Sets the message's id, by which a consumer can recognise a repeat.
        message_id,
        /// Sets AMQP's `type` property.
        kind,
        /// Sets the user id. The broker refuses the message unless this is the user who logged in.
        user_id,
        /// Names the application.
        app_id,
    }

    /// Has queues drop the message once it has waited in them this long, up to RabbitMQ's limit of ten years.
    #[inline]
    pub fn expiration(self, age: Duration) -> Self {
        Self { expiration: Some(age), ..self }
    }

    /// Sets the time of the event. AMQP keeps whole seconds.
    #[inline]
    pub fn timestamp(self, timestamp: Timestamp) -> Self {
        Self { timestamp: Some(timestamp), ..self }
    }

    /// Sets the priority, for queues that have priorities.
    #[inline]
    pub fn priority(self, priority: u8) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// With `false`, the message is confirmed before it is on disk, and a restart of the broker loses it.
    #[inline]
    pub fn persistent(self, persistent: bool) -> Self {
        Self { persistent, ..self }
    }

    /// With `false`, the broker drops the message if no queue takes it, *and confirms it*.
    ///
    /// A delayed-message exchange needs `false`. A reply to `amq.rabbitmq.reply-to.*` is never mandatory.
    #[inline]
    pub fn mandatory(self, mandatory: bool) -> Self {
        Self { mandatory, ..self }
    }
}
