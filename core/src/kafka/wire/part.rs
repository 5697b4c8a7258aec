//! The parts that replies are made of: runs of fields that are short enough to be read whole.

use super::{Api, api_versions, metadata, produce, producer_id};

/// A part of a reply. Its fields are listed here as they come in [`Fields::numbers`], where a text counts as its
/// length, and a 64-bit number as two.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Part {
    /// The reply's length, and its correlation id.
    #[default]
    Header,
    /// ApiVersions: an error code, and how many offers follow.
    Versions,
    /// A kind of request, and its lowest and highest version.
    ApiVersionRange,
    /// Metadata: a throttle, and how many brokers follow.
    Brokers,
    /// An id, a host, a port, and a rack to pass over.
    Broker,
    /// An id to pass over.
    ClusterId,
    /// The controller, and how many topics follow.
    Topics,
    /// An error code, a name, whether it is internal, and how many partitions follow, in any order.
    Topic,
    /// An error code, a number, a leader, and replicas to pass over.
    Partition,
    /// Replicas to pass over.
    InSync,
    /// Replicas to pass over.
    Offline,
    /// InitProducerId: a throttle, an error code, an id and an epoch.
    ProducerId,
    /// Produce: how many topics follow.
    ProducedTopics,
    /// A name, and how many partitions follow.
    ProducedTopic,
    /// A partition, an error code and an offset. What follows those is passed over.
    Produced,
    /// From version 8: how many bad records follow.
    RecordErrors,
    /// A record's place in its batch, and a message to pass over.
    RecordError,
    /// A message to pass over, which ends the answer for the partition.
    ErrorMessage,
    /// A pause in milliseconds.
    Throttle,
    /// SaslHandshake: an error code, and how many mechanisms follow.
    #[cfg(feature = "sasl")]
    Handshake,
    /// A name.
    #[cfg(feature = "sasl")]
    Mechanism,
    /// SaslAuthenticate: an error code, and its text to pass over.
    #[cfg(feature = "sasl")]
    Authenticated,
    /// How many bytes of the mechanism's message follow.
    #[cfg(feature = "sasl")]
    Message,
    /// One of those.
    #[cfg(feature = "sasl")]
    MessageByte,
    /// Milliseconds until the session ends, or zero.
    #[cfg(feature = "sasl")]
    Lifetime,
    /// The next step is a request manager's, through [`Replies::step_managed`](super::Replies::step_managed).
    #[cfg(feature = "consumer")]
    Managed,
    /// The reply is over.
    End,
    /// A reply that nobody waits for is over.
    Unwanted,
}

/// What a part holds.
#[derive(Default)]
pub struct Fields<'a> {
    pub numbers: [i32; 5],
    /// Its one text, if it has any. Null counts as empty.
    pub text: &'a [u8],
}

/// Joins the halves of a 64-bit number.
pub fn long(high: i32, low: i32) -> i64 {
    i64::from(high) << 32 | i64::from(low as u32)
}

// Numbers stand for their widths.
const I8: u16 = 1;
const I16: u16 = 2;
const I32: u16 = 4;
const TEXT: u16 = 3;

/// The fields of a part, in three bits each, the first lowest.
macro_rules! layout {
    () => { 0 };
    ($first:ident $(, $rest:ident)*) => { $first | layout!($($rest),*) << 3 };
}

impl Part {
    /// The part that follows the header of a reply to `api`.
    pub(super) fn first(api: Api) -> Self {
        match api.key {
            produce::KEY => Self::ProducedTopics,
            metadata::KEY => Self::Brokers,
            api_versions::KEY => Self::Versions,
            producer_id::KEY => Self::ProducerId,
            #[cfg(feature = "sasl")]
            super::sasl::HANDSHAKE_KEY => Self::Handshake,
            #[cfg(feature = "sasl")]
            super::sasl::AUTHENTICATE_KEY => Self::Authenticated,
            #[cfg(feature = "consumer")]
            _ if api.is_for_managers() => Self::Managed,
            _ => Self::End,
        }
    }

    /// Reads the part off the front of `bytes`. Gives how many it took and its last number, unless more are needed.
    #[inline(never)]
    pub(super) fn read<'a>(self, bytes: &'a [u8], fields: &mut Fields<'a>) -> Option<(usize, u32)> {
        let (mut layout, mut rest, mut last) = (self.layout(), bytes, 0);
        for number in &mut fields.numbers {
            let field = layout & 7;
            layout >>= 3;
            let digits = rest.split_off(..usize::from(if field == TEXT { I16 } else { field }))?;
            let Some(&first) = digits.first() else { break };
            *number = digits.iter().fold(i32::from(first as i8) >> 8, |number, &byte| number << 8 | i32::from(byte));
            last = (*number).max(0) as u32;
            if field == TEXT {
                fields.text = rest.split_off(..last as usize)?;
            }
        }
        Some((bytes.len() - rest.len(), last))
    }

    fn layout(self) -> u16 {
        match self {
            Self::Header | Self::Brokers | Self::Topics => layout![I32, I32],
            Self::Versions => layout![I16, I32],
            Self::ApiVersionRange => layout![I16, I16, I16],
            Self::Broker => layout![I32, TEXT, I32, I16],
            Self::ClusterId | Self::ErrorMessage => layout![I16],
            Self::Topic => layout![I16, TEXT, I8, I32],
            Self::Partition => layout![I16, I32, I32, I32],
            Self::InSync | Self::Offline | Self::ProducedTopics | Self::RecordErrors | Self::Throttle => layout![I32],
            Self::RecordError => layout![I32, I16],
            Self::ProducerId => layout![I32, I16, I32, I32, I16],
            Self::ProducedTopic => layout![TEXT, I32],
            Self::Produced => layout![I32, I16, I32, I32],
            #[cfg(feature = "sasl")]
            Self::Handshake => layout![I16, I32],
            #[cfg(feature = "sasl")]
            Self::Mechanism => layout![TEXT],
            #[cfg(feature = "sasl")]
            Self::Authenticated => layout![I16, I16],
            #[cfg(feature = "sasl")]
            Self::Message => layout![I32],
            #[cfg(feature = "sasl")]
            Self::MessageByte => layout![I8],
            #[cfg(feature = "sasl")]
            Self::Lifetime => layout![I32, I32],
            #[cfg(feature = "consumer")]
            Self::Managed => layout![],
            Self::End | Self::Unwanted => layout![],
        }
    }
}
