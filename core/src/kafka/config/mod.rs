//! The producer's settings, with Kafka's meanings.

mod active;
mod builder;
mod far_links;
mod transactions;

use core::fmt;

use transactions::Transactions;

pub(crate) use active::ActiveConfig;
pub(crate) use far_links::{FILLS_FAR_LINKS, FarLinks};

use crate::common::backoff::Backoff;
use crate::common::bootstrap::Bootstrap;
use crate::common::gated::Gated;
use crate::common::spool::SpoolField;
use crate::common::storage::Ref;
use crate::common::time::Span;
use crate::common::{heap, linked};
use crate::kafka::interceptor::Interceptor;
use crate::kafka::partitioner::{self, Route};
use crate::kafka::profile::check_names;
use crate::kafka::record::HAS_INTERCEPTORS;
use crate::kafka::sasl::{self, Sasl};
use crate::{Error, Platform, Record, Settled, Text};

pub(crate) type OnOutcome = dyn Fn(&Settled<'_>) + Send + Sync;

/// A broker recognises a repeat of a producer's last five batches in each partition, and of no older one.
pub(crate) const MAX_IN_FLIGHT: u8 = 5;

const DEFAULT_MAX_REQUEST_SIZE: u32 = 1024 * 1024;

/// The producer's settings. They are checked when it starts.
///
/// The defaults lose nothing: every in-sync replica acknowledges, retries never end and make no repeats, order is kept
/// within each partition, and a full pool makes senders wait.
///
/// ```
/// use batchling::Config;
/// use core::time::Duration;
///
/// let config = Config::new("kafka-1:9092,kafka-2:9092").client_id("gateway-12").linger(Duration::from_millis(50));
/// ```
#[derive(Clone)]
#[must_use]
#[repr(C)] // The small fields come first, where a device reaches them with its shortest instructions.
pub struct Config {
    acks: Acks,
    /// What was asked for, and what that and `acks` come to.
    pub(crate) idempotence: Option<bool>,
    is_idempotent: bool,
    pub(crate) max_in_flight: u8,
    when_full: WhenFull,
    discard_refused: bool,
    pub(crate) auto_create_topics: bool,
    retries: u16,
    /// A profile replaces these two and `sasl`, so the runner reads them through [`ActiveConfig`].
    bootstrap: Bootstrap,
    client_id: Text,
    pub(crate) batch_size: u32,
    pub(crate) max_request_size: u32,
    pub(crate) linger: Span,
    pub(crate) send_timeout: Span,
    pub(crate) connect_timeout: Span,
    pub(crate) request_timeout: Span,
    pub(crate) unknown_topic_timeout: Span,
    pub(crate) expiry: Span,
    pub(crate) metadata_max_age: Span,
    pub(crate) max_idle: Span,
    pub(crate) retry_backoff: Backoff,
    pub(crate) reconnect_backoff: Backoff,
    partitioner: Option<fn(&Record<'_>) -> Route>,
    pub(crate) on_outcome: Option<Ref<OnOutcome>>,
    /// It is the default for the memory's kind unless it is set.
    pub(crate) sync_interval: SpoolField<Option<Span>>,
    stores_only_late: SpoolField<bool>,
    /// It is the default for the memory's kind unless it is set.
    pub(crate) log_search_bytes: Gated<Option<u32>, { (linked::HAS_CONSUMER && heap::IS_PRESENT) as usize }>,
    pub(crate) command_latency: Gated<Option<Span>, { linked::HAS_CONSUMER as usize }>,
    transactions: Gated<Transactions, { linked::HAS_TRANSACTIONS as usize }>,
    sasl: Gated<Option<Sasl>, { sasl::IS_ENABLED as usize }>,
    pub(crate) far_links: Gated<FarLinks, { FILLS_FAR_LINKS as usize }>,
    pub(crate) interceptor: Gated<Option<Ref<dyn Interceptor>>, { HAS_INTERCEPTORS as usize }>,
}

impl Config {
    /// Takes the place of the brokers, for a producer that is to be provisioned later. It needs the feature
    /// `provisioning`. Such a producer accepts records, and connects to nobody until it has a profile.
    pub const UNPROVISIONED: &'static str = "(unprovisioned)";

    /// The default settings, with the brokers to ask first: `host:port`, or several with commas between.
    /// The port is 9092 unless given, and an IPv6 address goes in brackets.
    #[inline]
    pub fn new(bootstrap: impl Into<Text>) -> Self {
        Self {
            bootstrap: Bootstrap(bootstrap.into()),
            client_id: "batchling".into(),
            acks: Acks::All,
            idempotence: None,
            is_idempotent: true,
            max_in_flight: MAX_IN_FLIGHT,
            retries: u16::MAX,
            batch_size: 256 * 1024,
            max_request_size: DEFAULT_MAX_REQUEST_SIZE,
            linger: Span(5),
            send_timeout: Span::FOREVER,
            connect_timeout: Span::seconds(10),
            request_timeout: Span::seconds(30),
            unknown_topic_timeout: Span::seconds(10),
            expiry: Span::FOREVER,
            metadata_max_age: Span::seconds(300),
            // Event Hubs, and many a NAT, silently forget a connection after 240 s.
            max_idle: Span::seconds(230),
            retry_backoff: Backoff { first: Span(100), max: Span::seconds(1) },
            reconnect_backoff: Backoff { first: Span(50), max: Span::seconds(1) },
            when_full: WhenFull::Wait,
            discard_refused: false,
            auto_create_topics: true,
            partitioner: None,
            on_outcome: None,
            sync_interval: SpoolField::default(),
            stores_only_late: SpoolField::default(),
            log_search_bytes: Gated::default(),
            command_latency: Gated::default(),
            transactions: Gated::default(),
            sasl: Gated::default(),
            far_links: Gated::default(),
            interceptor: Gated::default(),
        }
    }

    /// Settings for a battery or a cellular link, where every connection and round trip costs.
    ///
    /// Keyless records stick to one partition, so that one wake talks to one broker. Records linger for a second.
    /// Connecting may take a minute and a request two. Reconnecting backs off from 2 s to 10 minutes, and retrying from
    /// 1 s to a minute. Metadata is asked for again only when it proves wrong. A consumer's records may come
    /// [15 minutes late](Self::command_latency).
    #[inline]
    pub fn battery(bootstrap: impl Into<Text>) -> Self {
        Self {
            linger: Span::seconds(1),
            connect_timeout: Span::seconds(60),
            request_timeout: Span::seconds(120),
            unknown_topic_timeout: Span::seconds(60),
            metadata_max_age: Span::FOREVER,
            retry_backoff: Backoff { first: Span::seconds(1), max: Span::seconds(60) },
            reconnect_backoff: Backoff { first: Span::seconds(2), max: Span::seconds(600) },
            command_latency: Gated::new(Some(Span::seconds(15 * 60))),
            ..Self::new(bootstrap).partitioner(partitioner::sticky)
        }
    }

    /// The client id, until a profile gives another.
    #[inline(always)]
    pub(crate) fn first_client_id(&self) -> &str {
        self.client_id.as_str()
    }

    #[inline(always)]
    fn awaits_profile(&self) -> bool {
        linked::HAS_PROVISIONING && self.bootstrap.0.as_str() == Self::UNPROVISIONED
    }

    #[inline(always)]
    pub(crate) fn required_acks(&self) -> Acks {
        if linked::WEAKER_DELIVERY.is_linked() { self.acks } else { Acks::All }
    }

    #[inline(always)]
    pub(crate) fn is_idempotent(&self) -> bool {
        !linked::WEAKER_DELIVERY.is_linked() || self.is_idempotent
    }

    #[inline(always)]
    pub(crate) fn retry_limit(&self) -> Option<u16> {
        Some(self.retries).filter(|&retries| linked::WEAKER_DELIVERY.is_linked() && retries != u16::MAX)
    }

    #[inline(always)]
    pub(crate) fn expires(&self) -> bool {
        linked::EXPIRY.is_linked() && self.expiry != Span::FOREVER
    }

    #[inline(always)]
    pub(crate) fn drops_oldest(&self) -> bool {
        linked::DROP_OLDEST.is_linked() && self.when_full == WhenFull::DropOldest
    }

    #[inline(always)]
    pub(crate) fn discards_refused(&self) -> bool {
        // A transaction has a time limit, so it cannot wait for a refusal to end.
        linked::DISCARD.is_linked() && self.discard_refused || self.is_transactional()
    }

    /// The transactional id, if there is one.
    #[inline(always)]
    pub(crate) fn transactional_name(&self) -> Option<&str> {
        Some(self.transactions.get().filter(|_| linked::TRANSACTIONS.is_linked())?.id.as_ref()?.as_str())
    }

    #[inline(always)]
    pub(crate) fn is_transactional(&self) -> bool {
        self.transactional_name().is_some()
    }

    pub(crate) fn transaction_limit(&self) -> Span {
        self.transactions.get().map_or(Span::FOREVER, |transactions| transactions.timeout)
    }

    #[inline(always)]
    pub(crate) fn stores_only_late(&self) -> bool {
        linked::ONLY_LATE.is_linked() && *self.stores_only_late
    }

    /// The partitioner, unless it is the default one.
    #[inline(always)]
    pub(crate) fn own_partitioner(&self) -> Option<fn(&Record<'_>) -> Route> {
        self.partitioner.filter(|_| linked::PARTITIONER.is_linked())
    }

    /// Whether an interceptor or a callback wants to see outcomes.
    #[inline(always)]
    pub(crate) fn observes_outcomes(&self) -> bool {
        self.interceptor.as_ref().is_some() || linked::CALLBACK.is_linked() && self.on_outcome.is_some()
    }

    /// Shows `settled` to the interceptor, and then to the callback.
    pub(crate) fn report_outcome(&self, settled: &Settled<'_>, platform: &dyn Platform) {
        if let Some(interceptor) = self.interceptor.as_ref() {
            platform.shield(&mut || interceptor.on_outcome(settled));
        }
        if let Some(callback) = &self.on_outcome {
            platform.shield(&mut || callback(settled));
        }
    }

    /// The most bytes of a request with its framing, unless one record needs more.
    #[inline(always)]
    pub(crate) fn max_framed_request(&self) -> u32 {
        if self.max_request_size == DEFAULT_MAX_REQUEST_SIZE {
            crate::kafka::wire::produce::DEFAULT_MAX_LEN
        } else {
            u32::MAX
        }
    }

    /// Inlined, so that a firmware's constant settings are checked by the compiler.
    #[inline(always)]
    pub(crate) fn check(&self) -> Result<(), Error> {
        self.sasl.as_ref().map_or(Ok(()), |sasl| sasl.login().check())?;
        if let Some(problem) =
            self.transactions.get().and_then(|it| it.problem(self.is_idempotent, self.max_request_size))
        {
            return Err(Error::Config(problem));
        }
        let problem = if self.is_idempotent && self.acks != Acks::All {
            "idempotence needs acks=all"
        } else if !(1..=MAX_IN_FLIGHT).contains(&self.max_in_flight) {
            "max.in.flight.requests.per.connection must be 1 to 5"
        } else if !(128..=1 << 30).contains(&self.max_request_size) {
            "max.request.size must be 128 B to 1 GiB"
        } else if self.connect_timeout.min(self.request_timeout).min(self.expiry) == Span(0) {
            "timeouts must be above zero"
        } else {
            return check_names(self.client_id.as_str(), self.awaits_profile() || self.bootstrap.is_valid());
        };
        Err(Error::Config(problem))
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("bootstrap", &self.bootstrap.0.as_str())
            .field("client_id", &self.client_id.as_str())
            .field("acks", &self.acks)
            .field("idempotent", &self.is_idempotent)
            .finish_non_exhaustive()
    }
}

/// Who must have a record before it counts as delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Acks {
    /// Nobody: it is enough that the socket took it. Losses go unnoticed.
    None = 0,
    /// The partition's leader. A record is lost if the leader fails before it is copied.
    Leader = 1,
    /// Every in-sync replica.
    All = -1,
}

/// What happens when the pool fills up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum WhenFull {
    /// `send` waits, and `try_send` fails.
    Wait,
    /// The runner drops the oldest batches that are not in flight, and reports them, to keep an eighth of the pool
    /// free. `try_send` still fails if more than that is sent before the runner has had a turn.
    ///
    /// With a spool, this is about the spool: when that is nearly full, the records of its oldest segment are dropped.
    DropOldest,
}
