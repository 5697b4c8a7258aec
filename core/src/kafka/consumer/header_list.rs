//! A record's own headers, with some added.

use crate::{Error, Header};

/// Up to `N` headers without an allocator, and any number with one.
pub(super) struct HeaderList<'a, const N: usize> {
    #[cfg(heap)]
    headers: alloc::vec::Vec<Header<'a>>,
    #[cfg(not(heap))]
    headers: heapless::Vec<Header<'a>, N>,
}

impl<'a, const N: usize> HeaderList<'a, N> {
    pub fn collect(headers: impl Iterator<Item = Header<'a>>) -> Result<Self, Error> {
        let mut list = Self { headers: Default::default() };
        for header in headers {
            if !cfg!(heap) && list.headers.len() == N {
                return Err(Error::TooManyHeaders { limit: N });
            }
            list.headers.extend([header]);
        }
        Ok(list)
    }

    pub fn as_slice(&self) -> &[Header<'a>] {
        &self.headers
    }
}
