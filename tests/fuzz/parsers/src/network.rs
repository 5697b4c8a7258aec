//! Connections in memory, between a client and a [`Server`].

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use batchling::{Cause, Stream, Transport, WriteChunks};
use embedded_io_async::{ErrorType, Read, Write};

/// The far end of every connection.
pub trait Server {
    /// Takes what it can from the front of `input`, and appends to `output`. Links are numbered as they open.
    fn serve(&mut self, link: usize, input: &mut Vec<u8>, output: &mut Vec<u8>) -> Turn;

    /// Whether it has no more to say.
    fn is_spent(&self) -> bool;
}

/// What a server has done with a client's bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Turn {
    Silent,
    Answered,
    Closed,
}

#[derive(Default)]
struct Link {
    written: Vec<u8>,
    replies: Vec<u8>,
    /// How much of `replies` the client has read.
    read: usize,
    is_closed: bool,
    reader: Option<Waker>,
}

pub struct Network {
    links: RefCell<Vec<Link>>,
    longest_read: usize,
}

impl Network {
    pub fn new(longest_read: usize) -> Self {
        Self { links: RefCell::default(), longest_read }
    }

    /// Has the server answer what has been written. Gives whether it did anything.
    pub fn exchange(&self, server: &mut dyn Server) -> bool {
        let mut has_acted = false;
        for (number, link) in self.links.borrow_mut().iter_mut().enumerate() {
            if !link.is_closed && !link.written.is_empty() {
                let turn = server.serve(number, &mut link.written, &mut link.replies);
                link.is_closed = turn == Turn::Closed;
                has_acted |= turn != Turn::Silent;
                link.reader.take().into_iter().for_each(Waker::wake);
            }
        }
        has_acted
    }
}

impl Transport for &Network {
    async fn connect(&mut self, _host: &str, _port: u16) -> Result<impl Stream, Cause> {
        let mut links = self.links.borrow_mut();
        links.push(Link { written: Vec::with_capacity(512), replies: Vec::with_capacity(1024), ..Link::default() });
        Ok(Socket { network: self, link: links.len() - 1 })
    }
}

/// A stream, or one direction of it.
#[derive(Clone, Copy)]
struct Socket<'a> {
    network: &'a Network,
    link: usize,
}

impl Stream for Socket<'_> {
    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        (*self, *self)
    }
}

impl ErrorType for Socket<'_> {
    type Error = Infallible;
}

impl Read for Socket<'_> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, Infallible> {
        poll_fn(|context| {
            let link = &mut self.network.links.borrow_mut()[self.link];
            let unread = &link.replies[link.read..];
            if unread.is_empty() && !link.is_closed {
                link.reader = Some(context.waker().clone());
                return Poll::Pending;
            }
            let len = unread.len().min(buffer.len()).min(self.network.longest_read);
            buffer[..len].copy_from_slice(&unread[..len]);
            link.read += len;
            Poll::Ready(Ok(len))
        })
        .await
    }
}

impl Write for Socket<'_> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        self.network.links.borrow_mut()[self.link].written.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    async fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

impl WriteChunks for Socket<'_> {}
