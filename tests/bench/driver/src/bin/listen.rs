//! `listen BROKERS TOPIC GROUP RECORDS SECONDS THREADS`: the work of `tests/java/spring/Listen.java`, with the same output.
//! With one thread it uses the plain `run`.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail};
use batchling_std::Producer;
use batchling_std::consumer::{HandlerError, Listener, Received, Retries, Subscription};

static BEGAN: OnceLock<Instant> = OnceLock::new();

fn main() -> Result<()> {
    let [brokers, topic, group, records, seconds, threads] = &Vec::from_iter(env::args().skip(1))[..] else {
        bail!("usage: listen BROKERS TOPIC GROUP RECORDS SECONDS THREADS");
    };
    let (left, limit) = (AtomicU64::new(records.parse()?), Duration::from_secs(seconds.parse()?));
    let subscription = Subscription::new(topic).group(group);
    let mut listener = Listener::new(&Producer::connect(brokers)?, subscription, Retries::new().attempts(1))?;
    let (at_end, at_limit) = (listener.stopper(), listener.stopper());
    thread::spawn(move || {
        BEGAN.wait();
        thread::sleep(limit);
        at_limit.stop();
    });
    let handler = |record: Received<'_>| {
        BEGAN.get_or_init(Instant::now);
        if left.fetch_sub(1, Ordering::Relaxed) == 1 {
            at_end.stop();
        }
        let value = str::from_utf8(record.value().unwrap_or_default())?;
        if value.starts_with("bad") { Err(HandlerError::retry("it is bad")) } else { Ok(()) }
    };
    match threads.parse()? {
        1 => listener.run(handler)?,
        threads => listener.run_on_threads(threads, handler)?,
    }
    listener.close(Duration::from_secs(60))?;
    println!("{}", BEGAN.get().context("no record came")?.elapsed().as_secs_f64());
    Ok(())
}
