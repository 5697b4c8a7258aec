//! The publisher's settings.

use core::fmt;
use core::time::Duration;

use super::Settled;
use crate::common::backoff::Backoff;
use crate::common::bootstrap::Bootstrap;
use crate::common::linked;
use crate::common::spool::SpoolField;
use crate::common::storage::Ref;
use crate::common::time::Span;
use crate::{Error, Text};

type OnOutcome = dyn Fn(&Settled<'_>) + Send + Sync;

const DEFAULT_PORT: u16 = 5672;

/// The publisher's settings. They are checked when it starts.
///
/// ```
/// use batchling::amqp::Config;
///
/// let config = Config::new("rabbit-1,rabbit-2:5673").credentials("gateway", "secret").virtual_host("plant-3");
/// ```
#[derive(Clone)]
#[must_use]
pub struct Config {
    pub(super) brokers: Bootstrap,
    pub(super) user: Text,
    pub(super) password: Text,
    pub(super) is_external: bool,
    pub(super) virtual_host: Text,
    pub(super) connection_name: Text,
    /// In seconds, or zero for none.
    pub(super) heartbeat: u16,
    pub(super) max_in_flight: u16,
    pub(super) send_timeout: Span,
    pub(super) connect_timeout: Span,
    pub(super) reconnect_backoff: Backoff,
    pub(super) discard_refused: bool,
    pub(super) sync_interval: SpoolField<Option<Span>>,
    pub(super) on_outcome: Option<Ref<OnOutcome>>,
}

impl Config {
    /// The default settings, with the broker's `host:port`, or several with commas between to try in turn.
    /// The port is 5672 unless given, and an IPv6 address goes in brackets.
    #[inline]
    pub fn new(brokers: impl Into<Text>) -> Self {
        Self {
            brokers: Bootstrap(brokers.into()),
            user: "guest".into(),
            password: "guest".into(),
            is_external: false,
            virtual_host: "/".into(),
            connection_name: "batchling".into(),
            heartbeat: 30,
            max_in_flight: 4096,
            send_timeout: Span::FOREVER,
            connect_timeout: Span::seconds(10),
            reconnect_backoff: Backoff { first: Span(50), max: Span::seconds(1) },
            discard_refused: false,
            sync_interval: SpoolField::default(),
            on_outcome: None,
        }
    }

    /// Logs in with PLAIN, which only TLS keeps secret. The default is `guest`, whom RabbitMQ admits only from its own
    /// machine.
    #[inline]
    pub fn credentials(self, user: impl Into<Text>, password: impl Into<Text>) -> Self {
        Self { user: user.into(), password: password.into(), is_external: false, ..self }
    }

    /// Logs in with EXTERNAL, as the user that the TLS client certificate names. RabbitMQ needs its plugin
    /// `rabbitmq_auth_mechanism_ssl` for that.
    #[inline]
    pub fn external_login(self) -> Self {
        linked::EXTERNAL_LOGIN.link();
        Self { is_external: true, ..self }
    }

    /// The virtual host. The default is `/`.
    #[inline]
    pub fn virtual_host(self, name: impl Into<Text>) -> Self {
        Self { virtual_host: name.into(), ..self }
    }

    /// The name that the broker lists the connection under. The default is `batchling`.
    #[inline]
    pub fn connection_name(self, name: impl Into<Text>) -> Self {
        Self { connection_name: name.into(), ..self }
    }

    /// The heartbeat timeout, in whole seconds. A heartbeat goes after half of it in silence, and a broker that is
    /// silent for twice as long is given up. The default is 30 s.
    ///
    /// Zero turns heartbeats off. A broker is then given up after a minute of silence while an answer is due, or
    /// five while it blocks publishing, beyond the time that the link needs for what has been written.
    #[inline]
    pub fn heartbeat(self, timeout: Duration) -> Self {
        Self { heartbeat: Span::of(timeout).0.div_ceil(1000).try_into().unwrap_or(u16::MAX), ..self }
    }

    /// How many messages may await their confirms, which is also the most that a lost connection can repeat. The
    /// default is 4,096, or the `IN_FLIGHT` of a static [`Memory`](struct@super::Memory) if that is less.
    #[inline]
    pub fn max_in_flight(self, messages: u16) -> Self {
        Self { max_in_flight: messages, ..self }
    }

    /// How long a call waits for room, or for the broker's answer to a declaration or a commit. By default there is no
    /// limit. See also [`Publisher::within`](super::Publisher::within).
    #[inline]
    pub fn send_timeout(self, limit: Duration) -> Self {
        Self { send_timeout: Span::of(limit), ..self }
    }

    /// The limit on resolving, connecting and logging in. The default is 10 s.
    #[inline]
    pub fn connect_timeout(self, limit: Duration) -> Self {
        Self { connect_timeout: Span::of(limit), ..self }
    }

    /// The pause before connecting again doubles from `first` to `max`. The defaults are 50 ms and 1 s.
    #[inline]
    pub fn reconnect_backoff(self, first: Duration, max: Duration) -> Self {
        Self { reconnect_backoff: Backoff { first: Span::of(first), max: Span::of(max) }, ..self }
    }

    /// With `true`, a message fails when its exchange or a queue refuses it. So does all that waits when the connection
    /// is refused, until a broker has once let the publisher in. With a spool, a refused connection fails nothing.
    ///
    /// By default those messages are kept and tried again, and waits for them end with [`Error::Kept`].
    #[inline]
    pub fn discard_refused(self, discard: bool) -> Self {
        Self { discard_refused: discard, ..self }
    }

    /// With a spool: a message is durable this long after it was accepted, plus the time that writing takes. Outcomes
    /// are written as often. The default is 1 s with a device's memory, and 100 ms on a host.
    #[cfg(feature = "spool")]
    #[inline]
    pub fn sync_interval(mut self, interval: Duration) -> Self {
        *self.sync_interval = Some(Span::of(interval));
        self
    }

    /// As `on_outcome`, with no allocator: pass a reference to a function.
    #[inline]
    pub fn on_outcome_static(self, callback: &'static (dyn Fn(&Settled<'_>) + Send + Sync)) -> Self {
        Self { on_outcome: Some(Ref::Static(callback)), ..self }
    }

    /// The address at `index`, or `None` past the last.
    pub(super) fn broker(&self, index: u16) -> Option<(&str, u16)> {
        self.brokers.get_or(index, DEFAULT_PORT)
    }

    pub(super) fn check(&self) -> Result<(), Error> {
        let is_short = |text: &Text| text.as_str().len() <= 255;
        let has_zero = |text: &Text| text.as_str().bytes().any(|byte| byte == 0);
        let problem = if !self.brokers.is_valid() {
            "the broker's address must be host:port, or several with commas between"
        } else if !is_short(&self.virtual_host) || !is_short(&self.connection_name) {
            "the virtual host and the connection's name must be at most 255 bytes"
        } else if has_zero(&self.user) || has_zero(&self.password) {
            "the user and the password cannot hold a zero byte"
        } else if self.max_in_flight == 0 || self.connect_timeout == Span(0) {
            "max_in_flight and the connect timeout must be above zero"
        } else {
            return Ok(());
        };
        Err(Error::Config(problem))
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // An address that is not valid may be a URL, with a password in it.
        let brokers = if self.brokers.is_valid() { self.brokers.0.as_str() } else { "(invalid)" };
        f.debug_struct("Config")
            .field("brokers", &brokers)
            .field("user", &self.user.as_str())
            .field("virtual_host", &self.virtual_host.as_str())
            .finish_non_exhaustive()
    }
}
