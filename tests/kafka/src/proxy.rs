//! A TCP proxy on loopback that a test can cut, silence, slow down and listen in on.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use crate::uplink::Uplink;

const CHUNK_BYTES: usize = 64 * 1024;
/// Bounds what a delayed direction holds, so that a slow server still pushes back.
const CHUNKS_IN_TRANSIT: usize = 256;
/// A delay has room for this many more in each millisecond, so that it does not limit the rate.
const CHUNKS_PER_MS: usize = 32;

/// Which way bytes flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    Requests,
    Replies,
}

/// Which bytes vanish.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Loss {
    #[default]
    Nothing,
    Replies,
    Everything,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    loss: Loss,
}

#[derive(Default)]
struct State {
    links: HashMap<usize, Link>,
    accepted: usize,
    loss: Loss,
    delay: Duration,
    uplink: Option<Uplink>,
    is_down: bool,
    is_dropped: bool,
    captured: Option<Vec<Vec<u8>>>,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

/// A proxy in front of one server. Dropping it closes its port and its connections.
pub struct Proxy {
    address: SocketAddr,
    listener: TcpListener,
    shared: Shared,
}

impl Proxy {
    /// Listens on a free port, and forwards each connection to `server`.
    pub fn to(server: SocketAddr) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("taking a port");
        let address = listener.local_addr().expect("a bound port");
        let shared = Shared::default();
        let (acceptor, port) = (shared.clone(), listener.try_clone().expect("sharing a port"));
        thread::spawn(move || {
            let clients = port.incoming().flatten();
            for client in clients.take_while(|_| !acceptor.lock().is_dropped) {
                // If the server cannot be reached, the client sees its connection close.
                let _ = acceptor.link(client, server);
            }
        });
        Self { address, listener, shared }
    }

    /// Where clients connect.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// How many connections have reached the server so far.
    pub fn connections(&self) -> usize {
        self.shared.lock().accepted
    }

    /// Closes every open connection, losing what is in transit. Clients may connect again.
    pub fn cut(&self) {
        for (_, link) in self.shared.lock().links.drain() {
            let _ = link.client.shutdown(Shutdown::Both);
            let _ = link.server.shutdown(Shutdown::Both);
        }
    }

    /// Cuts, and closes each new connection at once until [`heal`](Self::heal).
    pub fn take_down(&self) {
        self.shared.lock().is_down = true;
        self.cut();
    }

    /// Swallows all that either side sends, its close included, on open and new connections.
    pub fn black_hole(&self) {
        self.lose(Loss::Everything);
    }

    /// Lets requests through but swallows the replies, on open and new connections.
    pub fn lose_replies(&self) {
        self.lose(Loss::Replies);
    }

    /// Holds bytes back for this long in each direction, without limiting their rate.
    pub fn delay(&self, one_way: Duration) {
        self.shared.lock().delay = one_way;
    }

    /// Has all connections share one uplink of this speed, with a modem's bounded buffer. Replies are not limited.
    /// Call it before clients connect.
    pub fn limit_uplink(&self, bytes_per_second: u32) {
        Uplink::shrink_buffers(&self.listener).expect("setting socket options");
        self.shared.lock().uplink = Some(Uplink::new(bytes_per_second));
    }

    /// Ends every fault but the uplink's limit for new connections. One that was losing bytes stays half-open.
    pub fn heal(&self) {
        let mut state = self.shared.lock();
        (state.loss, state.delay, state.is_down) = (Loss::Nothing, Duration::ZERO, false);
    }

    /// Starts to keep what clients send.
    pub fn capture(&self) {
        self.shared.lock().captured = Some(Vec::new());
    }

    /// Ends the capture, and gives what was sent on each connection, oldest connection first.
    pub fn captured(&self) -> Vec<Vec<u8>> {
        let captured = self.shared.lock().captured.take();
        captured.expect("`capture` comes before `captured`")
    }

    fn lose(&self, loss: Loss) {
        let mut state = self.shared.lock();
        state.loss = loss;
        for link in state.links.values_mut() {
            link.loss = link.loss.max(loss);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.lock().is_dropped = true;
        self.take_down();
        // Wakes the thread that waits in `accept`.
        let _ = TcpStream::connect(self.address);
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().expect("a thread of the proxy panicked")
    }

    fn link(&self, client: TcpStream, server: SocketAddr) -> io::Result<()> {
        let mut state = self.lock();
        if state.is_down {
            return Ok(());
        }
        let server = TcpStream::connect(server)?;
        let id = state.accepted;
        state.accepted += 1;
        for (flow, from, to) in [(Flow::Requests, &client, &server), (Flow::Replies, &server, &client)] {
            to.set_nodelay(true)?;
            let (shared, from, to) = (self.clone(), from.try_clone()?, to.try_clone()?);
            thread::spawn(move || shared.pump(id, flow, &from, &to));
        }
        let loss = state.loss;
        state.links.insert(id, Link { client, server, loss });
        Ok(())
    }

    /// Carries one direction of a link until its sender closes.
    fn pump(&self, id: usize, flow: Flow, mut from: &TcpStream, mut to: &TcpStream) {
        let room = CHUNKS_IN_TRANSIT + CHUNKS_PER_MS * self.lock().delay.as_millis() as usize;
        let (queue, in_transit) = sync_channel::<(Instant, Vec<u8>)>(room);
        thread::scope(|scope| {
            scope.spawn(move || {
                for (due, chunk) in in_transit {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    // A receiver that has gone is noticed by the pump for the other direction.
                    let _ = to.write_all(&chunk);
                }
            });
            let mut buffer = vec![0; CHUNK_BYTES];
            let uplink = || self.lock().uplink.filter(|_| flow == Flow::Requests);
            buffer.truncate(uplink().map_or(CHUNK_BYTES, |uplink| uplink.packet_bytes()));
            while let Ok(length @ 1..) = from.read(&mut buffer) {
                let due = self.lock().admit(id, flow, &buffer[..length]);
                if let Some(due) = due {
                    let _ = queue.send((due, buffer[..length].to_vec()));
                }
                if let Some(uplink) = uplink() {
                    thread::sleep(uplink.time_until_room());
                }
            }
            drop(queue);
        });
        let mut state = self.lock();
        if state.carries(id, flow) {
            let _ = to.shutdown(Shutdown::Both);
            state.links.remove(&id);
        }
    }
}

impl State {
    fn carries(&self, id: usize, flow: Flow) -> bool {
        self.links.get(&id).is_some_and(|link| match link.loss {
            Loss::Nothing => true,
            Loss::Replies => flow == Flow::Requests,
            Loss::Everything => false,
        })
    }

    /// When the bytes should arrive, or `None` if they are lost.
    fn admit(&mut self, id: usize, flow: Flow, bytes: &[u8]) -> Option<Instant> {
        if let (Flow::Requests, Some(captured)) = (flow, &mut self.captured) {
            captured.resize_with(self.accepted, Vec::new);
            captured[id].extend(bytes);
        }
        if !self.carries(id, flow) {
            return None;
        }
        let uplink = self.uplink.as_mut().filter(|_| flow == Flow::Requests);
        Some(uplink.map_or_else(Instant::now, |uplink| uplink.enqueue(bytes.len())) + self.delay)
    }
}
