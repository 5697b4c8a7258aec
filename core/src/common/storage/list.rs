//! Linked lists of move-only nodes. A whole list changes hands in one step, and no node can be in two.

use core::mem::ManuallyDrop;
use core::ops::{Deref, DerefMut};
use core::{iter, mem};

use super::Owned;
use crate::common::heap::Box;
use crate::common::linked;

/// Where a list goes on. A link never drops its item: a derived drop would recurse once for each node, and would add a
/// check to every push and pop. A stack frees its items one by one instead.
type Link<T> = ManuallyDrop<Option<Item<T>>>;

#[repr(C)] // The value and its node share one address.
pub(crate) struct Node<T: 'static> {
    value: T,
    next: Link<T>,
}

impl<T> Node<T> {
    pub const fn new(value: T) -> Self {
        Self { next: Link::new(None), value }
    }
}

/// A value that can join a list.
pub(crate) struct Item<T: 'static>(pub Owned<Node<T>>);

impl<T> Item<T> {
    pub fn boxed(value: T) -> Self {
        linked::HEAP_LISTS.link();
        Self(Owned::Heap(Box::new(Node::new(value))))
    }

    /// The item after this one in its list.
    pub fn next(&self) -> Option<&Self> {
        self.0.next.as_ref()
    }
}

impl<T> Deref for Item<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> DerefMut for Item<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0.value
    }
}

pub(crate) struct Stack<T: 'static>(Link<T>);

impl<T> Default for Stack<T> {
    fn default() -> Self {
        Self(Link::new(None))
    }
}

impl<T> Stack<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn top(&self) -> Option<&Item<T>> {
        self.0.as_ref()
    }

    #[inline(always)]
    pub fn top_mut(&mut self) -> Option<&mut T> {
        self.0.as_deref_mut()
    }

    pub fn push(&mut self, mut item: Item<T>) {
        item.0.next = Link::new(self.0.take());
        self.0 = Link::new(Some(item));
    }

    pub fn pop(&mut self) -> Option<Item<T>> {
        let mut item = self.0.take()?;
        self.0 = Link::new(item.0.next.take());
        Some(item)
    }

    pub fn take(&mut self) -> Self {
        mem::take(self)
    }

    pub fn reversed(mut self) -> Self {
        let mut reversed = Self::default();
        while let Some(item) = self.pop() {
            reversed.push(item);
        }
        reversed
    }

    /// Puts `below` under the bottom item, walking all of `self` to find it.
    pub fn rest_on(&mut self, mut below: Self) {
        let mut end = &mut self.0;
        while end.is_some() {
            let Some(item) = &mut **end else { unreachable!() };
            end = &mut item.0.next;
        }
        *end = Link::new(below.0.take());
    }

    pub fn push_bottom(&mut self, item: Item<T>) {
        self.rest_on(Self(Link::new(Some(item))));
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        let mut rest = &self.0;
        iter::from_fn(move || {
            let Node { next, value } = &*rest.as_ref()?.0;
            rest = next;
            Some(value)
        })
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let mut rest = self.0.as_mut().map(|item| &mut *item.0);
        iter::from_fn(move || {
            let Node { next, value } = rest.take()?;
            rest = next.as_mut().map(|item| &mut *item.0);
            Some(value)
        })
    }
}

/// First in, first out, from two stacks. `front` is empty only when the whole queue is.
pub(crate) struct Queue<T: 'static> {
    front: Stack<T>,
    back: Stack<T>,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self { front: Stack::default(), back: Stack::default() }
    }
}

impl<T> Queue<T> {
    pub fn is_empty(&self) -> bool {
        self.front.is_empty()
    }

    pub fn front(&self) -> Option<&T> {
        self.front.top().map(Deref::deref)
    }

    pub fn front_mut(&mut self) -> Option<&mut T> {
        self.front.top_mut()
    }

    /// Every item, in no particular order.
    pub fn items(&self) -> impl Iterator<Item = &T> {
        self.front.iter().chain(self.back.iter())
    }

    pub fn items_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.front.iter_mut().chain(self.back.iter_mut())
    }

    pub fn has_one(&self) -> bool {
        self.back.is_empty() && self.front.top().is_some_and(|item| item.next().is_none())
    }

    pub fn push_front(&mut self, item: Item<T>) {
        self.front.push(item);
    }

    pub fn pop_front(&mut self) -> Option<Item<T>> {
        let item = self.front.pop();
        if self.front.is_empty() {
            self.front = self.back.take().reversed();
        }
        item
    }

    #[inline(never)]
    pub fn push_back(&mut self, item: Item<T>) {
        if self.is_empty() { &mut self.front } else { &mut self.back }.push(item);
    }

    /// The newest item, unless reaching it would take a walk.
    pub fn back_mut(&mut self) -> Option<&mut T> {
        if self.back.is_empty() && self.front.top()?.next().is_none() {
            return self.front.top_mut();
        }
        self.back.top_mut()
    }
}
