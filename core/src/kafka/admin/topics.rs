//! Creating, growing and deleting topics.
//!
//! A repeated request meets its own effect, such as a topic that exists already. So each chore first learns that the
//! change is still to be made. Only then can that error, after a lost reply, stand for success.

use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;

use super::call::Call;
use super::error::AdminError;
use super::exchange::Request;
use super::view::{View, check_topic_name};
use crate::kafka::topic_registry::INTERNAL_TOPICS;
use crate::kafka::wire::Decoder;
use crate::kafka::wire::admin::{Status, create_partitions, create_topics, delete_topics};
use crate::{Error, ErrorCode, Metadata};

/// The longest wait for all brokers to hear of a change that has been made.
const SPREAD_LIMIT: Duration = Duration::from_secs(5);

/// A topic to create. What is not set is left to the cluster, which needs Kafka 2.4 for the two counts.
#[derive(Clone, Debug)]
#[must_use]
pub struct NewTopic {
    name: String,
    partitions: Option<u32>,
    replicas: Option<u16>,
    settings: Vec<(String, String)>,
}

impl NewTopic {
    /// A topic of this name.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), partitions: None, replicas: None, settings: Vec::new() }
    }

    /// Sets the number of partitions.
    pub fn partitions(self, partitions: u32) -> Self {
        Self { partitions: Some(partitions), ..self }
    }

    /// Sets how many brokers hold each partition.
    pub fn replicas(self, replicas: u16) -> Self {
        Self { replicas: Some(replicas), ..self }
    }

    /// Sets one of the topic's own settings, such as `retention.ms`.
    pub fn set(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    fn request(&self, validate_only: bool) -> Result<Request, Error> {
        check_topic_name(&self.name)?;
        if self.settings.iter().any(|(name, value)| name.len().max(value.len()) > i16::MAX as usize) {
            return Err(Error::Config("a topic's setting must be at most 32,767 bytes"));
        }
        let replicas = self.replicas.map(|count| i16::try_from(count).ok().filter(|&count| count > 0));
        let request = create_topics::Request {
            name: &self.name,
            partitions: self.partitions.map(check_partitions).transpose()?,
            replicas: replicas.map(|count| count.ok_or(Error::Config("replicas must be 1 to 32,767"))).transpose()?,
            settings: &self.settings,
            validate_only,
        };
        let versions = [create_topics::V4, create_topics::V2];
        let versions = if self.has_counts() { &versions[..] } else { &versions[..1] };
        Ok(Request::new(versions, |out, _| request.write(out)).changing(!validate_only))
    }

    fn has_counts(&self) -> bool {
        self.partitions.is_some() && self.replicas.is_some()
    }
}

pub(super) async fn create(call: &mut Call, topic: &NewTopic) -> Result<(), AdminError> {
    let (name, trial) = (&*topic.name, topic.request(true)?);
    loop {
        let status = match ask_controller(call, name, &trial, create_topics::read).await {
            Err(error) if error == AdminError::UNSUPPORTED && !topic.has_counts() => {
                Err(Error::Config("a broker before Kafka 2.4 needs both the partitions and the replicas"))?
            }
            status => status?,
        };
        // With ZooKeeper, a deleted topic keeps its name for a while after it has left the metadata.
        let may_be_leaving =
            status.code == ErrorCode::TOPIC_ALREADY_EXISTS && View::of(call, &[name]).await?.lacks(name);
        if !may_be_leaving || call.pause().await.is_err() {
            break check(name, &status)?;
        }
    }
    let status = ask_controller(call, name, &topic.request(false)?, create_topics::read).await?;
    if call.is_in_doubt && status.code == ErrorCode::TOPIC_ALREADY_EXISTS {
        let (partitions, replicas) = counts_once(call, name, 1).await?;
        if topic.partitions.is_some_and(|it| it != partitions) || topic.replicas.is_some_and(|it| it != replicas) {
            // Someone else has made it.
            call.is_in_doubt = false;
            return check(name, &status);
        }
    } else {
        check(name, &status)?;
    }
    spread(call, name, |view| is_led(view, name, 1)).await;
    Ok(())
}

pub(super) async fn grow(call: &mut Call, name: &str, total: u32) -> Result<(), AdminError> {
    check_is_users(name)?;
    let count = check_partitions(total)?;
    for validate_only in [true, false] {
        let request =
            Request::new(&[create_partitions::API], |out, _| create_partitions::write(out, name, count, validate_only));
        let status = ask_controller(call, name, &request.changing(!validate_only), create_partitions::read).await?;
        let may_be_own = call.is_in_doubt && status.code == ErrorCode::INVALID_PARTITIONS;
        if !may_be_own || counts_once(call, name, total).await?.0 != total {
            check(name, &status)?;
        }
    }
    spread(call, name, |view| is_led(view, name, total)).await;
    Ok(())
}

pub(super) async fn delete(call: &mut Call, name: &str) -> Result<(), AdminError> {
    check_is_users(name)?;
    let uuid = View::of(call, &[name]).await?.topic(name)?.uuid;
    let by_id = match uuid {
        Some(uuid) => {
            let request = Request::new(&[delete_topics::BY_ID], |out, _| delete_topics::write_by_id(out, uuid));
            ask_controller(call, name, &request.changing(true), delete_topics::read).await
        }
        None => Err(AdminError::UNSUPPORTED),
    };
    match by_id {
        Err(error) if error == AdminError::UNSUPPORTED => delete_by_name(call, name).await?,
        Ok(Status { code: ErrorCode::UNKNOWN_TOPIC_ID | ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, .. })
            if call.is_in_doubt => {}
        status => check(name, &status?)?,
    }
    spread(call, name, |view| view.topic(name).ok().is_none_or(|topic| topic.uuid != uuid)).await;
    Ok(())
}

/// A second request could delete a new topic of the same name. So after one in doubt, this only watches.
async fn delete_by_name(call: &mut Call, name: &str) -> Result<(), AdminError> {
    let request = Request::new(&[delete_topics::BY_NAME], |out, _| delete_topics::write_by_name(out, name));
    let request = request.changing(true);
    loop {
        if call.is_in_doubt {
            if View::of(call, &[name]).await?.lacks(name) {
                return Ok(());
            }
        } else if let Some(status) = try_controller(call, name, &request, delete_topics::read).await? {
            return check(name, &status);
        }
        call.pause().await?;
    }
}

type Read = fn(&mut Decoder<'_>) -> Option<Status>;

async fn ask_controller(call: &mut Call, topic: &str, request: &Request, read: Read) -> Result<Status, AdminError> {
    loop {
        if let Some(status) = try_controller(call, topic, request, read).await? {
            return Ok(status);
        }
        call.pause().await?;
    }
}

/// Makes one attempt, and gives `None` if another is needed.
async fn try_controller(
    call: &mut Call,
    topic: &str,
    request: &Request,
    read: Read,
) -> Result<Option<Status>, AdminError> {
    let Metadata { brokers, controller, .. } = metadata(call, topic).await?;
    let Some(controller) = brokers.iter().find(|broker| Some(broker.id) == controller) else {
        call.retries_after(ErrorCode::NOT_CONTROLLER);
        return Ok(None);
    };
    let Some(status) = call.ask(Some(controller), request, read).await? else { return Ok(None) };
    let may_go_on = matches!(status.code, ErrorCode::REQUEST_TIMED_OUT | ErrorCode::UNKNOWN_SERVER_ERROR);
    call.is_in_doubt |= request.is_change && may_go_on;
    let is_unknown = matches!(status.code, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION | ErrorCode::UNKNOWN_TOPIC_ID);
    Ok((is_unknown || !call.retries_after(status.code)).then_some(status))
}

async fn metadata(call: &Call, topic: &str) -> Result<Metadata, Error> {
    call.producer.metadata(Some(topic), call.time_left()).await.map_err(|error| call.explain(error))
}

/// Gives a topic's partitions and replicas, once a broker lists `at_least` partitions.
async fn counts_once(call: &mut Call, name: &str, at_least: u32) -> Result<(u32, u16), AdminError> {
    loop {
        if let Some(topic) = metadata(call, name).await?.topics.first() {
            if let Some(code) = topic.error.filter(|&code| !call.retries_after(code)) {
                return Err(AdminError::of_topic(name, code, ""));
            } else if let Some(replicas) = topic.replicas.first().filter(|_| topic.leaders.len() >= at_least as usize) {
                return Ok((topic.leaders.len() as u32, replicas.len() as u16));
            }
        }
        call.pause().await?;
    }
}

/// Waits a little for each broker to show a change, so that the caller's next request does not find the old state.
async fn spread(call: &Call, topic: &str, shows_change: impl Fn(&View) -> bool) {
    let call = &mut Call::new(&call.producer, call.time_left().min(SPREAD_LIMIT));
    for broker in View::of(call, &[]).await.unwrap_or_default().brokers {
        while let Ok(Some(view)) = View::ask(call, Some(&broker), &[topic]).await
            && !shows_change(&view)
            && call.pause().await.is_ok()
        {}
    }
}

/// Whether the topic has `at_least` partitions, all with leaders. A user who may not look cannot wait for that.
fn is_led(view: &View, name: &str, at_least: u32) -> bool {
    match view.topic(name) {
        Ok(topic) => topic.leaders.len() >= at_least as usize && topic.leaders.iter().all(|&leader| leader >= 0),
        Err(error) => matches!(error, AdminError::Refused { code: ErrorCode::TOPIC_AUTHORIZATION_FAILED, .. }),
    }
}

fn check(topic: &str, Status { code, message }: &Status) -> Result<(), AdminError> {
    if *code == ErrorCode::NONE { Ok(()) } else { Err(AdminError::of_topic(topic, *code, message)) }
}

fn check_is_users(topic: &str) -> Result<(), Error> {
    // Brokers would delete or grow these on request, and lose their groups or transactions by it.
    if INTERNAL_TOPICS.contains(&topic) {
        return Err(Error::Config("that topic is Kafka's own, and must be neither deleted nor grown"));
    }
    check_topic_name(topic)
}

/// No client of this library could use a topic with more.
fn check_partitions(count: u32) -> Result<i32, Error> {
    let count = u16::try_from(count).ok().filter(|&count| count > 0);
    count.map(i32::from).ok_or(Error::Config("partitions must be 1 to 65,535"))
}
