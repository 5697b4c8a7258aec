//! The Stellaris LM3S6965: its Ethernet controller and its first timer.

use crate::register::Register;

pub(crate) const CLOCK_HZ: u32 = 12_500_000;

/// The interrupts in use.
#[derive(Clone, Copy)]
pub enum Interrupt {
    /// See [`crate::start_timer`].
    TIMER = 19,
    /// A frame has come.
    ETHERNET = 42,
}

const ACKNOWLEDGE: Register = Register(0x4004_8000);
const INTERRUPT_MASK: Register = Register(0x4004_8004);
const RECEIVE_CONTROL: Register = Register(0x4004_8008);
const TRANSMIT_CONTROL: Register = Register(0x4004_800c);
const DATA: Register = Register(0x4004_8010);
const FRAMES_WAITING: Register = Register(0x4004_8034);
const TRANSMIT_REQUEST: Register = Register(0x4004_8038);

const RECEIVED: u32 = 1;
const ENABLE: u32 = 1;
const PAD_AND_CHECKSUM: u32 = 0b110;

pub(crate) fn start_ethernet() {
    INTERRUPT_MASK.write(RECEIVED);
    TRANSMIT_CONTROL.write(ENABLE | PAD_AND_CHECKSUM);
    RECEIVE_CONTROL.write(ENABLE);
}

pub(crate) fn read_frame(frame: &mut [u8]) -> Option<usize> {
    ACKNOWLEDGE.write(RECEIVED);
    if FRAMES_WAITING.read() == 0 {
        return None;
    }
    // The FIFO holds a 2-byte length, which counts itself, then the frame and a 4-byte checksum.
    let [low, high, first, second] = DATA.read().to_le_bytes();
    let total = usize::from(u16::from_le_bytes([low, high]));
    frame[..2].copy_from_slice(&[first, second]);
    DATA.read_fifo(total - 4, &mut frame[2..]);
    Some(total - 6)
}

pub(crate) fn write_frame(frame: &[u8]) {
    // The length leaves out the 14-byte Ethernet header.
    let [low, high] = (frame.len() as u16 - 14).to_le_bytes();
    DATA.write_fifo(&[low, high, frame[0], frame[1]]);
    DATA.write_fifo(&frame[2..]);
    TRANSMIT_REQUEST.write(1);
}

const TIMER_MODE: Register = Register(0x4003_0004);
const TIMER_CONTROL: Register = Register(0x4003_000c);
const TIMER_INTERRUPT_MASK: Register = Register(0x4003_0018);
const TIMER_CLEAR: Register = Register(0x4003_0024);
const TIMER_PERIOD: Register = Register(0x4003_0028);

const PERIODIC: u32 = 2;
const TIMED_OUT: u32 = 1;

pub(crate) fn start_timer(cycles: u32) {
    TIMER_MODE.write(PERIODIC);
    TIMER_PERIOD.write(cycles);
    TIMER_INTERRUPT_MASK.write(TIMED_OUT);
    TIMER_CONTROL.write(ENABLE);
}

pub(crate) fn clear_timer() {
    TIMER_CLEAR.write(TIMED_OUT);
}
