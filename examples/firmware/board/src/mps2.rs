//! Arm's MPS2 with the AN385 image: its LAN9118 Ethernet controller and its first timer.

use crate::register::Register;

pub(crate) const CLOCK_HZ: u32 = 25_000_000;

/// The interrupts in use.
#[derive(Clone, Copy)]
pub enum Interrupt {
    /// See [`crate::start_timer`].
    TIMER = 8,
    /// A frame has come.
    ETHERNET = 13,
}

const RECEIVE_DATA: Register = Register(0x4020_0000);
const TRANSMIT_DATA: Register = Register(0x4020_0020);
const RECEIVE_STATUS: Register = Register(0x4020_0040);
const TRANSMIT_STATUS: Register = Register(0x4020_0048);
const INTERRUPT_PIN: Register = Register(0x4020_0054);
const ACKNOWLEDGE: Register = Register(0x4020_0058);
const INTERRUPT_MASK: Register = Register(0x4020_005c);
const TRANSMIT_CONTROL: Register = Register(0x4020_0070);
const RECEIVE_LEVELS: Register = Register(0x4020_007c);
const MAC_COMMAND: Register = Register(0x4020_00a4);
const MAC_DATA: Register = Register(0x4020_00a8);

const RECEIVED: u32 = 1 << 3;
const DRIVEN_HIGH: u32 = 0x111;
const TRANSMITTER_ON: u32 = 1 << 1;
const RECEIVE_AND_TRANSMIT: u32 = 0b1100;
const WRITE_MAC_CONTROL: u32 = 1 << 31 | 1;
const WHOLE_FRAME: u32 = 0b11 << 12;

pub(crate) fn start_ethernet() {
    INTERRUPT_MASK.write(RECEIVED);
    INTERRUPT_PIN.write(DRIVEN_HIGH);
    TRANSMIT_CONTROL.write(TRANSMITTER_ON);
    MAC_DATA.write(RECEIVE_AND_TRANSMIT);
    MAC_COMMAND.write(WRITE_MAC_CONTROL);
}

pub(crate) fn read_frame(frame: &mut [u8]) -> Option<usize> {
    ACKNOWLEDGE.write(RECEIVED);
    if RECEIVE_LEVELS.read() >> 16 & 0xff == 0 {
        return None;
    }
    // The length counts the 4-byte checksum.
    let total = (RECEIVE_STATUS.read() >> 16 & 0x3fff) as usize;
    RECEIVE_DATA.read_fifo(total, frame);
    Some(total - 4)
}

pub(crate) fn write_frame(frame: &[u8]) {
    let len = frame.len() as u32;
    TRANSMIT_DATA.write(WHOLE_FRAME | len);
    TRANSMIT_DATA.write(len);
    TRANSMIT_DATA.write_fifo(frame);
    TRANSMIT_STATUS.read();
}

const TIMER_CONTROL: Register = Register(0x4000_0000);
const TIMER_PERIOD: Register = Register(0x4000_0008);
const TIMER_CLEAR: Register = Register(0x4000_000c);

const ENABLE_WITH_INTERRUPT: u32 = 0b1001;

pub(crate) fn start_timer(cycles: u32) {
    TIMER_PERIOD.write(cycles);
    TIMER_CONTROL.write(ENABLE_WITH_INTERRUPT);
}

pub(crate) fn clear_timer() {
    TIMER_CLEAR.write(1);
}
