//! Reading and writing frames.

use amq_protocol_types::FieldTable;
use amq_protocol_types::parsing::{self, ParserResult};

/// A message in a queue.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are AMQP's own")]
pub struct StoredMessage {
    pub exchange: String,
    pub routing_key: String,
    pub body: Vec<u8>,
    pub content_type: Option<String>,
    pub content_encoding: Option<String>,
    pub headers: Option<FieldTable>,
    pub delivery_mode: Option<u8>,
    pub priority: Option<u8>,
    pub correlation_id: Option<String>,
    pub reply_to: Option<String>,
    pub expiration: Option<String>,
    pub message_id: Option<String>,
    pub timestamp: Option<u64>,
    pub kind: Option<String>,
    pub user_id: Option<String>,
    pub app_id: Option<String>,
}

/// Why a channel or the connection is closed.
pub(super) struct Objection {
    pub code: u16,
    pub text: String,
}

pub(super) type Checked<T> = Result<T, Objection>;

pub(super) fn object<T>(code: u16, text: impl Into<String>) -> Checked<T> {
    Err(Objection { code, text: text.into() })
}

/// A client has broken the protocol.
pub(super) fn violation<T>(what: &str) -> Checked<T> {
    object(505, format!("UNEXPECTED_FRAME - {what}"))
}

/// The fields of a frame that are still to be read.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Fields<'a> {
    fn parse<T>(&mut self, parser: fn(&'a [u8]) -> ParserResult<&'a [u8], T>) -> Checked<T> {
        let (rest, value) = parser(self.0).or_else(|_| violation("a malformed field"))?;
        self.0 = rest;
        Ok(value)
    }

    pub fn u8(&mut self) -> Checked<u8> {
        self.parse(parsing::parse_short_short_uint)
    }

    pub fn u16(&mut self) -> Checked<u16> {
        self.parse(parsing::parse_short_uint)
    }

    pub fn u32(&mut self) -> Checked<u32> {
        self.parse(parsing::parse_long_uint)
    }

    pub fn u64(&mut self) -> Checked<u64> {
        self.parse(parsing::parse_long_long_uint)
    }

    pub fn text(&mut self) -> Checked<String> {
        self.parse(parsing::parse_short_string).map(String::from)
    }

    pub fn long_text(&mut self) -> Checked<String> {
        self.parse(parsing::parse_long_string).map(|text| text.to_string())
    }

    pub fn table(&mut self) -> Checked<FieldTable> {
        self.parse(parsing::parse_field_table)
    }

    pub fn end(&self) -> Checked<()> {
        if self.0.is_empty() { Ok(()) } else { violation("bytes after a frame's last field") }
    }

    /// Reads a content header into `message`, and gives the size of the body.
    pub fn content_header(&mut self, message: &mut StoredMessage) -> Checked<usize> {
        let ((60, 0), size, flags) = ((self.u16()?, self.u16()?), self.u64()?, self.u16()?) else {
            return violation("content of another class");
        };
        let has = |bit: u8| flags >> bit & 1 == 1;
        message.content_type = has(15).then(|| self.text()).transpose()?;
        message.content_encoding = has(14).then(|| self.text()).transpose()?;
        message.headers = has(13).then(|| self.table()).transpose()?;
        message.delivery_mode = has(12).then(|| self.u8()).transpose()?;
        message.priority = has(11).then(|| self.u8()).transpose()?;
        message.correlation_id = has(10).then(|| self.text()).transpose()?;
        message.reply_to = has(9).then(|| self.text()).transpose()?;
        message.expiration = has(8).then(|| self.text()).transpose()?;
        message.message_id = has(7).then(|| self.text()).transpose()?;
        message.timestamp = has(6).then(|| self.u64()).transpose()?;
        message.kind = has(5).then(|| self.text()).transpose()?;
        message.user_id = has(4).then(|| self.text()).transpose()?;
        message.app_id = has(3).then(|| self.text()).transpose()?;
        self.end().map(|()| size as usize)
    }
}

/// Appends frames of one channel.
pub(super) struct Out<'a> {
    pub bytes: &'a mut Vec<u8>,
    pub channel: u16,
    pub frame_max: usize,
}

impl Out<'_> {
    pub fn frame(&mut self, kind: u8, payload: &[u8]) {
        let size = (payload.len() as u32).to_be_bytes();
        self.bytes.extend([&[kind][..], &self.channel.to_be_bytes(), &size, payload, &[0xCE]].concat());
    }

    pub fn method(&mut self, class: u8, number: u8, fields: &[&[u8]]) {
        self.frame(1, &[&[0, class, 0, number][..], &fields.concat()].concat());
    }

    /// Closes the channel or, on channel 0, the connection.
    pub fn close(&mut self, objection: &Objection, [class, number]: [u16; 2]) {
        let (own_class, own_number) = if self.channel == 0 { (10, 50) } else { (20, 40) };
        let (code, text) = (objection.code.to_be_bytes(), short(&objection.text));
        self.method(own_class, own_number, &[&code, &text, &class.to_be_bytes(), &number.to_be_bytes()]);
    }
}

pub(super) fn short(text: &str) -> Vec<u8> {
    let text = &text.as_bytes()[..text.len().min(255)];
    [&[text.len() as u8], text].concat()
}
