//! Free ports that stay free.

use std::net::{Ipv4Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

/// A port of 127.0.0.1 that is bound but not listening: a server can share it, and nothing else is given it while the
/// server starts or lies dead.
pub struct Port {
    address: SocketAddr,
    _reservation: Socket,
}

impl Port {
    /// Takes a free port.
    pub fn reserve() -> Self {
        let reserve = || {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None)?;
            socket.set_reuse_address(true)?;
            socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into())?;
            socket.local_addr().map(|address| (address, socket))
        };
        let (address, reservation) = reserve().expect("reserving a port");
        Self { address: address.as_socket().expect("an IP address"), _reservation: reservation }
    }

    /// Its address.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}
