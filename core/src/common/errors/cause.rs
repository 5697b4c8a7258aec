//! Why a link failed, or a record was not delivered.

use core::fmt;

use embedded_io_async::ErrorKind;

use crate::ErrorCode;
use crate::common::errors::ErrorClass;

/// Why a link failed, or a record was not delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
#[cfg_attr(target_os = "none", repr(align(4)))] // So that a device copies it as one word.
pub enum Cause {
    /// The host name has no address.
    #[error("the name was not resolved; check it, and DNS")]
    NameNotResolved,
    /// Nothing listens at the address.
    #[error("the connection was refused; check the port, and that the broker runs")]
    Refused,
    /// There is no route to the address, or no socket could be opened.
    #[error("the address cannot be reached; check the network")]
    Unreachable,
    /// A wait timed out while the first attempt to connect was still under way.
    #[error("still connecting; check the address, any firewall, and that this is a Kafka port")]
    StillConnecting,
    /// The connection did not open within the connect timeout.
    #[error("connecting timed out; check the address, and any firewall")]
    ConnectTimedOut,
    /// The connection broke, or the peer closed it.
    #[error("the connection was lost")]
    Disconnected,
    /// A connection made no progress for the request timeout.
    #[error("the broker did not answer in time")]
    NoReply,
    /// The broker has asked for a pause, because the client is over its quota.
    #[error("the broker is throttling this client; send or read less, or raise its quota")]
    Throttled,
    /// The peer took the connection, but hung up or kept silent when greeted.
    #[error("the peer did not answer the greeting; check that this is a Kafka port, and whether it needs TLS")]
    NoGreeting,
    /// The peer answered in another protocol.
    #[error("the peer does not speak Kafka; check the port")]
    NotKafka,
    /// The peer answered a plaintext greeting with TLS.
    #[error("the peer expects TLS; turn it on, or use a plaintext port")]
    ExpectsTls,
    /// TLS failed.
    #[error("{0}")]
    Tls(crate::TlsFailure),
    /// Logging in failed.
    #[cfg(feature = "sasl")]
    #[error("{0}")]
    Sasl(crate::SaslFailure),
    /// A reply broke the protocol.
    #[error("the broker's reply was malformed")]
    Malformed,
    /// The broker lacks a request that is needed.
    #[error("the broker is too old; Kafka 2.1 or later is needed")]
    Unsupported,
    /// The broker hands out no producer ids.
    #[error("the broker does not offer idempotence; turn it off, and accept repeats after a retry")]
    NoIdempotence,
    /// The broker answered with an error.
    #[error("{0}")]
    Broker(ErrorCode),
    /// RabbitMQ has something against the connection or the message.
    #[cfg(feature = "amqp")]
    #[error("{0}")]
    Amqp(super::Reason),
    /// The spool cannot take records, or has something to say of this one.
    #[cfg(feature = "spool")]
    #[error("{0}")]
    Spool(super::SpoolFailure),
    /// A Kafka transaction has ended without a commit, or cannot begin.
    #[cfg(feature = "transactions")]
    #[error("{0}")]
    Transaction(super::TransactionFailure),
    /// One of the memory's sizes is too small for this cluster or program.
    #[error("memory is too small; raise {size} to at least {needed}")]
    TooSmall {
        /// What to raise.
        size: Size,
        /// What to raise it to.
        needed: u16,
    },
    /// The record outlived [`Config::expiry`](crate::Config::expiry).
    #[error("the record expired before it was acknowledged")]
    Expired,
    /// The record made room for newer ones, under [`WhenFull::DropOldest`](crate::WhenFull::DropOldest).
    #[error("the record was dropped to make room for newer ones")]
    Dropped,
    /// The application has suspended the producer.
    #[error("the producer is suspended; resume it")]
    Suspended,
    /// The producer has no broker to ask yet.
    #[error("the producer has no brokers yet; provision it")]
    Unprovisioned,
    /// The brokers are those of another cluster than before, where a consumer's offsets mean nothing.
    #[error("the brokers belong to another cluster; reading starts again, as for a new consumer")]
    OtherCluster,
    /// The producer was closed first.
    #[error("the producer was closed first")]
    Closed,
}

impl From<super::SpoolFailure> for Cause {
    fn from(_failure: super::SpoolFailure) -> Self {
        cfg_select! {
            feature = "spool" => Self::Spool(_failure),
            _ => unreachable!(),
        }
    }
}

impl embedded_io_async::Error for Cause {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Refused => ErrorKind::ConnectionRefused,
            Self::Disconnected => ErrorKind::ConnectionReset,
            Self::ConnectTimedOut | Self::NoReply => ErrorKind::TimedOut,
            _ => ErrorKind::Other,
        }
    }
}

impl Cause {
    pub(crate) fn too_small(size: Size, needed: usize) -> Self {
        Self::TooSmall { size, needed: if needed >> 16 == 0 { needed as u16 } else { u16::MAX } }
    }

    /// Whether trying again is unlikely to help until someone changes a login, a certificate, a topic, a quota or a
    /// size. Records are kept meanwhile, and waits for them end with [`Error::Kept`](crate::Error::Kept).
    pub fn is_refusal(self) -> bool {
        match self {
            Self::Tls(failure) => failure.denies_entry(),
            #[cfg(feature = "sasl")]
            Self::Sasl(failure) => failure.denies_entry(),
            #[cfg(feature = "amqp")]
            Self::Amqp(reason) => reason.is_refusal(),
            Self::Broker(code) => code == ErrorCode::UNKNOWN_TOPIC_OR_PARTITION || code.class() == ErrorClass::Refusal,
            Self::TooSmall { .. } => true,
            _ => false,
        }
    }
}

/// One of the numbers that size a [`Memory`](struct@crate::Memory) or a [`Capacity`](crate::Capacity).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Size {
    /// Partitions, over all topics.
    Partitions,
    /// Topics.
    Topics,
    /// Calls that wait at once, and receipts that are held at once.
    Waits,
    /// Bytes in each of a socket's two buffers.
    Buffer,
    /// Bytes in a topic's or a host's name.
    Name,
    /// Bytes in the brokers, the client id, the user and the password of a profile.
    Profile,
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Partitions => "PARTITIONS",
            Self::Topics => "TOPICS",
            Self::Waits => "WAITS",
            Self::Buffer => "BUFFER",
            Self::Name => "NAME",
            Self::Profile => "PROFILE",
        })
    }
}
