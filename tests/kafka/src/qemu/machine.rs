//! QEMU's command line.

use std::fmt::Write;
use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::{Board, Device, FlashChip, Image};

/// The port of the firmware's bootstrap address, `kafka:9092`.
pub(super) const BOOTSTRAP_PORT: u16 = 9092;

/// An emulated board that has not been started.
pub struct Machine {
    image: Image,
    board: Board,
    qemu: Command,
    network: String,
    folder: TempDir,
    link_is_up: bool,
}

impl Machine {
    pub(super) fn new(image: Image, board: Board) -> Self {
        let folder = TempDir::new().expect("a scratch folder");
        let (program, arguments) = board.emulator();
        let mut qemu = Command::new(program);
        qemu.args(arguments)
            .args(["-display", "none", "-S"])
            .args(["-semihosting-config", "enable=on,target=native"])
            .args(["-monitor", "unix:monitor,server=on,wait=off"])
            .arg("-kernel")
            .arg(image.path())
            .current_dir(folder.path());
        let network = "user,id=wire,restrict=on,ipv6=off,net=127.0.0.0/24".to_owned();
        Self { image, board, qemu, network, folder, link_is_up: true }
    }

    /// Lets the guest reach a port of 127.0.0.1, as `guest_port` of 127.0.0.1 or of any name.
    pub fn forward(mut self, guest_port: u16, host_port: u16) -> Self {
        // QEMU reads a doubled comma as a comma.
        let relay = format!("socat -lf/dev/null - TCP:127.0.0.1:{host_port},,nodelay");
        write!(self.network, ",guestfwd=tcp:127.0.0.1:{guest_port}-cmd:{relay}").expect("fits");
        self
    }

    /// Lets the guest reach each broker of a list like `127.0.0.1:1,127.0.0.1:2`, and the first
    /// as `kafka:9092` too.
    pub fn reaching(self, brokers: &str) -> Self {
        let ports: Vec<u16> = brokers.split(',').map(port_of).collect();
        let others = ports.iter().filter(|&&port| port != BOOTSTRAP_PORT);
        others.fold(self.forward(BOOTSTRAP_PORT, ports[0]), |machine, &port| machine.forward(port, port))
    }

    /// Connects the board's serial port to a [`Modem`](super::Modem), or to the one broker of a cluster.
    pub fn serial_to(mut self, peer: &str) -> Self {
        let address = format!("tcp:127.0.0.1:{},nodelay=on", port_of(peer));
        self.qemu.args(["-serial", &address]);
        self
    }

    /// Makes each instruction take 256 ns of the guest's time, so that its timers count them.
    pub fn counting_instructions(mut self) -> Self {
        self.qemu.args(["-icount", "shift=8,sleep=off"]);
        self
    }

    /// Stores a file that the guest can read with `board::host::stored`.
    pub fn storing(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        fs::write(self.folder.path().join(name), contents).expect("the folder is writable");
        self
    }

    /// Programs the page of the chip's own flash that `board::settings` gives.
    pub fn with_settings(mut self, page: &[u8]) -> Self {
        let address = self.image.address_of("_settings");
        self.qemu.args(["-device", &format!("loader,file=settings,addr={address},force-raw=on")]);
        self.storing("settings", page)
    }

    /// Fits a flash chip, in place of a blank one that ends with the board.
    pub fn with_flash(self, chip: &FlashChip) -> Self {
        chip.link_into(self.folder.path());
        self
    }

    /// Boots with the link cut.
    pub fn offline(mut self) -> Self {
        self.link_is_up = false;
        self
    }

    /// Powers the board up.
    pub fn start(mut self) -> Device {
        if self.board.has_ethernet() {
            self.qemu.args(["-nic", &self.network, "-object", "filter-dump,id=dump,netdev=wire,file=traffic.pcap"]);
        } else {
            self.qemu.args(["-nic", "none"]);
        }
        let mut device = Device::spawn(self.qemu, self.image, self.folder);
        if self.board.has_ethernet() {
            device.set_link(self.link_is_up);
        }
        device.command("cont");
        device
    }
}

pub(super) fn port_of(address: &str) -> u16 {
    let port = address.rsplit(':').next().and_then(|port| port.parse().ok());
    port.unwrap_or_else(|| panic!("'{address}' is not HOST:PORT"))
}
