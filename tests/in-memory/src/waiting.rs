//! Checks that the sends which wait for room in one topic are accepted in the order that they began to wait.

use std::{cell::RefCell, future::poll_fn, pin::pin};

/// The topic and the record's id of each send that waits, oldest first.
#[derive(Default)]
pub struct Waiting(RefCell<Vec<(usize, u32)>>);

/// Takes a send off the list, however it ends.
struct Leave<'a>(&'a Waiting, u32);

impl Waiting {
    pub async fn watch<T, E>(&self, topic: usize, id: u32, send: impl Future<Output = Result<T, E>>) -> Result<T, E> {
        let (mut send, mut leave) = (pin!(send), None);
        let result = poll_fn(|context| {
            let poll = send.as_mut().poll(context);
            if poll.is_pending() && leave.is_none() {
                self.0.borrow_mut().push((topic, id));
                leave = Some(Leave(self, id));
            }
            poll
        })
        .await;
        if result.is_ok() && leave.is_some() {
            let first = self.0.borrow().iter().copied().find(|&(other, _)| other == topic);
            assert_eq!(first, Some((topic, id)), "a send overtook one that had waited longer");
        }
        result
    }
}

impl Drop for Leave<'_> {
    fn drop(&mut self) {
        self.0.0.borrow_mut().retain(|&(_, id)| id != self.1);
    }
}
