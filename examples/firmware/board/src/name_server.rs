//! A stand-in for the network's DNS server.
//!
//! QEMU's restricted network carries nothing but TCP to the ports that it forwards, so the driver
//! answers DNS queries itself: every name has the address of those ports. The application and the
//! IP stack resolve names just as they would on a real network.

use core::net::Ipv4Addr;

pub(crate) const ADDRESS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 3);
const FORWARDED_PORTS: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 1);

// Where each header starts in a frame.
const IP: usize = 14;
const UDP: usize = IP + 20;
const DNS: usize = UDP + 8;

/// If the first `len` bytes are a query, turns them into its answer and returns the new length.
pub(crate) fn answer(frame: &mut [u8; 1514], len: usize) -> Option<usize> {
    let is_ipv4 = frame[12..IP] == [0x08, 0x00];
    if !is_ipv4 || frame[IP + 16..UDP] != ADDRESS.octets() {
        return None;
    }
    // The question's name, type A, class IN, 60 seconds to live, and four bytes of address.
    let [a, b, c, d] = FORWARDED_PORTS.octets();
    let record = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, a, b, c, d];
    let end = len + record.len();
    frame.get_mut(len..end)?.copy_from_slice(&record);

    // Sender and receiver change places, in each layer.
    for (start, width) in [(0, 6), (IP + 12, 4), (UDP, 2)] {
        for at in start..start + width {
            frame.swap(at, at + width);
        }
    }
    let (response_flags, one_answer, no_checksum) = (0x8180, 1, 0);
    set(frame, DNS + 2, response_flags);
    set(frame, DNS + 6, one_answer);
    set(frame, UDP + 4, (end - UDP) as u16);
    set(frame, UDP + 6, no_checksum);
    set(frame, IP + 2, (end - IP) as u16);
    // The one's-complement checksum falls by as much as the length rose.
    let checksum = u16::from_be_bytes([frame[IP + 10], frame[IP + 11]]);
    let (checksum, borrowed) = checksum.overflowing_sub(record.len() as u16);
    set(frame, IP + 10, checksum - u16::from(borrowed));
    Some(end)
}

fn set(frame: &mut [u8], at: usize, value: u16) {
    frame[at..at + 2].copy_from_slice(&value.to_be_bytes());
}
