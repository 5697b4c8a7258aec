//! A Kafka broker that checks what it is sent and keeps none of it, to show a client's own ceiling.
//!
//! `discarding-broker [PARTITIONS [PORT]]` listens on loopback and prints its address. Every topic exists, with 6
//! partitions by default. It answers the line `bytes` with the size of the batches taken so far, and any other line of
//! input with the number of their records. A request that breaks a rule ends it with status 1.

mod api;
mod log;

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::{env, process, thread};

use anyhow::{Result, ensure};

use api::Broker;
use log::Log;

/// Kafka's default for `socket.request.max.bytes`.
const MAX_REQUEST_BYTES: usize = 100 << 20;

fn main() -> Result<()> {
    let partitions = env::args().nth(1).map_or(Ok(6), |number| number.parse())?;
    let port = env::args().nth(2).map_or(Ok(0), |number| number.parse())?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    let broker: &Broker = Box::leak(Box::new(Broker::new(listener.local_addr()?, partitions)));
    println!("{}", listener.local_addr()?);

    let answer =
        |line: String| println!("{}", broker.total(if line == "bytes" { Log::bytes } else { Log::end_offset }));
    thread::spawn(move || io::stdin().lines().map_while(Result::ok).for_each(answer));
    loop {
        let (stream, _) = listener.accept()?;
        thread::spawn(move || {
            // A client may hang up whenever it likes.
            if let Err(error) = serve(broker, &stream)
                && !error.is::<io::Error>()
            {
                eprintln!("the broker refuses: {error:#}");
                process::exit(1);
            }
        });
    }
}

fn serve(broker: &Broker, mut stream: &TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut reader = BufReader::new(stream);
    let (mut length, mut buffer, mut reply) = ([0; 4], Vec::new(), Vec::new());
    loop {
        reader.read_exact(&mut length)?;
        let length = u32::from_be_bytes(length) as usize;
        ensure!(length <= MAX_REQUEST_BYTES, "a request of {length} bytes");
        buffer.resize(length.max(buffer.len()), 0);
        reader.read_exact(&mut buffer[..length])?;
        reply.clear();
        broker.answer(&buffer[..length], &mut reply)?;
        stream.write_all(&reply)?;
    }
}
