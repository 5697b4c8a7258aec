//! An HTTP gateway to Kafka. It stores each record in a spool before it answers, so it works through an outage.
//!
//! ```sh
//! KAFKA_BOOTSTRAP_SERVERS=localhost:9092 cargo run
//! curl -d 21.5 -H 'key: sensor-7' http://127.0.0.1:8080/topics/readings
//! ```
//!
//! `GATEWAY_LISTEN` and `GATEWAY_SPOOL` set the address and the spool's file. It has no logins, so it listens on loopback.

mod prometheus;

use std::collections::HashSet;
use std::env;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use batchling_std::{Error, ErrorCode, Header, Producer, Properties, Record};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

/// W3C Trace Context and Baggage. A consumer continues the sender's trace from these.
const TRACE_HEADERS: [&str; 3] = ["traceparent", "tracestate", "baggage"];

/// How long a request waits to learn whether a new topic exists.
const LOOKUP_LIMIT: Duration = Duration::from_millis(500);
/// How long it waits for room, and then for the disk.
const STORE_LIMIT: Duration = Duration::from_secs(2);
const HEALTH_LIMIT: Duration = Duration::from_secs(3);
/// How long a stop waits for requests, and then for the brokers.
const STOP_LIMIT: Duration = Duration::from_secs(5);

type Failure = (StatusCode, String);

#[derive(Clone)]
struct Gateway {
    producer: Producer,
    /// The topics that the cluster has been seen to have.
    known: Arc<Mutex<HashSet<String>>>,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    env_logger::init_from_env(env_logger::Env::default().default_filter_or("info"));
    let listener = TcpListener::bind(env::var("GATEWAY_LISTEN").as_deref().unwrap_or("127.0.0.1:8080")).await?;
    let builder = Properties::new().set("allow.auto.create.topics", "false")?.load_env("KAFKA_")?.builder()?;
    let producer = builder.spool(env::var_os("GATEWAY_SPOOL").unwrap_or("gateway.spool".into())).connect()?;
    let routes = Router::new()
        .route("/topics/{topic}", post(send))
        .route("/health", get(health))
        .route("/metrics", get(async |State(gateway): State<Gateway>| prometheus::render(&gateway.producer)))
        .with_state(Gateway { producer: producer.clone(), known: Arc::default() });

    let (stop, late_stop) = (stop_signal()?, stop_signal()?);
    println!("listening on {}", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, routes).with_graceful_shutdown(stop) => served?,
        // A client that never finishes its request must not hold up the stop.
        () = async { late_stop.await; tokio::time::sleep(STOP_LIMIT).await } => {}
    }
    producer.close_async(STOP_LIMIT).await?;
    println!("stopped with {} records in the spool", producer.metrics().pending());
    Ok(())
}

/// Answers 202 once the record is on the disk or in Kafka.
async fn send(
    State(gateway): State<Gateway>,
    Path(topic): Path<String>,
    request: HeaderMap,
    body: Bytes,
) -> Result<StatusCode, Failure> {
    // A missing topic's records would wait in the spool for ever, and keep it from reusing its room.
    if gateway.is_missing(&topic).await {
        return Err((StatusCode::NOT_FOUND, format!("the cluster has no topic {topic}\n")));
    }
    let values = |name| request.get_all(name).iter().map(move |value| Header::new(name, value.as_bytes()));
    let headers = Vec::from_iter(TRACE_HEADERS.into_iter().flat_map(values));
    let mut record = Record::new(&body).headers(&headers);
    if let Some(key) = request.get("key") {
        record = record.key(key.as_bytes());
    }
    gateway.producer.topic(&topic).map_err(failure)?.within(STORE_LIMIT).send_async(record).await.map_err(failure)?;
    gateway.producer.sync_async(STORE_LIMIT).await.map_err(failure)?;
    Ok(StatusCode::ACCEPTED)
}

async fn health(State(gateway): State<Gateway>) -> Result<&'static str, Failure> {
    gateway.producer.health_async(HEALTH_LIMIT).await.map(|()| "ok\n").map_err(failure)
}

impl Gateway {
    /// Whether the cluster says that it lacks `topic`. A cluster that cannot be reached says nothing.
    async fn is_missing(&self, topic: &str) -> bool {
        if self.known.lock().unwrap().contains(topic) {
            return false;
        }
        let Ok(metadata) = self.producer.metadata_async(Some(topic), LOOKUP_LIMIT).await else { return false };
        let error = metadata.topics.first().map(|topic| topic.error);
        if error == Some(None) {
            self.known.lock().unwrap().insert(topic.into());
        }
        error == Some(Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
    }
}

fn failure(error: Error) -> Failure {
    let status = match error {
        Error::InvalidTopicName => StatusCode::BAD_REQUEST,
        Error::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
        _ => StatusCode::SERVICE_UNAVAILABLE,
    };
    (status, format!("{error}\n"))
}

/// Finishes at the next SIGTERM or Ctrl-C.
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
