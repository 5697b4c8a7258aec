//! A user name and its password.

use super::Sink;
use crate::Text;

#[derive(Clone)]
pub(crate) struct Account {
    pub(super) user: Text,
    pub(super) password: Text,
}

impl Account {
    /// PLAIN's one message (RFC 4616).
    pub fn tell_plain(&self, sink: Sink<'_>) {
        for field in [&self.user, &self.password] {
            sink(&[0]);
            sink(field.as_str().as_bytes());
        }
    }

    pub(super) fn is_valid(&self) -> bool {
        [self.user.as_str(), self.password.as_str()]
            .iter()
            .all(|field| !field.is_empty() && field.bytes().all(|byte| byte > 0))
    }
}
