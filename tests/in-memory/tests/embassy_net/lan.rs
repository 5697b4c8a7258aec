//! embassy-net stacks on one wire, in virtual time: a device, a name server, and a host for each address.

use batchling::{Joined, Transport};
use batchling_testkit::{Cluster, Simulation};
use embassy_futures::select::{Either, select};
use embassy_net::driver::{Capabilities, Driver, HardwareAddress, LinkState, RxToken, TxToken};
use embassy_net::tcp::TcpSocket;
use embassy_net::udp::{PacketMetadata, UdpSocket};
use embassy_net::{
    Config, ConfigV4, ConfigV6, Ipv4Cidr, Ipv6Cidr, Stack, StackResources, StaticConfigV4, StaticConfigV6,
};
use embedded_io_async::{Read, Write};
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::rc::Rc;
use std::task::{Context, Waker};

pub const PORT: u16 = 9092;
pub const A: u16 = 1;
pub const AAAA: u16 = 28;
const NAME_SERVER: (Ipv4Addr, Ipv6Addr) =
    (Ipv4Addr::new(192, 0, 2, 53), Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 53));

/// What a host does with a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    Serves,
    Refuses,
    DropsPackets,
    KeepsSilent,
    HangsUp,
}

#[derive(Default)]
pub struct Seen {
    /// The type of each DNS query.
    pub queries: Vec<u16>,
    /// The address of each connection that a host has accepted.
    pub connections: Vec<IpAddr>,
}

#[derive(Default)]
struct Names {
    addresses: BTreeMap<String, Vec<IpAddr>>,
    ignored_type: Option<u16>,
}

pub struct Lan {
    pub cluster: Cluster,
    pub simulation: Simulation,
    pub seen: Rc<RefCell<Seen>>,
    names: Rc<RefCell<Names>>,
    wire: Rc<RefCell<Vec<Inbox>>>,
}

impl Lan {
    pub fn new() -> Self {
        let cluster = Cluster::new(1).with_topic("readings", 1);
        let (seen, names, wire) = Default::default();
        let lan = Self { simulation: Simulation::new(&cluster), cluster, seen, names, wire };
        let stack = lan.stack(&[NAME_SERVER.0.into(), NAME_SERVER.1.into()]);
        lan.simulation.spawn(serve_names(stack, Rc::clone(&lan.names), Rc::clone(&lan.seen)));
        lan
    }

    /// Adds a stack with these addresses. It asks the name server over IPv4 if it can.
    pub fn stack(&self, addresses: &[IpAddr]) -> Stack<'static> {
        let mut config = Config::default();
        let has_ipv4 = addresses.iter().any(IpAddr::is_ipv4);
        for &address in addresses {
            match address {
                IpAddr::V4(address) => {
                    let (address, dns_servers) = (Ipv4Cidr::new(address, 24), [NAME_SERVER.0].into());
                    config.ipv4 = ConfigV4::Static(StaticConfigV4 { address, gateway: None, dns_servers });
                }
                IpAddr::V6(address) => {
                    let dns_servers = (!has_ipv4).then_some(NAME_SERVER.1).into_iter().collect();
                    let address = Ipv6Cidr::new(address, 64);
                    config.ipv6 = ConfigV6::Static(StaticConfigV6 { address, gateway: None, dns_servers });
                }
            }
        }
        let port = Port { wire: Rc::clone(&self.wire), number: self.wire.borrow().len() };
        self.wire.borrow_mut().push(Inbox::default());
        let (stack, mut runner) = embassy_net::new(port, config, Box::leak(Box::new(StackResources::<3>::new())), 0);
        self.simulation.spawn(async move { runner.run().await });
        self.simulation.block_on(stack.wait_link_up());
        stack
    }

    /// Adds a host, and gives its address to `name`.
    pub fn host(&self, name: &str, address: IpAddr, host: Host) {
        self.names.borrow_mut().addresses.entry(name.into()).or_default().push(address);
        match host {
            Host::DropsPackets => {}
            Host::Refuses => _ = self.stack(&[address]),
            _ => self.listen(address, host),
        }
    }

    /// Has the name server drop the queries of one type, as some home routers do.
    pub fn ignore_queries(&self, kind: u16) {
        self.names.borrow_mut().ignored_type = Some(kind);
    }

    fn listen(&self, address: IpAddr, host: Host) {
        let stack = self.stack(&[address]);
        // A second socket listens while the first still holds a connection that the device has dropped.
        for _ in 0..2 {
            let (seen, mut transport) = (Rc::clone(&self.seen), self.simulation.transport());
            self.simulation.spawn(async move {
                let (mut receive, mut transmit) = ([0; 2048], [0; 2048]);
                loop {
                    let mut device = TcpSocket::new(stack, &mut receive, &mut transmit);
                    device.accept(PORT).await.unwrap();
                    seen.borrow_mut().connections.push(address);
                    match host {
                        Host::Serves => _ = relay(&mut device, &mut transport).await,
                        Host::KeepsSilent => while let Ok(1..) = device.read(&mut [0; 64]).await {},
                        _ => {}
                    }
                    device.close();
                    _ = device.flush().await;
                }
            });
        }
    }
}

/// Carries bytes between a device and the cluster, until either ends.
async fn relay(device: &mut TcpSocket<'_>, transport: &mut impl Transport) -> Option<()> {
    let (host, port) = Cluster::BOOTSTRAP.rsplit_once(':').unwrap();
    let mut broker = Joined::new(transport.connect(host, port.parse().unwrap()).await.ok()?);
    let (mut up, mut down) = ([0; 512], [0; 512]);
    loop {
        match select(device.read(&mut up), broker.read(&mut down)).await {
            Either::First(Ok(len @ 1..)) => broker.write_all(&up[..len]).await.ok()?,
            Either::Second(Ok(len @ 1..)) => device.write_all(&down[..len]).await.ok()?,
            _ => return None,
        }
    }
}

async fn serve_names(stack: Stack<'_>, names: Rc<RefCell<Names>>, seen: Rc<RefCell<Seen>>) {
    let ([mut received, mut sent], [mut receive, mut transmit]) = ([[PacketMetadata::EMPTY; 4]; 2], [[0; 1024]; 2]);
    let mut socket = UdpSocket::new(stack, &mut received, &mut receive, &mut sent, &mut transmit);
    socket.bind(53).unwrap();
    loop {
        let (query, asker) = socket.recv_from_with(|query, asker| (query.to_vec(), asker)).await;
        let answer = answer(query, &mut names.borrow_mut(), &mut seen.borrow_mut());
        if let Some(answer) = answer {
            socket.send_to(&answer, asker).await.unwrap();
        }
    }
}

/// Each answer starts one address further on, as those of most name servers do.
fn answer(mut message: Vec<u8>, names: &mut Names, seen: &mut Seen) -> Option<Vec<u8>> {
    let (mut labels, mut rest) = (Vec::new(), &message[12..]);
    while let [len @ 1..64, after @ ..] = rest {
        let label;
        (label, rest) = after.split_at(usize::from(*len));
        labels.push(str::from_utf8(label).unwrap());
    }
    let kind = u16::from_be_bytes([rest[1], rest[2]]);
    let turn = seen.queries.iter().filter(|&&earlier| earlier == kind).count();
    seen.queries.push(kind);
    if names.ignored_type == Some(kind) {
        return None;
    }
    let known = names.addresses.get(&labels.join(".")).into_iter().flatten();
    let mut records = Vec::from_iter(known.filter_map(|address| match (address, kind) {
        (IpAddr::V4(address), A) => Some(address.octets().to_vec()),
        (IpAddr::V6(address), AAAA) => Some(address.octets().to_vec()),
        _ => None,
    }));
    let shift = turn.checked_rem(records.len()).unwrap_or_default();
    records.rotate_left(shift);
    let (is_response, the_question, internet, seconds_to_live) = (0x8180, 0xc00c, 1, 60);
    message[2..4].copy_from_slice(&u16::to_be_bytes(is_response));
    message[7] = records.len() as u8;
    for address in records {
        let header = [the_question, kind, internet, 0, seconds_to_live, address.len() as u16];
        message.extend(header.into_iter().flat_map(u16::to_be_bytes).chain(address));
    }
    Some(message)
}

#[derive(Default)]
struct Inbox {
    packets: VecDeque<Vec<u8>>,
    reader: Option<Waker>,
}

/// One stack's place on the wire. Every packet goes to all the others.
#[derive(Clone)]
struct Port {
    wire: Rc<RefCell<Vec<Inbox>>>,
    number: usize,
}

struct Packet(Vec<u8>);

impl Driver for Port {
    type RxToken<'a> = Packet;
    type TxToken<'a> = Self;

    fn receive(&mut self, context: &mut Context) -> Option<(Packet, Self)> {
        let inbox = &mut self.wire.borrow_mut()[self.number];
        inbox.reader = Some(context.waker().clone());
        Some((Packet(inbox.packets.pop_front()?), self.clone()))
    }

    fn transmit(&mut self, _: &mut Context) -> Option<Self> {
        Some(self.clone())
    }

    fn link_state(&mut self, _: &mut Context) -> LinkState {
        LinkState::Up
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.max_transmission_unit = 1500;
        capabilities
    }

    fn hardware_address(&self) -> HardwareAddress {
        HardwareAddress::Ip
    }
}

impl RxToken for Packet {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(mut self, read: F) -> R {
        read(&mut self.0)
    }
}

impl TxToken for Port {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, fill: F) -> R {
        let mut packet = vec![0; len];
        let result = fill(&mut packet);
        for (_, inbox) in self.wire.borrow_mut().iter_mut().enumerate().filter(|&(number, _)| number != self.number) {
            inbox.packets.push_back(packet.clone());
            inbox.reader.take().into_iter().for_each(Waker::wake);
        }
        result
    }
}
