use std::net::{Ipv4Addr, TcpListener, UdpSocket};

/// A loopback TCP port that no other harness, in any process, takes while this lives.
pub struct Port {
    pub number: u16,
    /// The UDP port of the same number is the lock, so a server can restart on its port.
    _lock: UdpSocket,
}

impl Port {
    pub fn reserve() -> Self {
        // Below the range that outgoing connections take their ports from.
        (0..1000)
            .map(|_| fastrand::u16(10_000..30_000))
            .find_map(|number| {
                let address = (Ipv4Addr::LOCALHOST, number);
                let _lock = UdpSocket::bind(address).ok()?;
                TcpListener::bind(address).ok()?;
                Some(Self { number, _lock })
            })
            .expect("no free port on loopback")
    }
}
