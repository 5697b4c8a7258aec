//! `batchling publish`: one RabbitMQ message for each line.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, bail};
use batchling_std::amqp::{Builder, Header, Message, Outcome, Publisher, Reason, Settled};
use batchling_std::{Cause, Error};

use crate::client::Client;
use crate::console::say;
use crate::exit::misuse;
use crate::input::{Input, LinePosition};
use crate::lock::lock;
use crate::spooling::Spooling;
use crate::tally::Tally;
use crate::watch::{Sender, Watch, seconds};

/// RabbitMQ's default `max_message_size`.
const MAX_LINE: usize = 16 << 20;

/// From this size on, a line's position is kept, so that the line can be named if the broker finds it too large.
const LARGE_LINE: usize = 512;

const EXAMPLES: &str = r"LF and CRLF end a line, blank lines are skipped, and a BOM is not data.
Messages are persistent, and one that is unroutable is a failure.
Those that an exchange or a queue refuses are tried again until --timeout.

Examples:
  echo hello | batchling publish --url amqp://localhost -r greetings
  batchling publish --url amqps://me:secret@rabbit.example/shop -e orders -r new --tx orders.jsonl";

/// Publish one RabbitMQ message for each line of the files, or of standard input
#[derive(clap::Args)]
#[command(after_help = format!("{EXAMPLES}\n\n{}", crate::exit::HELP))]
pub struct Publish {
    #[arg(long, env = "BATCHLING_AMQP_URL", hide_env_values = true)]
    #[arg(help = "The broker: amqp://USER:PASSWORD@HOST:PORT/VHOST, or amqps:// for TLS")]
    url: String,

    /// The exchange; without one, the routing key names a queue
    #[arg(short, long, value_parser = short_text)]
    exchange: Option<String>,

    /// The routing key
    #[arg(short, long, value_name = "KEY", value_parser = short_text)]
    routing_key: String,

    /// Publish the whole input as one transaction, or nothing if any line fails
    #[arg(long, conflicts_with = "spool")]
    tx: bool,

    /// Add a header to every message
    #[arg(short = 'H', long = "header", value_name = "NAME=VALUE", value_parser = header)]
    headers: Vec<(String, String)>,

    /// The content type [default: text/plain, or application/octet-stream for a line that is not UTF-8]
    #[arg(long, value_name = "TYPE", value_parser = short_text)]
    content_type: Option<String>,

    /// Have queues drop a message that has waited this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    expiration: Option<Duration>,

    /// Let the broker drop a message that it cannot route; a delayed-message exchange needs this
    #[arg(long)]
    no_mandatory: bool,

    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    watch: Watch,

    #[command(flatten)]
    spooling: Spooling,
}

fn short_text(text: &str) -> Result<String, &'static str> {
    if text.len() <= 255 { Ok(text.into()) } else { Err("AMQP allows at most 255 bytes") }
}

fn header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((short_text(name)?, value.into()))
}

impl Publish {
    pub fn run(self) -> Result<()> {
        let builder = Builder::from_url(&self.url).map_err(misuse)?;
        self.input.check()?;
        self.spooling.check(&self.input)?;
        let builder = self.spooling.configure(builder, Builder::spool, Builder::spool_size);
        let lines = Arc::new(PublishedLines { run: fastrand::u64(1..1 << 63), ..PublishedLines::default() });
        let counted_lines = lines.clone();
        let builder = builder.configure(|config| config.on_outcome(move |message| counted_lines.count(message)));
        let publisher = builder.connect().map_err(|error| self.spooling.explain(error))?;
        let sender = Arc::new(MessageSender { publisher, lines });
        let (watch, spooling) = (Watch { timeout: self.watch.timeout }, self.spooling.clone());
        watch.run(&sender.lines.tally.clone(), &*sender.clone(), &spooling, self.input.is_interactive(), move || {
            match self.tx {
                true => self.publish_in_transaction(&sender),
                false => self.publish_each(&sender),
            }
        })
    }

    fn publish_each(&self, MessageSender { publisher, lines }: &MessageSender) -> Result<()> {
        self.read(&lines.tally, |exchange, message, len, position| {
            let is_large = len >= LARGE_LINE;
            if is_large {
                lock(&lines.large).push_back(position.clone());
            }
            lines.tally.accept(1);
            let message = message.tag(lines.run << 1 | u64::from(is_large));
            let Err(error) = publisher.publish(exchange, &self.routing_key, message) else { return Ok(()) };
            lines.tally.withdraw(1);
            if is_large {
                lock(&lines.large).pop_back();
            }
            match error {
                Error::TooLarge { .. } => lines.tally.refuse_line(position, format_args!("too large: {error}")),
                _ => return Err(error),
            }
            Ok(())
        })
    }

    /// The tally counts the messages only after the commit. Otherwise slow input would look like a slow broker.
    fn publish_in_transaction(&self, MessageSender { publisher, lines }: &MessageSender) -> Result<()> {
        let transaction = publisher.within(self.watch.timeout).begin()?;
        self.read(&lines.tally, |exchange, message, _, _| {
            *lock(&lines.uncommitted) += 1;
            transaction.publish(exchange, &self.routing_key, message)
        })?;
        if lines.tally.is_stopping() || !lines.tally.is_clean() {
            bail!("the transaction is rolled back");
        }
        // The lock is held during the commit. A close that ends the commit would otherwise count its messages too.
        let mut uncommitted = lock(&lines.uncommitted);
        let (result, count) = (transaction.commit(), std::mem::take(&mut *uncommitted));
        lines.tally.accept(count);
        let failed = match result {
            Ok(()) => 0,
            Err(Error::Undelivered(failures)) => failures.not_written.min(count),
            Err(_) => count,
        };
        lines.tally.deliver(count - failed);
        let Err(error) = result else { return Ok(()) };
        let message = match error {
            Error::Undelivered(failures) => explain(failures.cause),
            Error::Unknown(cause) => format!("the transaction may or may not be committed: {cause}"),
            Error::NotWritten(cause) => format!("the transaction is rolled back: {cause}"),
            error => format!("the transaction is rolled back: {error}"),
        };
        lines.tally.fail(failed, matches!(error, Error::Unknown(_)), Some(message));
        Ok(())
    }

    /// Gives `each` the exchange, and every line's message, length and position.
    fn read(
        &self,
        tally: &Tally,
        mut each: impl FnMut(&str, Message<'_>, usize, &LinePosition) -> Result<(), Error>,
    ) -> Result<()> {
        let headers = Vec::from_iter(self.headers.iter().map(|(name, value)| Header::new(name, value)));
        self.input.read(MAX_LINE, tally, |line, position| {
            let mut message = str::from_utf8(line).map_or_else(|_| Message::new(line), Message::new).headers(&headers);
            message = message.mandatory(!self.no_mandatory);
            message = self.content_type.as_ref().map_or(message, |kind| message.content_type(kind));
            message = self.expiration.map_or(message, |age| message.expiration(age));
            let published = each(self.exchange.as_deref().unwrap_or_default(), message, line.len(), position);
            published.or_else(|error| bail!("{position}: {error}"))
        })
    }
}

/// What is known of the lines that have been published.
#[derive(Default)]
struct PublishedLines {
    tally: Arc<Tally>,
    /// Tells this run's messages from those that earlier runs have left in a spool. It is their tags' upper 63 bits.
    run: u64,
    /// The large lines that have no outcome yet. Their messages' tags are odd.
    /// All lines have one destination, so their outcomes come in order.
    large: Mutex<VecDeque<LinePosition>>,
    /// The messages of the transaction, which the tally has not counted yet.
    uncommitted: Mutex<u64>,
}

impl PublishedLines {
    fn count(&self, message: &Settled<'_>) {
        let is_of_this_run = message.tag() >> 1 == self.run;
        let position = (is_of_this_run && message.tag() & 1 == 1).then(|| lock(&self.large).pop_front()).flatten();
        let (cause, may_be_written) = match message.outcome() {
            Outcome::Confirmed { .. } => return self.tally.deliver(1),
            Outcome::Returned(reason) => (reason.into(), false),
            Outcome::Refused(cause) => (cause, false),
            Outcome::Unknown(cause) => (cause, true),
        };
        match (cause, position) {
            (Cause::Amqp(Reason::TooLarge), Some(position)) => {
                say(format_args!("{position}: too large for the broker"))
            }
            (Cause::Amqp(Reason::TooLarge), None) => {}
            _ if !is_of_this_run => {}
            // After any other failure, reading on would only throw the input away.
            _ => self.tally.stop(),
        }
        self.tally.fail(1, may_be_written, (cause != Cause::Closed).then(|| explain(cause)));
    }
}

/// The cause as text. The text for an unroutable message ends in advice, to which this adds the command's flag.
fn explain(cause: Cause) -> String {
    format!("{cause}{}", if cause == Reason::NoRoute.into() { " with --no-mandatory" } else { "" })
}

struct MessageSender {
    publisher: Publisher,
    lines: Arc<PublishedLines>,
}

impl Sender for MessageSender {
    fn client(&self) -> Client<'_> {
        Client::RabbitMq(&self.publisher)
    }

    fn close(&self, limit: Duration) -> Option<String> {
        let trouble = self.client().close(limit);
        let (tally, rolled_back) = (&self.lines.tally, std::mem::take(&mut *lock(&self.lines.uncommitted)));
        tally.accept(rolled_back);
        tally.fail(rolled_back, false, None::<Cause>);
        let is_unfinished = !tally.is_clean() || self.publisher.spool_status().is_some_and(|spool| spool.records > 0);
        if let Some(reply) = self.publisher.last_reply().filter(|_| is_unfinished) {
            say(format_args!("the broker said: {reply}"));
        }
        trouble
    }
}
