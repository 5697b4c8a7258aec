//! The boards that QEMU emulates.

/// A board that firmware is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Board {
    /// A Cortex-M3 with Ethernet.
    Lm3s6965,
    /// A Cortex-M0 with a serial port.
    Microbit,
    /// An RV32IMC core with a serial port.
    RiscV,
}

impl Board {
    pub(super) fn target(self) -> &'static str {
        match self {
            Self::Lm3s6965 => "thumbv7m-none-eabi",
            Self::Microbit => "thumbv6m-none-eabi",
            Self::RiscV => "riscv32imc-unknown-none-elf",
        }
    }

    /// QEMU's program, and the arguments that choose the board.
    pub(super) fn emulator(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Lm3s6965 => ("qemu-system-arm", &["-M", "lm3s6965evb"]),
            Self::Microbit => ("qemu-system-arm", &["-M", "microbit"]),
            // An atomic or floating-point instruction would trap.
            Self::RiscV => ("qemu-system-riscv32", &["-M", "virt", "-bios", "none", "-cpu", "rv32,a=off,f=off,d=off"]),
        }
    }

    pub(super) fn has_ethernet(self) -> bool {
        self == Self::Lm3s6965
    }
}
