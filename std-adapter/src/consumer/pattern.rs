//! Choosing topics by a regular expression.

use regex_lite::Regex;

use super::Subscription;
use crate::Error;
use crate::logging::emit;

/// A subscription to every topic whose **whole** name matches a regular expression, as in Java. The syntax is that of
/// the `regex` crate. See [`Subscription::matching`] for topics that come and go.
///
/// ```
/// let subscription = batchling_std::consumer::topics_matching(r"orders\.(eu|us)\..+")?.group("billing");
/// # Ok::<(), batchling_std::Error>(())
/// ```
pub fn topics_matching(pattern: &str) -> Result<Subscription, Error> {
    // The pattern is checked alone first, because the parentheses around it could complete one such as `a)|(b`.
    let regex = Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$"))).map_err(|error| {
        emit!(error, "{pattern} is not a regular expression: {error}");
        Error::Config("the pattern of topics is not a regular expression; look-around and back-references do not work")
    })?;
    Ok(Subscription::matching(move |name| regex.is_match(name)))
}
