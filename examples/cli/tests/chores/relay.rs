//! A way to the brokers, on loopback, that loses the reply to one chosen request.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use batchling_testkit::ApiKey;

pub struct Relay {
    /// Each broker's address, and the address that leads to it.
    routes: Vec<(SocketAddr, SocketAddr)>,
    key: ApiKey,
    /// The requests with that key that are still to come, up to the chosen one.
    left: AtomicIsize,
}

impl Relay {
    /// Closes the connection in place of passing on the reply to request number `count` of those with `key`.
    pub fn losing_reply(brokers: &str, key: ApiKey, count: isize) -> Arc<Self> {
        let listen = |broker: &str| (broker.parse().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let listeners = Vec::from_iter(brokers.split(',').map(listen));
        let routes = listeners.iter().map(|(broker, listener)| (*broker, listener.local_addr().unwrap())).collect();
        let relay = Arc::new(Self { routes, key, left: count.into() });
        for (broker, listener) in listeners {
            let relay = relay.clone();
            thread::spawn(move || {
                for client in listener.incoming() {
                    let relay = relay.clone();
                    thread::spawn(move || relay.serve(client?, TcpStream::connect(broker)?));
                }
            });
        }
        relay
    }

    pub fn address(&self) -> String {
        self.routes[0].1.to_string()
    }

    pub fn has_lost_reply(&self) -> bool {
        self.left.load(Relaxed) <= 0
    }

    fn serve(&self, mut client: TcpStream, mut broker: TcpStream) -> io::Result<()> {
        let advertised =
            |at: SocketAddr| [at.ip().to_string().as_bytes(), &u32::from(at.port()).to_be_bytes()].concat();
        loop {
            let request = read_frame(&mut client)?;
            broker.write_all(&request)?;
            let mut reply = read_frame(&mut broker)?;
            if request[4..6] == (self.key as i16).to_be_bytes() && self.left.fetch_sub(1, Relaxed) == 1 {
                return Ok(());
            }
            // A client goes to the addresses that replies give it.
            for (real, own) in self.routes.iter().map(|&(real, own)| (advertised(real), advertised(own))) {
                if let Some(start) = reply.windows(real.len()).position(|bytes| bytes == real) {
                    reply[start..][..own.len()].copy_from_slice(&own);
                }
            }
            client.write_all(&reply)?;
        }
    }
}

fn read_frame(stream: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length)?;
    let mut frame = length.to_vec();
    stream.take(u32::from_be_bytes(length).into()).read_to_end(&mut frame)?;
    Ok(frame)
}
