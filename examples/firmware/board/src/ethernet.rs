//! The chip's Ethernet controller as an embassy-net driver.

use core::task::Context;

use cortex_m::peripheral::NVIC;
use embassy_net::driver::{Capabilities, Driver, HardwareAddress, LinkState, RxToken, TxToken};
use embassy_sync::waitqueue::AtomicWaker;

use crate::chip::{self, Interrupt};
use crate::name_server;

const LARGEST_FRAME: usize = 1514;
/// The address that QEMU gives a machine's first network card.
const MAC_ADDRESS: [u8; 6] = [0x52, 0x54, 0x00, 0x12, 0x34, 0x56];

static WAKER: AtomicWaker = AtomicWaker::new();

pub(crate) extern "C" fn on_interrupt() {
    NVIC::mask(Interrupt::ETHERNET);
    WAKER.wake();
}

pub(crate) struct Frames {
    incoming: [u8; LARGEST_FRAME],
    outgoing: Outgoing,
}

impl Frames {
    pub(crate) const EMPTY: Self = Self { incoming: [0; _], outgoing: Outgoing { frame: [0; _], answer_len: 0 } };
}

pub(crate) struct Outgoing {
    frame: [u8; LARGEST_FRAME],
    /// Not zero while `frame` holds an answer of the name server.
    answer_len: usize,
}

pub(crate) struct Incoming<'a>(&'a mut [u8]);

pub(crate) struct Ethernet(&'static mut Frames);

impl Ethernet {
    pub(crate) fn start(frames: &'static mut Frames) -> Self {
        chip::start_ethernet();
        Self(frames)
    }
}

impl Driver for Ethernet {
    type RxToken<'a> = Incoming<'a>;
    type TxToken<'a> = &'a mut Outgoing;

    fn receive(&mut self, context: &mut Context) -> Option<(Incoming<'_>, &mut Outgoing)> {
        let Frames { incoming, outgoing } = &mut *self.0;
        WAKER.register(context.waker());
        let len = if outgoing.answer_len > 0 {
            *incoming = outgoing.frame;
            core::mem::take(&mut outgoing.answer_len)
        } else if let Some(len) = chip::read_frame(incoming) {
            len.min(LARGEST_FRAME)
        } else {
            // SAFETY: no critical section here rests on masking this one interrupt.
            unsafe { NVIC::unmask(Interrupt::ETHERNET) };
            return None;
        };
        Some((Incoming(&mut incoming[..len]), outgoing))
    }

    fn transmit(&mut self, _: &mut Context) -> Option<&mut Outgoing> {
        Some(&mut self.0.outgoing).filter(|outgoing| outgoing.answer_len == 0)
    }

    fn link_state(&mut self, _: &mut Context) -> LinkState {
        LinkState::Up
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.max_transmission_unit = LARGEST_FRAME;
        capabilities
    }

    fn hardware_address(&self) -> HardwareAddress {
        HardwareAddress::Ethernet(MAC_ADDRESS)
    }
}

impl RxToken for Incoming<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl TxToken for &mut Outgoing {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, fill: F) -> R {
        let result = fill(&mut self.frame[..len]);
        self.send(len);
        result
    }
}

impl Outgoing {
    fn send(&mut self, len: usize) {
        match name_server::answer(&mut self.frame, len) {
            Some(answer_len) => {
                self.answer_len = answer_len;
                WAKER.wake();
            }
            None => chip::write_frame(&self.frame[..len]),
        }
    }
}
