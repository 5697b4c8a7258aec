//! Serves a [`Server`] on real loopback sockets, in real time, from one thread.

use crate::{Next, Server, Session};
use mio::{
    Events, Interest, Poll, Token,
    net::{TcpListener, TcpStream},
};
use std::{
    io::{self, ErrorKind, Read, Write},
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering},
    },
    task::Wake,
    thread::{self, JoinHandle},
    time::SystemTime,
};

/// There are few sockets, so any event makes the thread look at all of them.
const ANY: Token = Token(0);

/// Ports on 127.0.0.1 with a server behind them. Dropping it closes every socket and joins its thread.
///
/// The ports stay open throughout, so a stopped broker accepts a connection and closes it at once.
///
/// ```
/// # use batchling_testkit::Cluster;
/// let cluster = Cluster::new(3).with_topic("readings", 6);
/// let listener = cluster.listen()?;
/// println!("point any Kafka producer at {}", listener.bootstrap());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
#[must_use = "the ports close when this is dropped"]
pub struct Listener {
    addresses: Vec<SocketAddr>,
    signal: Arc<Signal>,
    thread: Option<JoinHandle<io::Result<()>>>,
}

#[derive(Debug)]
struct Signal {
    waker: mio::Waker,
    stop: AtomicBool,
}

/// Weak, so that a server that outlives its listener holds no descriptor.
struct Watcher(Weak<Signal>);

struct Peer {
    socket: TcpStream,
    session: Box<dyn Session>,
    input: Vec<u8>,
    output: Vec<u8>,
    next: Next,
}

impl Listener {
    /// Opens `ports` free ports. For a cluster, use [`Cluster::listen`](crate::Cluster::listen).
    pub fn bind(server: impl Server, ports: usize) -> io::Result<Self> {
        let poll = Poll::new()?;
        let mut sockets = Vec::new();
        let mut addresses = Vec::new();
        for _ in 0..ports {
            let mut socket = TcpListener::bind((Ipv4Addr::LOCALHOST, 0).into())?;
            (poll.registry()).register(&mut socket, ANY, Interest::READABLE)?;
            addresses.push(socket.local_addr()?);
            sockets.push(socket);
        }
        let signal = Arc::new(Signal { waker: mio::Waker::new(poll.registry(), ANY)?, stop: AtomicBool::new(false) });
        server.watch(Arc::new(Watcher(Arc::downgrade(&signal))).into());
        let shared = Arc::clone(&signal);
        let thread =
            thread::Builder::new().name("testkit".into()).spawn(move || run(&server, poll, &sockets, &shared.stop))?;
        Ok(Self { addresses, signal, thread: Some(thread) })
    }

    /// The addresses, which for a cluster are in the order of its brokers.
    pub fn addresses(&self) -> &[SocketAddr] {
        &self.addresses
    }

    /// The addresses joined by commas, as a producer takes them.
    pub fn bootstrap(&self) -> String {
        let addresses: Vec<String> = self.addresses.iter().map(ToString::to_string).collect();
        addresses.join(",")
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.signal.stop.store(true, Ordering::SeqCst);
        self.signal.wake();
        let result = self.thread.take().map(JoinHandle::join);
        if !thread::panicking() {
            assert!(matches!(result, Some(Ok(Ok(())))), "the listener failed: {result:?}");
        }
    }
}

impl Signal {
    fn wake(&self) {
        self.waker.wake().expect("waking the listener's thread");
    }
}

impl Wake for Watcher {
    fn wake(self: Arc<Self>) {
        if let Some(signal) = self.0.upgrade() {
            signal.wake();
        }
    }
}

fn run(server: &dyn Server, mut poll: Poll, sockets: &[TcpListener], stop: &AtomicBool) -> io::Result<()> {
    let mut events = Events::with_capacity(64);
    let mut peers = Vec::new();
    while !stop.load(Ordering::SeqCst) {
        for listener in sockets {
            while let Ok((mut socket, _)) = listener.accept() {
                if let Ok(session) = server.accept(&listener.local_addr()?.to_string()) {
                    let interest = Interest::READABLE | Interest::WRITABLE;
                    poll.registry().register(&mut socket, ANY, interest)?;
                    peers.extend(Peer::new(socket, session));
                }
            }
        }
        // One session's work can give another something to say, so go round until all are quiet.
        let mut progress = true;
        while progress && !stop.load(Ordering::SeqCst) {
            progress = false;
            peers.retain_mut(|peer| peer.exchange().map(|moved| progress |= moved).is_ok());
        }
        let deadlines = peers.iter().filter_map(|peer| match peer.next {
            Next::Until(time) => Some(time.duration_since(SystemTime::now()).unwrap_or_default()),
            Next::Input | Next::Close => None,
        });
        match poll.poll(&mut events, deadlines.min()) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
    }
    Ok(())
}

impl Peer {
    fn new(socket: TcpStream, session: Box<dyn Session>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self { socket, session, input: Vec::new(), output: Vec::new(), next: Next::Input })
    }

    /// Says whether any bytes moved. An error ends the connection.
    fn exchange(&mut self) -> io::Result<bool> {
        let before = self.input.len();
        let read = self.socket.read_to_end(&mut self.input);
        let peer_left = !read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let mut moved = self.input.len() > before;
        if self.next != Next::Close {
            self.next = (self.session).serve(SystemTime::now(), &mut self.input, &mut self.output);
        }
        while !self.output.is_empty() {
            match self.socket.write(&self.output) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(moved),
                written => drop(self.output.drain(..written?)),
            }
            moved = true;
        }
        if peer_left || self.next == Next::Close {
            return Err(ErrorKind::ConnectionAborted.into());
        }
        Ok(moved)
    }
}
