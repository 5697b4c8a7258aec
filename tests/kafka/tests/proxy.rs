//! The proxy's faults, seen from both ends of a connection.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use batchling_kafka::{PATIENCE, Proxy};

fn proxied_server() -> (Proxy, TcpListener) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    (Proxy::to(server.local_addr().unwrap()), server)
}

fn connect(proxy: &Proxy, server: &TcpListener) -> (TcpStream, TcpStream) {
    let mut client = TcpStream::connect(proxy.address()).unwrap();
    let mut served = server.accept().unwrap().0;
    assert_carries(&mut client, &mut served);
    assert_carries(&mut served, &mut client);
    (client, served)
}

fn assert_carries(from: &mut TcpStream, to: &mut TcpStream) {
    from.write_all(b"ping").unwrap();
    let mut received = [0; 4];
    to.set_read_timeout(Some(PATIENCE)).unwrap();
    to.read_exact(&mut received).unwrap();
    assert_eq!(&received, b"ping");
}

fn assert_silent(stream: &mut TcpStream) {
    stream.set_read_timeout(Some(Duration::from_millis(100))).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
}

fn assert_closed(stream: &mut TcpStream) {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(stream.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_cut_closes_both_ends_and_allows_new_connections() {
    let (proxy, server) = proxied_server();
    let (mut client, mut served) = connect(&proxy, &server);
    proxy.cut();
    assert_closed(&mut client);
    assert_closed(&mut served);
    connect(&proxy, &server);
    assert_eq!(proxy.connections(), 2);
}

#[test]
fn a_proxy_that_is_down_closes_new_connections_until_healed() {
    let (proxy, server) = proxied_server();
    proxy.take_down();
    assert_closed(&mut TcpStream::connect(proxy.address()).unwrap());
    proxy.heal();
    connect(&proxy, &server);
}

#[test]
fn a_black_hole_leaves_connections_half_open_for_good() {
    let (proxy, server) = proxied_server();
    let (mut client, mut served) = connect(&proxy, &server);
    proxy.black_hole();
    proxy.heal();
    client.write_all(b"lost").unwrap();
    assert_silent(&mut served);
    drop(served);
    assert_silent(&mut client);
    connect(&proxy, &server);
}

#[test]
fn requests_arrive_while_replies_are_lost() {
    let (proxy, server) = proxied_server();
    let (mut client, mut served) = connect(&proxy, &server);
    proxy.lose_replies();
    assert_carries(&mut client, &mut served);
    served.write_all(b"lost").unwrap();
    assert_silent(&mut client);
}

#[test]
fn delayed_bytes_arrive_late_and_before_the_close() {
    let (proxy, server) = proxied_server();
    let (mut client, mut served) = connect(&proxy, &server);
    proxy.delay(Duration::from_millis(50));
    let started = Instant::now();
    client.write_all(b"last words").unwrap();
    drop(client);
    let mut received = String::new();
    served.read_to_string(&mut received).unwrap();
    assert_eq!(received, "last words");
    assert!(started.elapsed() >= Duration::from_millis(50));
}

#[test]
fn a_capture_holds_each_connections_requests() {
    let (proxy, server) = proxied_server();
    proxy.capture();
    let (mut client, mut served) = connect(&proxy, &server);
    connect(&proxy, &server);
    assert_carries(&mut client, &mut served);
    assert_eq!(proxy.captured(), [&b"pingping"[..], b"ping"]);
}
