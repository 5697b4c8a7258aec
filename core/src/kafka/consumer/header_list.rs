//! A record's own headers, with some added.

use crate::{Error, Header};

/// Holds up to `N` headers without allocating. More than that need a heap.
pub(super) enum HeaderList<'a, const N: usize> {
    Inline(heapless::Vec<Header<'a>, N>),
    #[cfg(heap)]
    Heap(alloc::vec::Vec<Header<'a>>),
}

impl<'a, const N: usize> HeaderList<'a, N> {
    pub fn collect(mut headers: impl Iterator<Item = Header<'a>>) -> Result<Self, Error> {
        let mut inline = heapless::Vec::new();
        let Err(_excess) = headers.try_for_each(|header| inline.push(header)) else { return Ok(Self::Inline(inline)) };
        cfg_select! {
            heap => Ok(Self::Heap(inline.into_iter().chain([_excess]).chain(headers).collect())),
            _ => Err(Error::TooManyHeaders { limit: N }),
        }
    }

    pub fn as_slice(&self) -> &[Header<'a>] {
        match self {
            Self::Inline(headers) => headers,
            #[cfg(heap)]
            Self::Heap(headers) => headers,
        }
    }
}
