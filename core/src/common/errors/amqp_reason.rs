//! What RabbitMQ has against a connection or a message.

/// What RabbitMQ has against a connection or a message. It comes as [`Cause::Amqp`](crate::Cause::Amqp), and
/// [`Publisher::last_reply`](crate::amqp::Publisher::last_reply) has the broker's own words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub enum Reason {
    /// The broker returned the message, because no queue took it. A delayed-message exchange returns every mandatory
    /// message, and still delivers it later.
    #[error(
        "the message is unroutable (312 NO_ROUTE); check the routing key, and that a queue is bound; \
         for a delayed-message exchange, turn mandatory off"
    )]
    NoRoute,
    /// A queue refused the message. Others that it was routed to may have it, and so may a queue that failed.
    #[error("a queue rejected the message; it is full (x-max-length with reject-publish) or has failed")]
    Rejected,
    /// The broker does not know the user or the password.
    #[error("the login was refused (403); check the user and the password")]
    LoginRefused,
    /// The virtual host does not exist, or the user has no rights in it.
    #[error("the virtual host was refused (530); check its name, and the user's permissions")]
    VirtualHostRefused,
    /// The user may not write to the exchange, or declare the name.
    #[error("access was refused (403); check the user's permissions")]
    AccessRefused,
    /// The message names an exchange that does not exist.
    #[error("there is no such exchange (404); check its name, or declare it")]
    NoSuchExchange,
    /// A binding names a queue or an exchange that does not exist.
    #[error("the queue or the exchange does not exist (404); declare it first")]
    NotFound,
    /// The message's user id is not the user who logged in.
    #[error("the message's user id is not the user who logged in (406)")]
    WrongUserId,
    /// The body is over the broker's `max_message_size`.
    #[error("the message is larger than the broker's max_message_size (406)")]
    TooLarge,
    /// The name is already declared, with other settings.
    #[error("it already exists with other settings (406); declare it as it is, or delete it")]
    Inequivalent,
    /// The broker is short of memory or disk, and takes no messages until that is over.
    #[error("the broker has blocked publishing; it is short of memory or disk")]
    Blocked,
    /// The broker is stopping, or an operator closed the connection.
    #[error("the broker closed the connection (320); it may be restarting")]
    Forced,
    /// A wait timed out while the first attempt to connect was still under way.
    #[error("still connecting; check the address, any firewall, and that this is an AMQP port")]
    StillConnecting,
    /// The peer took the connection, but hung up or kept silent when greeted.
    #[error("the peer did not answer the greeting; check that this is an AMQP port, and whether it needs TLS")]
    NoGreeting,
    /// The peer answered in another protocol.
    #[error("the peer does not speak AMQP 0-9-1; check the port")]
    NotAmqp,
    /// Any other reply code.
    #[error("the broker answered with AMQP error {0}; its log says more")]
    Other(u16),
}

impl Reason {
    /// Tells apart the refusals that share a code, by the start of what the broker says after `CODE_NAME - `.
    pub(crate) fn of(code: u16, text: &[u8], about_publish: bool) -> Self {
        let detail = text.iter().position(|&byte| byte == b'-').and_then(|dash| text.get(dash + 2..));
        let says = |words: &[u8]| detail.is_some_and(|detail| detail.starts_with(words));
        match code {
            312 => Self::NoRoute,
            320 => Self::Forced,
            403 => Self::AccessRefused,
            404 if about_publish => Self::NoSuchExchange,
            404 => Self::NotFound,
            406 if says(b"user_id") => Self::WrongUserId,
            406 if says(b"message size") => Self::TooLarge,
            406 if says(b"inequivalent") => Self::Inequivalent,
            406 if says(b"partial tx") => Self::Rejected,
            _ => Self::Other(code),
        }
    }

    /// Whether the fault lies in the message itself, so that no earlier attempt can have been accepted.
    pub(crate) fn is_inherent(self) -> bool {
        matches!(self, Self::WrongUserId | Self::TooLarge | Self::Other(311 | 406 | 501..=503))
    }

    /// Whether it comes of the broker's present state, such as a failover or a limit, and so may end by itself.
    pub(crate) fn may_pass(self) -> bool {
        matches!(self, Self::Rejected | Self::Other(_)) && !self.is_inherent()
    }

    /// Whether the broker turns messages away for something other than their content.
    pub(crate) fn is_refusal(self) -> bool {
        matches!(self, Self::LoginRefused | Self::VirtualHostRefused | Self::AccessRefused | Self::NoSuchExchange)
            || self.may_pass()
    }
}
