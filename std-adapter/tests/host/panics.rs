//! A panic in code that the runner calls neither ends the process nor leaves a caller waiting.

use std::panic::resume_unwind;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Wake, Waker};

use batchling_std::{Cause, Error, LinkState, Record, Sasl};
use batchling_testkit::Fault;

use crate::support::{self, PATIENCE, wait_until};
use crate::{BRIEF, Broker, numbers, topic};

/// Runs `test` in a process of its own, which it may abort.
fn alone(test: fn()) {
    match support::argument() {
        Some(_) => test(),
        None => _ = support::run_alone(""),
    }
}

#[test]
fn a_logger_that_always_panics_costs_no_record() {
    struct Broken(AtomicUsize);

    impl log::Log for Broken {
        fn enabled(&self, _: &log::Metadata<'_>) -> bool {
            true
        }

        fn log(&self, record: &log::Record<'_>) {
            if record.target() == "batchling" {
                self.0.fetch_add(1, Relaxed);
                resume_unwind(Box::new(()));
            }
        }

        fn flush(&self) {}
    }

    static LOGGER: Broken = Broken(AtomicUsize::new(0));
    alone(|| {
        log::set_logger(&LOGGER).unwrap();
        log::set_max_level(log::LevelFilter::Trace);
        let broker = Broker::start();
        broker.cluster.inject(Fault::disconnect());
        let builder = broker.builder().flush_on_drop(BRIEF);
        let topic = topic(builder.configure(|config| config.on_outcome(|_| resume_unwind(Box::new(())))));
        topic.send_tracked(Record::new("0")).unwrap().wait_within(PATIENCE).unwrap();
        assert_eq!(broker.values(), numbers(1));

        broker.cluster.stop_broker(1);
        let receipt = topic.send_tracked(Record::new("1")).unwrap();
        drop(topic);
        assert!(matches!(receipt.wait(), Err(Error::NotWritten(Cause::Closed) | Error::Unknown(Cause::Closed))));
        assert!(LOGGER.0.load(Relaxed) > 0);
    });
}

#[test]
fn a_token_callback_that_panics_is_asked_again() {
    alone(|| {
        let (broker, calls) = (Broker::start(), AtomicUsize::new(0));
        broker.cluster.require_sasl(&["OAUTHBEARER"]);
        broker.cluster.set_tokens(&["token"]);
        let sasl = Sasl::oauth_bearer(move |request| match calls.fetch_add(1, Relaxed) {
            0..3 => resume_unwind(Box::new(())),
            _ => request.give("token"),
        });
        let topic = topic(broker.builder().configure(|config| config.sasl(sasl)));
        topic.send_tracked(Record::new("0")).unwrap().wait_within(PATIENCE).unwrap();
        assert_eq!(broker.values(), numbers(1));
    });
}

#[cfg(feature = "compression")]
#[test]
fn a_codec_that_panics_leaves_its_batch_uncompressed() {
    use batchling_testkit::{Cluster, Simulation};

    struct Broken;

    impl batchling::Codec for Broken {
        fn id(&self) -> u8 {
            1
        }

        fn compress(&mut self, _: batchling::Bytes<'_>, _: &mut [u8]) -> Option<usize> {
            resume_unwind(Box::new(()))
        }
    }

    alone(|| {
        let cluster = Cluster::new(1).with_topic(crate::TOPIC, 1);
        let simulation = Simulation::new(&cluster);
        let config = batchling::Config::new(Cluster::BOOTSTRAP);
        let (producer, mut runner) = simulation.producer_and_runner(config, batchling::Capacity::host(64 << 10));
        runner.compress_with(Box::new(Broken));
        let transport = simulation.transport();
        simulation.spawn(async move { runner.run(transport).await });
        producer.topic(crate::TOPIC).unwrap().try_send(Record::new("0")).unwrap();
        simulation.block_on(producer.flush(PATIENCE)).unwrap();
        assert_eq!(cluster.values(crate::TOPIC), numbers(1));
    });
}

#[test]
fn any_other_panic_on_the_producers_thread_closes_it() {
    struct Broken;

    impl Wake for Broken {
        fn wake(self: Arc<Self>) {
            resume_unwind(Box::new(()));
        }
    }

    alone(|| {
        let broker = Broker::stopped();
        let topic = topic(broker.builder());
        let mut first = topic.send_tracked(Record::new("0")).unwrap();
        let waker = Waker::from(Arc::new(Broken));
        assert!(Pin::new(&mut first).poll(&mut Context::from_waker(&waker)).is_pending());
        let other = topic.producer().topic("missing").unwrap().send_tracked(Record::new("1")).unwrap();
        broker.cluster.start_broker(1);
        wait_until("it has closed", || topic.producer().link_state() == LinkState::Closed);
        assert_eq!(other.wait(), Err(Error::NotWritten(Cause::Closed)));
        assert_eq!(topic.send(Record::new("2")), Err(Error::Closed));
    });
}
