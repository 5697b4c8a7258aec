//! One channel: declarations, publishes, confirms and transactions.

use std::collections::BTreeSet;
use std::time::SystemTime;

use super::frames::{Checked, Fields, Out, object, short, violation};
use super::state::{DELAYED, Queue, State};
use super::{Confirms, StoredMessage};

/// What a frame is handled with.
pub(super) struct Scene<'a> {
    pub state: &'a mut State,
    pub out: Out<'a>,
    pub user: &'a str,
    pub now: SystemTime,
}

#[derive(Default)]
struct Publish {
    message: StoredMessage,
    mandatory: bool,
    /// Its content header, and the size of the body.
    header: Option<(Vec<u8>, usize)>,
    queues: BTreeSet<String>,
}

#[derive(Default)]
enum Mode {
    #[default]
    Plain,
    Confirming {
        last_tag: u64,
    },
    Transacting(Vec<Publish>),
}

#[derive(Default)]
pub(super) struct Channel {
    mode: Mode,
    arriving: Option<Publish>,
    /// Tags, and whether they were accepted.
    unconfirmed: Vec<(u64, bool)>,
    committing: bool,
    /// When the confirms, or the answer to the commit, are due.
    pub due: Option<SystemTime>,
    /// It awaits a close-ok, and ignores all else.
    pub closing: bool,
}

impl Channel {
    pub fn method(&mut self, id: [u16; 2], mut fields: Fields<'_>, scene: &mut Scene<'_>) -> Checked<()> {
        if self.arriving.is_some() || self.committing {
            return violation("a method in the middle of a message or a commit");
        }
        match (id, &mut self.mode) {
            ([60, 40], _) => {
                let (_, exchange, routing_key, bits) = (fields.u16()?, fields.text()?, fields.text()?, fields.u8()?);
                let message = StoredMessage { exchange, routing_key, ..StoredMessage::default() };
                self.arriving = Some(Publish { message, mandatory: bits == 1, ..Publish::default() });
            }
            ([85, 10], Mode::Plain) if fields.u8()? == 0 => {
                self.mode = Mode::Confirming { last_tag: 0 };
                scene.out.method(85, 11, &[]);
            }
            ([90, 10], Mode::Plain) => {
                self.mode = Mode::Transacting(Vec::new());
                scene.out.method(90, 11, &[]);
            }
            ([90, 20], Mode::Transacting(held)) => {
                if held.drain(..).filter(|publish| !deliver(publish, scene)).count() > 0 {
                    return object(406, "PRECONDITION_FAILED - partial tx completion");
                }
                (self.committing, self.due) = (true, Some(scene.now + scene.state.delay));
            }
            ([90, 30], Mode::Transacting(held)) => {
                held.clear();
                scene.state.seen.rollbacks += 1;
                scene.out.method(90, 31, &[]);
            }
            ([40 | 50, _], _) => declare(id, &mut fields, scene)?,
            _ => return violation(&format!("method {id:?} is unknown, or wrong for the channel's mode")),
        }
        fields.end()
    }

    pub fn content(&mut self, kind: u8, payload: &[u8], scene: &mut Scene<'_>) -> Checked<()> {
        let Some(publish) = &mut self.arriving else { return violation("content without a publish") };
        match (kind, &publish.header) {
            (2, None) => publish.header = Some((payload.into(), Fields(payload).content_header(&mut publish.message)?)),
            (3, Some((_, size))) if publish.message.body.len() + payload.len() <= *size => {
                publish.message.body.extend(payload);
            }
            _ => return violation("content out of turn"),
        }
        let is_whole = |it: &mut Publish| it.header.as_ref().is_some_and(|(_, size)| *size == it.message.body.len());
        let Some(mut publish) = self.arriving.take_if(is_whole) else { return Ok(()) };
        scene.state.seen.publishes += 1;
        publish.queues = scene.state.route(&publish.message, scene.user)?;
        match &mut self.mode {
            Mode::Plain => _ = deliver(&publish, scene),
            Mode::Transacting(held) => held.push(publish),
            Mode::Confirming { last_tag } => {
                *last_tag += 1;
                self.unconfirmed.push((*last_tag, deliver(&publish, scene)));
                self.due.get_or_insert(scene.now + scene.state.delay);
            }
        }
        Ok(())
    }

    pub fn answer_what_is_due(&mut self, scene: &mut Scene<'_>) {
        if self.due.take_if(|due| *due <= scene.now).is_none() {
            return;
        }
        if std::mem::take(&mut self.committing) {
            scene.out.method(90, 21, &[]);
        }
        let manner = scene.state.confirms;
        if manner == Confirms::Reversed {
            self.unconfirmed.reverse();
        }
        for run in self.unconfirmed.chunk_by(|one, next| manner == Confirms::Together && one.1 == next.1) {
            let ((tag, accepted), multiple) = (run[run.len() - 1], u8::from(run.len() > 1));
            let (number, bits) = if accepted { (80, multiple) } else { (120, multiple | 2) };
            scene.out.method(60, number, &[&tag.to_be_bytes(), &[bits]]);
        }
        self.unconfirmed.clear();
    }
}

/// Gives whether no queue rejected the message. An unroutable one counts as accepted.
fn deliver(Publish { message, mandatory, header, queues }: &Publish, Scene { state, out, .. }: &mut Scene<'_>) -> bool {
    if let Some((header, _)) =
        header.as_ref().filter(|_| *mandatory && (queues.is_empty() || state.always_returns(message)))
    {
        let (exchange, routing_key) = (short(&message.exchange), short(&message.routing_key));
        out.method(60, 50, &[&312u16.to_be_bytes(), &short("NO_ROUTE"), &exchange, &routing_key]);
        out.frame(2, header);
        message.body.chunks(out.frame_max - 8).for_each(|chunk| out.frame(3, chunk));
    }
    state.enqueue(message, queues)
}

fn declare(id: [u16; 2], fields: &mut Fields<'_>, Scene { state, out, .. }: &mut Scene<'_>) -> Checked<()> {
    const DURABLE: u8 = 2;
    let (_, name) = (fields.u16()?, fields.text()?);
    let inequivalent = || object(406, format!("PRECONDITION_FAILED - inequivalent arg for '{name}' in vhost '/'"));
    match id {
        [40, 10] => {
            let (kind, DURABLE, _) = (fields.text()?, fields.u8()?, fields.table()?) else { return inequivalent() };
            if !["direct", "fanout", "topic", DELAYED].contains(&&*kind) {
                return object(503, format!("COMMAND_INVALID - the test kit has no exchange type '{kind}'"));
            } else if *state.exchanges.entry(name.clone()).or_insert(kind.clone()) != kind {
                return inequivalent();
            }
            out.method(40, 11, &[]);
        }
        [50, 10] => {
            let (DURABLE, arguments) = (fields.u8()?, fields.table()?) else { return inequivalent() };
            let new = Queue { arguments: arguments.clone(), ..Queue::default() };
            if state.queues.entry(name.clone()).or_insert(new).arguments != arguments {
                return inequivalent();
            }
            out.method(50, 11, &[&short(&name), &[0; 8]]);
        }
        [50, 20] => {
            let (exchange, key, _, _) = (fields.text()?, fields.text()?, fields.u8()?, fields.table()?);
            state.exchange(&exchange)?;
            if !state.queues.contains_key(&name) {
                return object(404, format!("NOT_FOUND - no queue '{name}' in vhost '/'"));
            }
            state.bindings.insert([name, exchange, key]);
            out.method(50, 21, &[]);
        }
        _ => return violation("an unknown declaration"),
    }
    Ok(())
}
