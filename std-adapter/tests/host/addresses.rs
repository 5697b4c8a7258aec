//! A name with several addresses, of which the first is of no use.
//!
//! No such name can be had without changing the machine, so this program has a `getaddrinfo` of its own.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::{mem, thread};

use batchling_std::Record;
use nix::libc::{RTLD_NEXT, addrinfo, dlsym};

use crate::support::PATIENCE;
use crate::{BRIEF, Broker, builder, numbers, topic};

const NAME: &CStr = c"two-addresses.test";
const FIRST: &CStr = c"127.0.0.2";
const SECOND: &CStr = c"127.0.0.1";

type Lookup = unsafe extern "C" fn(*const c_char, *const c_char, *const addrinfo, *mut *mut addrinfo) -> c_int;

/// Resolves [`NAME`] to both addresses, and leaves other names to glibc.
#[unsafe(no_mangle)]
unsafe extern "C" fn getaddrinfo(
    name: *const c_char,
    service: *const c_char,
    hints: *const addrinfo,
    list: *mut *mut addrinfo,
) -> c_int {
    // SAFETY: the arguments are glibc's own. glibc frees a list node by node, so two lists can be joined.
    unsafe {
        let lookup = mem::transmute::<*mut c_void, Lookup>(dlsym(RTLD_NEXT, c"getaddrinfo".as_ptr()));
        if name.is_null() || CStr::from_ptr(name) != NAME {
            return lookup(name, service, hints, list);
        }
        match lookup(FIRST.as_ptr(), service, hints, list) {
            0 => lookup(SECOND.as_ptr(), service, hints, &raw mut (**list).ai_next),
            failure => failure,
        }
    }
}

/// Has `serve` take each connection to the first address, and gives the name with the port of the second.
fn name_behind(port: u16, serve: fn(&mut TcpStream)) -> String {
    let first = TcpListener::bind((FIRST.to_str().unwrap(), port)).unwrap();
    thread::spawn(move || {
        let mut connections = Vec::new();
        for mut connection in first.incoming().flatten() {
            serve(&mut connection);
            connections.push(connection);
        }
    });
    format!("{}:{port}", NAME.to_str().unwrap())
}

#[track_caller]
fn assert_the_producer_moves_on(serve: fn(&mut TcpStream)) {
    let broker = Broker::start();
    let name = name_behind(broker.listener.addresses()[0].port(), serve);
    broker.cluster.advertise(1, &name);
    let topic = topic(builder(name).flush_on_drop(BRIEF).configure(|config| config.connect_timeout(25 * BRIEF)));
    topic.send_tracked(Record::new("0")).unwrap().wait_within(PATIENCE).unwrap();
    assert_eq!(broker.values(), numbers(1));
}

#[test]
fn a_producer_moves_on_from_an_address_that_never_answers() {
    assert_the_producer_moves_on(|_| {});
}

#[test]
fn a_producer_moves_on_from_an_address_that_hangs_up() {
    assert_the_producer_moves_on(|connection| _ = connection.shutdown(std::net::Shutdown::Both));
}

#[test]
fn a_producer_moves_on_from_an_address_that_speaks_another_protocol() {
    assert_the_producer_moves_on(|connection| _ = connection.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n"));
}

#[cfg(feature = "amqp")]
#[test]
fn a_publisher_moves_on_from_an_address_that_never_answers() {
    use batchling_std::amqp::{Config, Message, Publisher};

    let broker = batchling_testkit::amqp::Broker::new().with_queue("readings");
    let listener = broker.listen().unwrap();
    let config = Config::new(name_behind(listener.addresses()[0].port(), |_| {})).connect_timeout(25 * BRIEF);
    let publisher = Publisher::builder(config).flush_on_drop(BRIEF).connect().unwrap();
    publisher.publish("", "readings", Message::new("0")).unwrap();
    publisher.flush(PATIENCE).unwrap();
    assert_eq!(broker.bodies("readings"), numbers(1));
}
