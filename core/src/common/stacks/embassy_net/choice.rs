//! Choosing among a name's addresses, so that one that fails does not keep the others from being tried.

use core::mem;
use core::net::IpAddr;

use embassy_net::dns::{self, DnsQueryType};
use embassy_net::{IpAddress, Ipv4Address, Stack};
use heapless::Vec;

use crate::Cause;
use crate::common::crc32c;
use crate::common::gated::Gated;

/// Whether the firmware has embassy-net's feature `proto-ipv6`.
const HAS_IPV6: bool = size_of::<IpAddress>() > size_of::<Ipv4Address>();

/// How many addresses of one DNS answer the firmware's smoltcp keeps. embassy-net shows it only in a type.
const ADDRESSES: usize = {
    const fn capacity<const N: usize, F: Future<Output = Result<Vec<IpAddress, N>, dns::Error>>>(
        _: fn(&'static Stack<'static>, &'static str, DnsQueryType) -> F,
    ) -> usize {
        N
    }
    capacity(Stack::dns_query)
};

/// Whether a name can lead to more than one address. If not, the firmware has none of this module's code or data.
pub(super) const HAS_CHOICE: bool = HAS_IPV6 || ADDRESSES > 1;

pub(super) type WithChoice<T> = Gated<T, { HAS_CHOICE as usize }>;

/// Stands in for embassy-net's method of the same name, which exists only with IPv6 and then takes precedence.
#[allow(dead_code, reason = "it depends on a feature of embassy-net")]
trait WithoutIpv6 {
    fn config_v6(&self) -> Option<()> {
        None
    }
}

impl WithoutIpv6 for Stack<'_> {}

/// The queries that can give an address of `host` which the stack can reach.
pub(super) fn queries_for(host: &str, stack: Stack<'_>) -> Result<Vec<DnsQueryType, 2>, Cause> {
    let has_ipv6 = stack.config_v6().is_some();
    Ok(match HAS_IPV6.then(|| host.parse()) {
        // smoltcp would report this as a reset by the peer.
        Some(Ok(IpAddr::V6(_))) if !has_ipv6 => return Err(Cause::Unreachable),
        Some(Ok(IpAddr::V6(_))) => [DnsQueryType::Aaaa].into(),
        Some(Err(_)) if has_ipv6 && stack.config_v4().is_some() => [DnsQueryType::A, DnsQueryType::Aaaa].into(),
        Some(Err(_)) if has_ipv6 => [DnsQueryType::Aaaa].into(),
        _ => [DnsQueryType::A].into(),
    })
}

/// Something to try, such as an address or a name's query for one version of IP. Two that collide only lose their order.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Choice(u16);

impl Choice {
    fn query(host: &str, port: u16, kind: DnsQueryType) -> Self {
        Self::of(u32::from(u16::from(kind)) << 16 | u32::from(port), host.as_bytes())
    }

    fn address(address: IpAddress, port: u16) -> Self {
        match address.into() {
            IpAddr::V4(address) => Self::of(port.into(), &address.octets()),
            IpAddr::V6(address) => Self::of(port.into(), &address.octets()),
        }
    }

    fn of(number: u32, bytes: &[u8]) -> Self {
        Self(crc32c::update(crc32c::update(0, &number.to_le_bytes()), bytes) as u16)
    }
}

/// The choices that failed when they were last tried, with the latest first.
///
/// A choice counts as failed from the start of its attempt, because a timeout ends an attempt by dropping it.
#[derive(Default)]
pub(super) struct Failures {
    choices: [Choice; 32],
    /// The query and the address of the present attempt.
    attempt: [Choice; 2],
    /// Whether the peer has sent a byte.
    pub has_answered: bool,
}

impl Failures {
    /// Takes the best of the `queries` that are left.
    pub fn next_query(&mut self, queries: &mut Vec<DnsQueryType, 2>, host: &str, port: u16) -> Option<DnsQueryType> {
        let (query, choice) = self.take_best(queries, |kind| Choice::query(host, port, kind))?;
        self.attempt[0] = choice;
        Some(query)
    }

    /// Takes the best of the `addresses` that are left.
    pub fn next_address(&mut self, addresses: &mut Vec<IpAddress, ADDRESSES>, port: u16) -> Option<IpAddress> {
        let (address, choice) = self.take_best(addresses, |address| Choice::address(address, port))?;
        (self.attempt[1], self.has_answered) = (choice, false);
        Some(address)
    }

    /// The peer closed the connection, or the client closed it in good order.
    pub fn end_normally(&mut self) {
        if mem::take(&mut self.has_answered) {
            self.attempt.into_iter().for_each(|choice| self.remove(choice));
        }
    }

    /// Takes the first option that has not failed, or else the one that failed longest ago.
    fn take_best<T: Copy, const N: usize>(
        &mut self,
        options: &mut Vec<T, N>,
        choice_of: impl Fn(T) -> Choice,
    ) -> Option<(T, Choice)> {
        let rank = |choice| self.choices.iter().rev().position(|&failed| failed == choice);
        let (at, choice) = options.iter().map(|&option| choice_of(option)).enumerate().min_by_key(|it| rank(it.1))?;
        self.remove(choice);
        self.choices.rotate_right(1);
        self.choices[0] = choice;
        Some((options.remove(at), choice))
    }

    fn remove(&mut self, choice: Choice) {
        if let Some(at) = self.choices.iter().position(|&failed| failed == choice) {
            self.choices[at] = Choice::default();
            self.choices[at..].rotate_left(1);
        }
    }
}
