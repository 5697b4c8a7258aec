//! The modem on the serial port of the boards in `examples/firmware/runtimes`, whose `modem.rs` has the protocol.

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::{iter, mem};

use super::machine::{BOOTSTRAP_PORT, port_of};

const ESCAPE: u8 = 0x10;
const DIAL: u8 = b'D';
const CONNECTED: u8 = b'C';
const REFUSED: u8 = b'R';
const HANG_UP: u8 = b'H';

/// How a modem fails one dial.
#[derive(Clone, Copy, Debug)]
pub enum DialFault {
    /// It says that the connection was refused.
    Refuse,
    /// It says that it has connected, but only once the firmware has given up and dialled again.
    AnswerTooLate,
}

/// A modem that can reach only the brokers that it is given. It serves one board, and ends with it.
pub struct Modem {
    address: String,
    faults: Arc<Faults>,
}

#[derive(Default)]
struct Faults {
    dials: Mutex<VecDeque<DialFault>>,
    loses_next_reply: AtomicBool,
}

impl Modem {
    /// Reaches each broker of a list like `127.0.0.1:1,127.0.0.1:2`, and the first as `kafka:9092` too.
    pub fn reaching(brokers: &str) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("loopback has free ports");
        let modem = Self { address: listener.local_addr().expect("it is bound").to_string(), faults: Arc::default() };
        let (ports, faults) = (brokers.split(',').map(port_of).collect(), Arc::clone(&modem.faults));
        // The serial line fails when the board ends.
        thread::spawn(move || {
            Line { serial: listener.accept()?.0, ports, faults, call: None, owes_answer: false }.serve()
        });
        modem
    }

    /// What to give [`Machine::serial_to`](super::Machine::serial_to).
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Fails the next dials in these ways.
    pub fn fail_dials(&self, faults: &[DialFault]) {
        self.faults.dials.lock().expect("no thread panics").extend(faults);
    }

    /// Hangs up in place of passing on the next reply, and waits until that has happened.
    pub fn lose_a_reply(&self) {
        let owed = &self.faults.loses_next_reply;
        owed.store(true, Ordering::Relaxed);
        crate::wait_for("a reply to lose", || (!owed.load(Ordering::Relaxed)).then_some(()));
    }
}

struct Line {
    serial: TcpStream,
    ports: Vec<u16>,
    faults: Arc<Faults>,
    /// The connection to a broker, and the thread that relays its replies.
    call: Option<(TcpStream, JoinHandle<io::Result<()>>)>,
    owes_answer: bool,
}

impl Line {
    fn serve(mut self) -> io::Result<()> {
        self.serial.set_nodelay(true)?;
        let (mut input, mut data) = (BufReader::new(self.serial.try_clone()?), Vec::new());
        loop {
            match read(&mut input)? {
                [ESCAPE] => match read(&mut input)? {
                    [ESCAPE] => data.push(ESCAPE),
                    [HANG_UP] => self.hang_up(&mut data),
                    [DIAL] => {
                        let [high, low, host_len] = read(&mut input)?;
                        input.read_exact(&mut vec![0; host_len.into()])?;
                        self.hang_up(&mut data);
                        self.dial(u16::from_be_bytes([high, low]))?;
                    }
                    [command] => panic!("the firmware sent the unknown command {command}"),
                },
                [byte] => data.push(byte),
            }
            if input.buffer().is_empty() {
                self.send(&mut data);
            }
        }
    }

    /// The relay tells the firmware if the connection has ended.
    fn send(&mut self, data: &mut Vec<u8>) {
        if let Some((broker, _)) = &mut self.call {
            _ = broker.write_all(data);
        }
        data.clear();
    }

    fn hang_up(&mut self, unsent: &mut Vec<u8>) {
        self.send(unsent);
        if let Some((broker, relay)) = self.call.take() {
            _ = broker.shutdown(Shutdown::Both);
            _ = relay.join();
        }
    }

    fn dial(&mut self, port: u16) -> io::Result<()> {
        if mem::take(&mut self.owes_answer) {
            self.serial.write_all(&[ESCAPE, CONNECTED])?;
        }
        let port = self.ports.iter().find(|&&known| known == port || port == BOOTSTRAP_PORT);
        let fault = self.faults.dials.lock().expect("no thread panics").pop_front();
        let broker = match fault {
            Some(DialFault::AnswerTooLate) => {
                self.owes_answer = true;
                return Ok(());
            }
            Some(DialFault::Refuse) => None,
            None => port.and_then(|&port| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()),
        };
        let Some(broker) = broker else { return self.serial.write_all(&[ESCAPE, REFUSED]) };
        broker.set_nodelay(true)?;
        self.serial.write_all(&[ESCAPE, CONNECTED])?;
        let (replies, serial, faults) = (broker.try_clone()?, self.serial.try_clone()?, Arc::clone(&self.faults));
        self.call = Some((broker, thread::spawn(move || relay(replies, serial, &faults))));
        Ok(())
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.hang_up(&mut Vec::new());
    }
}

fn relay(mut broker: TcpStream, mut serial: TcpStream, faults: &Faults) -> io::Result<()> {
    let mut buffer = [0; 4096];
    while let Ok(len @ 1..) = broker.read(&mut buffer)
        && !faults.loses_next_reply.swap(false, Ordering::Relaxed)
    {
        let escaped = buffer[..len].iter().flat_map(|&byte| iter::repeat_n(byte, if byte == ESCAPE { 2 } else { 1 }));
        serial.write_all(&Vec::from_iter(escaped))?;
    }
    serial.write_all(&[ESCAPE, HANG_UP])
}

fn read<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}
