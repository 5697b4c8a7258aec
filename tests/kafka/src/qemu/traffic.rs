//! Sums over a capture of the guest's link.

use std::ops::Sub;

const GUEST: [u8; 4] = [127, 0, 0, 15];
const TCP: u8 = 6;
const SYN: u8 = 0b10;

/// What crossed the link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// TCP connections that the guest began.
    pub connections: usize,
    /// Times that data came back after the guest had sent some.
    pub round_trips: usize,
    /// TCP payload from the guest.
    pub bytes_sent: usize,
    /// TCP payload to the guest.
    pub bytes_received: usize,
    /// TCP segments in both directions.
    pub packets: usize,
    /// Their size, with IP and TCP headers.
    pub packet_bytes: usize,
}

impl Traffic {
    /// Reads a pcap file of Ethernet frames.
    pub(super) fn of(capture: &[u8]) -> Self {
        let mut traffic = Self::default();
        let mut awaits_reply = false;
        for packet in frames(capture).filter_map(tcp_packet) {
            let len = usize::from(u16::from_be_bytes([packet[2], packet[3]]));
            let ip_header = usize::from(packet[0] & 0xf) * 4;
            let payload = len - ip_header - usize::from(packet[ip_header + 12] >> 4) * 4;
            traffic.packets += 1;
            traffic.packet_bytes += len;
            if packet[12..16] == GUEST {
                traffic.connections += usize::from(packet[ip_header + 13] & SYN != 0);
                traffic.bytes_sent += payload;
                awaits_reply |= payload > 0;
            } else if payload > 0 {
                traffic.bytes_received += payload;
                traffic.round_trips += usize::from(std::mem::take(&mut awaits_reply));
            }
        }
        traffic
    }
}

fn frames(capture: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = capture.get(24..).unwrap_or_default();
    std::iter::from_fn(move || {
        let header = rest.split_off(..16)?;
        let len = u32::from_ne_bytes(*header[8..].first_chunk()?);
        rest.split_off(..len as usize)
    })
}

fn tcp_packet(frame: &[u8]) -> Option<&[u8]> {
    let packet = frame[12..].strip_prefix(&[0x08, 0x00])?;
    (packet[9] == TCP).then_some(packet)
}

impl Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            connections: self.connections - earlier.connections,
            round_trips: self.round_trips - earlier.round_trips,
            bytes_sent: self.bytes_sent - earlier.bytes_sent,
            bytes_received: self.bytes_received - earlier.bytes_received,
            packets: self.packets - earlier.packets,
            packet_bytes: self.packet_bytes - earlier.packet_bytes,
        }
    }
}
