//! Cutting a stream at a delimiter, in place and in bounded memory.

use std::io::{self, Read};

use memchr::memmem::Finder;

/// Large enough to make system calls rare, and small enough to stay in the CPU's cache.
const READ_BYTES: usize = 128 * 1024;

pub enum Piece<'a> {
    Whole(&'a [u8]),
    /// It is reported as soon as the limit is passed, since the piece may never end.
    TooLong,
}

pub struct Splitter<'a> {
    delimiter: Finder<'a>,
    limit: usize,
    buffer: Vec<u8>,
    filled: usize,
    /// No delimiter starts before this.
    searched: usize,
    /// The buffer starts within a piece that was too long.
    skipping: bool,
}

impl<'a> Splitter<'a> {
    pub fn new(delimiter: &'a [u8], limit: usize) -> Self {
        Self { delimiter: Finder::new(delimiter), limit, buffer: Vec::new(), filled: 0, searched: 0, skipping: false }
    }

    /// Reads once. Gives `false` at the end of the source.
    pub fn fill(&mut self, source: &mut dyn Read) -> io::Result<bool> {
        let end = self.filled + READ_BYTES;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        loop {
            match source.read(&mut self.buffer[self.filled..end]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => return read.inspect(|count| self.filled += count).map(|count| count > 0),
            }
        }
    }

    /// Gives `each` the pieces that have ended. `at_end`, the last needs no delimiter, and another source may follow.
    #[inline]
    pub fn drain<E>(&mut self, at_end: bool, mut each: impl FnMut(Piece<'_>) -> Result<(), E>) -> Result<(), E> {
        let (bytes, width, limit) = (&self.buffer[..self.filled], self.delimiter.needle().len(), self.limit);
        let piece = |bytes| if <[u8]>::len(bytes) > limit { Piece::TooLong } else { Piece::Whole(bytes) };
        let mut start = 0;
        for found in self.delimiter.find_iter(&bytes[self.searched..]) {
            let end = self.searched + found;
            if !std::mem::take(&mut self.skipping) {
                each(piece(&bytes[start..end]))?;
            }
            start = end + width;
        }
        // The last bytes may be the start of a delimiter.
        let searched = if at_end { bytes.len() } else { bytes.len().saturating_sub(width - 1).max(start) };
        if !self.skipping && searched > start && (at_end || searched - start > limit) {
            each(piece(&bytes[start..searched]))?;
            self.skipping = true;
        }
        if self.skipping {
            start = searched;
        }
        if start > 0 {
            self.buffer.copy_within(start..self.filled, 0);
        }
        self.filled -= start;
        self.searched = searched - start;
        self.skipping &= !at_end;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every text of up to 7 letters, read 1, 2 and 5 at a time, against `str::split`.
    #[test]
    fn pieces_do_not_depend_on_where_reads_end() {
        for delimiter in ["a", "aa", "aba"] {
            let mut splitter = Splitter::new(delimiter.as_bytes(), 2);
            for (bits, step) in (1..256_u32).flat_map(|bits| [1, 2, 5].map(|step| (bits, step))) {
                let text: String = (0..bits.ilog2()).map(|place| ['a', 'b'][(bits >> place & 1) as usize]).collect();
                let expected = text.split_terminator(delimiter).map(|piece| (piece.len() <= 2).then(|| piece.into()));
                let mut pieces: Vec<Option<Vec<u8>>> = Vec::new();
                for mut chunk in text.as_bytes().chunks(step).chain([&[][..]]) {
                    let more = splitter.fill(&mut chunk).unwrap();
                    let Ok(()) = splitter.drain::<std::convert::Infallible>(!more, |piece| {
                        pieces.push(if let Piece::Whole(bytes) = piece { Some(bytes.into()) } else { None });
                        Ok(())
                    });
                }
                assert_eq!(pieces, Vec::from_iter(expected), "{text} at {delimiter}, by {step}");
            }
        }
    }
}
