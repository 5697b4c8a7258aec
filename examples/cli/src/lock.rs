//! Taking a lock that the command's threads share.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poisoning, so that the command can still give its summary after a thread has panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
