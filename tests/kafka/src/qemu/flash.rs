//! The files behind a board's flash chip.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

const BLANK: u8 = 0xff;
/// The board keeps the chip's contents in the first file, and notes in the second which words it has written.
const FILES: [&str; 2] = ["flash", "flash-marks"];

/// A flash chip that outlives the boards that it is fitted to.
pub struct FlashChip(TempDir);

impl FlashChip {
    /// An erased chip of `len` bytes.
    pub fn blank(len: usize) -> Self {
        Self::holding(&vec![BLANK; len])
    }

    /// A chip that has been programmed with `image`.
    pub fn holding(image: &[u8]) -> Self {
        let folder = TempDir::new().expect("a scratch folder");
        for (name, contents) in FILES.into_iter().zip([image, &vec![BLANK; image.len()]]) {
            fs::write(folder.path().join(name), contents).expect("the folder is writable");
        }
        Self(folder)
    }

    pub(super) fn link_into(&self, folder: &Path) {
        for name in FILES {
            fs::hard_link(self.0.path().join(name), folder.join(name)).expect("the folder is writable");
        }
    }
}
