//! Messages and declarations, on their way into the pool.

use core::time::Duration;

use super::table::{Count, is_short, short_string, table};
use super::{DURABLE, MAX_PART_LEN, SEQ_HEADER_LEN, method_id};
use crate::amqp::declaration::Subject;
use crate::amqp::entry::{Kind, Prefix};
use crate::amqp::{Declaration, Message};
use crate::common::pool::Sink;
use crate::common::typed::Typed;
use crate::{Bytes, Error};

/// The method and the reserved field before a method's names.
const NAMES_AT: usize = 6;

/// RabbitMQ refuses an expiration of over ten years.
const MAX_EXPIRATION: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// The start of the routing key of a direct reply.
const DIRECT_REPLY: &str = "amq.rabbitmq.reply-to.";

/// What goes into one entry.
#[derive(Clone, Copy)]
pub enum Content<'a> {
    Message { address: [&'a str; 2], message: &'a Message<'a> },
    Declaration(&'a Declaration<'a>),
}

impl<'a> Content<'a> {
    /// Checks all but the body, and gives a prefix that lacks only the body's length.
    pub fn measure(&self, kind: Kind) -> Result<Prefix, Error> {
        let (names, headers) = match self {
            Self::Message { address, message } => (&address[..], message.headers),
            Self::Declaration(declaration) => (names(declaration), declaration.arguments),
        };
        if !names.iter().copied().chain(headers.iter().map(|header| header.name)).all(is_short) {
            return Err(Error::InvalidMessage("a name or a routing key is over 255 bytes"));
        }
        let mut prefix = Prefix { kind, ..Prefix::default() };
        let method_len = Count::of(|count| self.write_method(count));
        let mut properties_len = 0;
        match *self {
            Self::Message { address: [exchange, _], message } => {
                if !texts(message).into_iter().all(is_short) {
                    return Err(Error::InvalidMessage("a property is over 255 bytes"));
                }
                let is_numbered = self.is_mandatory() && kind == Kind::Confirmed;
                if is_numbered {
                    // The header goes after the flags, the content type and encoding, and the table's length.
                    prefix.seq_header_at = 6 + Count::of(|count| write_texts(count, &texts(message)[..2])) as u16;
                }
                properties_len = Count::of(|count| write_properties(count, message, is_numbered));
                let hash = |hash: u16, byte| hash.wrapping_mul(31).wrapping_add(u16::from(byte));
                prefix.route = exchange.bytes().chain(message.user_id.bytes()).fold(0, hash);
                prefix.tag = message.tag;
            }
            // The broker would take an empty name to mean one of its own making, or the last that was declared.
            Self::Declaration(_) if names.first() == Some(&"") => return Err(Error::InvalidMessage("a name is empty")),
            Self::Declaration(_) => {}
        }
        if method_len.max(properties_len) > MAX_PART_LEN as usize {
            return Err(Error::InvalidMessage("the headers do not fit one frame of 128 KiB"));
        }
        Ok(Prefix { method_len: method_len as u32, properties_len: properties_len as u32, ..prefix })
    }

    pub fn typed_body(&self) -> Option<Typed<'a>> {
        match self {
            Self::Message { message, .. } => message.typed_body.as_ref().copied(),
            Self::Declaration(_) => None,
        }
    }

    pub fn body(&self) -> &'a [u8] {
        match self {
            Self::Message { message, .. } => message.body,
            Self::Declaration(_) => &[],
        }
    }

    /// Writes what lies between the prefix and the body.
    pub fn write_head(&self, prefix: &Prefix, sink: &mut impl Sink) {
        self.write_method(sink);
        if let Self::Message { message, .. } = self {
            write_properties(sink, message, prefix.seq_header_at > 0);
        }
    }

    /// Up to 4.1, RabbitMQ returns a mandatory direct reply even as it delivers it.
    #[inline]
    fn is_mandatory(&self) -> bool {
        let Self::Message { address: [exchange, routing_key], message } = self else { return false };
        message.mandatory && !(exchange.is_empty() && routing_key.starts_with(DIRECT_REPLY))
    }

    fn write_method(&self, sink: &mut impl Sink) {
        let (method, names, bits) = match self {
            Self::Message { address, .. } => (method_id::BASIC_PUBLISH, &address[..], self.is_mandatory().into()),
            Self::Declaration(declaration) => match declaration.subject {
                Subject::Exchange(_) => (method_id::EXCHANGE_DECLARE, names(declaration), DURABLE),
                Subject::Queue(_) => (method_id::QUEUE_DECLARE, names(declaration), DURABLE),
                Subject::Binding(_) => (method_id::QUEUE_BIND, names(declaration), 0),
            },
        };
        let [a, b, c, d] = method.to_be_bytes();
        sink.bytes(&[a, b, c, d, 0, 0]);
        names.iter().for_each(|name| short_string(sink, name));
        sink.byte(bits);
        if let Self::Declaration(declaration) = self {
            table(sink, declaration.arguments, 0);
        }
    }
}

/// The exchange and the routing key in a message's method.
pub fn read_address(mut method: Bytes<'_>) -> [Bytes<'_>; 2] {
    method.split_to(NAMES_AT);
    [(); 2].map(|()| {
        let len = method.next_byte();
        method.split_to(len.into())
    })
}

fn names<'a>(declaration: &'a Declaration<'a>) -> &'a [&'a str] {
    match &declaration.subject {
        Subject::Exchange(names) => names,
        Subject::Queue(names) => names,
        Subject::Binding(names) => names,
    }
}

/// The properties that are text, in the order of the wire.
#[inline]
fn texts<'a>(it: &Message<'a>) -> [&'a str; 8] {
    [
        it.content_type,
        it.content_encoding,
        it.correlation_id,
        it.reply_to,
        it.message_id,
        it.kind,
        it.user_id,
        it.app_id,
    ]
}

/// The bit of each of the [`texts`] among the property flags.
const TEXT_BITS: [u8; 8] = [15, 14, 10, 9, 7, 5, 4, 3];

fn write_texts(sink: &mut impl Sink, texts: &[&str]) {
    texts.iter().filter(|text| !text.is_empty()).for_each(|text| short_string(sink, text));
}

fn write_properties(sink: &mut impl Sink, message: &Message<'_>, is_numbered: bool) {
    let (texts, has_headers) = (texts(message), is_numbered || !message.headers.is_empty());
    let bit = |present: bool, bit: u8| u16::from(present) << bit;
    let mut flags = bit(has_headers, 13) | bit(true, 12) | bit(message.priority.is_some(), 11);
    flags |= bit(message.expiration.is_some(), 8) | bit(message.timestamp.is_some(), 6);
    texts.iter().zip(TEXT_BITS).for_each(|(text, place)| flags |= bit(!text.is_empty(), place));

    sink.bytes(&flags.to_be_bytes());
    write_texts(sink, &texts[..2]);
    if has_headers {
        table(sink, message.headers, if is_numbered { SEQ_HEADER_LEN } else { 0 });
    }
    sink.byte(if message.persistent { 2 } else { 1 });
    if let Some(priority) = message.priority {
        sink.byte(priority);
    }
    write_texts(sink, &texts[2..4]);
    if let Some(age) = message.expiration {
        let mut digits = [0; 12];
        let digits = decimal_millis(age.min(MAX_EXPIRATION), &mut digits);
        sink.byte(digits.len() as u8);
        sink.bytes(digits);
    }
    write_texts(sink, &texts[4..5]);
    if let Some(time) = message.timestamp {
        sink.bytes(&(time.as_unix_millis() / 1000).to_be_bytes());
    }
    write_texts(sink, &texts[5..]);
}

fn decimal_millis(age: Duration, digits: &mut [u8; 12]) -> &[u8] {
    let mut millis = age.as_secs() * 1000 + u64::from(age.subsec_nanos().div_ceil(1_000_000));
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (millis % 10) as u8;
        millis /= 10;
    }
    let zeros = digits[..11].iter().take_while(|&&digit| digit == b'0').count();
    digits.get(zeros..).unwrap_or_default()
}
