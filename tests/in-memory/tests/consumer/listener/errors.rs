//! What `?` takes in a handler, and what of it reaches the dead letter.

use std::sync::Mutex;
use std::{error, fmt, io};

use anyhow::Context;

use super::*;

#[derive(Debug)]
struct Wrapper(String, Option<Box<Wrapper>>);

impl fmt::Display for Wrapper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl error::Error for Wrapper {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(self.1.as_deref()?)
    }
}

fn fail(outer: &str) -> Result<(), Wrapper> {
    Err(Wrapper(outer.into(), Some(Box::new(Wrapper("the disk is full".into(), None)))))
}

/// The type and the message in the dead letter of a handler that fails.
fn letter(handler: impl Fn() -> Result<(), HandlerError>) -> [String; 2] {
    let cluster = cluster();
    cluster.append("t", 0, Foreign::of(["value"]));
    let (simulation, producer) = start(&cluster);
    let mut listener = simulation.listener(&producer, Subscription::new("t").stop_at_end(), Retries::new().attempts(1));
    simulation.block_on(listener.run(async |_| handler())).unwrap();
    let headers = cluster.records("t-dlt").remove(0).headers;
    [0, 1].map(|index| String::from_utf8(headers[index].1.clone().unwrap()).unwrap())
}

#[test]
fn a_dead_letter_carries_the_whole_chain_of_any_kind_of_error() {
    const CHAIN: &str = "cannot bill: the disk is full";
    let [kind, message] = letter(|| Ok(fail("cannot bill")?));
    assert_eq!((kind.rsplit("::").next(), &*message), (Some("Wrapper"), CHAIN));
    assert_eq!(
        letter(|| Ok(fail("cannot bill").context("order 7")?)),
        ["anyhow::Error".into(), format!("order 7: {CHAIN}")]
    );
    assert_eq!(letter(|| Ok(fail("cannot bill").map_err(Box::<dyn error::Error>::from)?))[1], CHAIN);
    let shared = || fail("cannot bill").map_err(Box::<dyn error::Error + Send + Sync>::from);
    assert_eq!(letter(|| shared().map_err(HandlerError::boxed))[1], CHAIN);
    let hopeless = || Err(io::Error::other("the disk is full")).context("cannot bill").map_err(HandlerError::give_up);
    assert_eq!(letter(hopeless)[1], CHAIN);
    assert_eq!(letter(|| Err("a string")?)[1], "a string");
}

#[test]
fn a_long_error_is_cut_without_losing_its_source() {
    assert_eq!(letter(|| Ok(fail(&"x".repeat(5000))?))[1], "x".repeat(1024) + ": the disk is full");
}

#[test]
fn an_error_may_borrow_and_need_not_be_send() {
    let lock = Mutex::new(());
    let poisoned = || Err::<(), _>(std::sync::PoisonError::new(lock.lock().unwrap()));
    assert!(letter(|| Ok(poisoned()?))[1].starts_with("poisoned lock"));
}
