//! A user name and its password.

use super::Sink;

/// Both are empty for a mechanism that has none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Account<'a> {
    pub user: &'a [u8],
    pub password: &'a [u8],
}

impl<'a> Account<'a> {
    pub fn new(user: &'a str, password: &'a str) -> Self {
        Self { user: user.as_bytes(), password: password.as_bytes() }
    }

    /// PLAIN's one message (RFC 4616).
    pub fn tell_plain(&self, sink: Sink<'_>) {
        for field in [self.user, self.password] {
            sink(&[0]);
            sink(field);
        }
    }

    pub(super) fn is_valid(&self) -> bool {
        [self.user, self.password].iter().all(|field| !field.is_empty() && field.iter().all(|&byte| byte > 0))
    }
}
