//! Waiting until a command's records are delivered or stored, and choosing its summary and exit status.
//!
//! The *work* reads the input and sends it. It may block on either for any time, so it has a thread of its own.

use std::io::{self, IsTerminal};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};
use batchling_std::Cause;
use batchling_std::amqp::Reason;
use batchling_std::spool::Failure;

use crate::client::Client;
use crate::console::{counted, say, show_progress};
use crate::exit;
use crate::monitor::{Monitor, WorkResult, describe_damage};
use crate::signals::Signals;
use crate::spooling::Spooling;
use crate::tally::Tally;

/// How long a broker that is working gets to answer before records are left in a spool.
/// Each message that RabbitMQ has not confirmed by then is repeated.
const LAST_ANSWERS: Duration = Duration::from_millis(250);

/// The sending side of a command. It counts each outcome in the [`Tally`].
pub trait Sender {
    fn client(&self) -> Client<'_>;

    /// As [`Client::close`]. A command can add what only it knows.
    fn close(&self, limit: Duration) -> Option<String> {
        self.client().close(limit)
    }

    /// Ends the command's transaction, if it has one. It commits within `limit` if the work `is_whole`. Gives what
    /// has become of a transaction that is not known to be committed.
    fn end_transaction(&self, _is_whole: bool, _limit: Duration) -> Option<String> {
        None
    }

    /// Lets the command look at its outcomes. It is called several times a second.
    fn poll(&self) {}
}

#[derive(clap::Args)]
pub struct Watch {
    /// Give up when records have waited this long with none acknowledged, beyond the time that a slow link needs
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = seconds)]
    pub timeout: Duration,
}

/// Reads a flag's positive number of seconds.
pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse::<f64>().ok().filter(|&seconds| seconds > 0.0);
    let seconds = seconds.ok_or("expected a number of seconds above 0, such as 30 or 0.5")?;
    Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
}

impl Watch {
    /// Runs `work`, waits for the outcome of what it sent, and closes `sender`. Succeeds only if the work ran to its
    /// end and everything was delivered or, with `--no-wait`, stored. No progress is shown over input that
    /// `is_interactive`.
    pub fn run(
        &self,
        tally: &Arc<Tally>,
        sender: &impl Sender,
        spooling: &Spooling,
        is_interactive: bool,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let signals = Signals::listen()?;
        signals.also_set(&tally.stopping)?;
        let ((report, reports), tally_of_work) = (mpsc::channel(), tally.clone());
        let work = move || report.send(work().map(|()| !tally_of_work.is_stopping()));
        thread::Builder::new().name("work".into()).spawn(work)?;

        let client = sender.client();
        let mut monitor = Monitor::new(tally, client, spooling, io::stderr().is_terminal() && !is_interactive);
        let ending = self.follow(&mut monitor, sender, &reports, &signals);
        show_progress("");
        let has_read_all = matches!(monitor.work_result, Some(Ok(true)));
        let cut_short = tally.is_stopping() && !(spooling.no_wait && has_read_all);
        tally.stop();
        let is_whole = ending == Ending::Finished && has_read_all && !cut_short && tally.is_clean();
        let uncommitted = sender.end_transaction(is_whole, self.timeout);
        let trouble = close(sender, ending);

        let mut summary = tally.summary();
        if let Some(uncommitted) = &uncommitted {
            summary += &format!("; {uncommitted}");
        }
        let spool = client.spool_status().unwrap_or_default();
        if let Some(file) = spooling.file() {
            summary += &format!(", {} left in the spool {}", counted(spool.records, "record"), file.display());
        }
        if matches!(ending, Ending::TimedOut | Ending::LoginRefused) && monitor.work_result.is_none() {
            summary += ", and any further input not read";
        }
        if spool.damage > 0 {
            summary += &format!("; {}", describe_damage(&spool));
        }
        if let Some(trouble) = trouble.filter(|_| !tally.is_clean() || spool.records > 0) {
            summary += &format!("; last cause: {trouble}");
        }
        match (monitor.signal().or(signals.take()), monitor.work_result, ending) {
            (Some(signal), ..) => Err(exit::interrupted(signal, format_args!("interrupted: {summary}"))),
            (.., Ending::TimedOut) => {
                Err(anyhow!("timed out, with nothing acknowledged for {:?}: {summary}", self.timeout))
            }
            (.., Ending::LoginRefused) => Err(anyhow!("could not log in: {summary}")),
            (_, Some(Err(error)), _) => Err(anyhow!("{error:#}\nbatchling: stopped: {summary}")),
            _ if cut_short => Err(anyhow!("stopped: {summary}")),
            _ if uncommitted.is_some() || spool.damage > 0 || tally.refused_lines() > 0 => Err(anyhow!(summary)),
            _ if tally.failed() == 0 => Ok(()),
            // The input has been durable, so running the command again would only repeat it.
            _ if spooling.no_wait => {
                say(summary);
                Ok(())
            }
            _ => Err(anyhow!(summary)),
        }
    }

    fn follow(
        &self,
        monitor: &mut Monitor<'_>,
        sender: &impl Sender,
        reports: &mpsc::Receiver<WorkResult>,
        signals: &Signals,
    ) -> Ending {
        loop {
            if monitor.wait(reports) {
                return Ending::Finished;
            } else if monitor.is_interrupted_twice(signals) {
                return Ending::GivenUp;
            }
            let trouble = monitor.update();
            if monitor.awaits_first_login() && trouble.is_some_and(|trouble| refuses_login(trouble.cause())) {
                return Ending::LoginRefused;
            } else if monitor.held_up_for(trouble) >= self.timeout {
                return Ending::TimedOut;
            } else if monitor.stalled_for() >= self.timeout / 2 {
                // Records may only be lingering. Sending them now keeps a long linger from causing the timeout.
                sender.client().flush(Duration::ZERO);
            }
            sender.poll();
            monitor.explain(trouble);
            monitor.show_progress();
        }
    }
}

/// Why the watch ended.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    /// The work is over, and each record has its outcome or need only be stored.
    Finished,
    /// A second signal has come.
    GivenUp,
    TimedOut,
    /// The very first login was refused, which is far more likely a mistake than a passing fault.
    LoginRefused,
}

/// Closes `sender`, and gives what last kept records waiting.
fn close(sender: &impl Sender, ending: Ending) -> Option<String> {
    let (client, trouble) = (sender.client(), sender.client().trouble());
    let is_working = ending == Ending::Finished && client.is_connected() && trouble.is_none();
    let limit = if is_working && client.spool_status().is_some() { LAST_ANSWERS } else { Duration::ZERO };
    // A full spool is reported in place of the broker's trouble, which is what must be mended.
    let is_full = trouble.is_some_and(|trouble| trouble.cause() == Cause::Spool(Failure::Full));
    let advice = if is_full { "; -v shows why the broker does not take them" } else { "" };
    let last = sender.close(limit).or(trouble.map(|trouble| trouble.to_string())).map(|last| last + advice);
    last.or_else(|| (ending == Ending::TimedOut).then(|| "the broker has not answered".into()))
}

fn refuses_login(cause: Cause) -> bool {
    match cause {
        Cause::Sasl(_) | Cause::Tls(_) => cause.is_refusal(),
        _ => matches!(cause, Cause::Amqp(Reason::LoginRefused | Reason::VirtualHostRefused)),
    }
}
