//! A refused login, topic or quota ends waits, and keeps the records.

use crate::rig::*;
use batchling::{Cause, Config, Error, ErrorCode, Outcome, Record, Sasl, SaslFailure, Trouble};
use batchling_testkit::{ApiKey, Cluster, Fault, ResponseError};
use std::time::Duration;

const FORBIDDEN: Cause = Cause::Broker(ErrorCode::TOPIC_AUTHORIZATION_FAILED);

/// One way for a cluster to refuse a producer.
struct Refusal {
    begin: fn(&Cluster),
    end: fn(&Cluster),
    cause: Cause,
    topic: Option<&'static str>,
    /// How soon a wait must end.
    within: Duration,
}

const WRITES: Refusal = Refusal {
    begin: |cluster| cluster.deny_writes(TOPIC),
    end: |cluster| cluster.allow(TOPIC),
    cause: FORBIDDEN,
    topic: Some(TOPIC),
    within: Duration::from_secs(1),
};
const DESCRIBES: Refusal = Refusal { begin: |cluster| cluster.deny_describes(TOPIC), ..WRITES };
const LOGIN: Refusal = Refusal {
    begin: |cluster| cluster.set_password("gateway", "another"),
    end: |cluster| cluster.set_password("gateway", "secret"),
    cause: Cause::Sasl(SaslFailure::WrongCredentials),
    topic: None,
    ..WRITES
};
const MISSING: Refusal = Refusal {
    begin: |cluster| cluster.delete_topic(TOPIC),
    end: |cluster| cluster.create_topic(TOPIC, 1),
    cause: UNKNOWN_TOPIC,
    within: Duration::from_secs(12),
    ..WRITES
};
const POLICY: Refusal = Refusal {
    begin: |cluster| cluster.inject(Fault::error(ResponseError::PolicyViolation).always()),
    end: Cluster::clear_faults,
    cause: Cause::Broker(ErrorCode::POLICY_VIOLATION),
    ..WRITES
};
const PRODUCER_ID: Refusal = Refusal {
    begin: |cluster| {
        cluster.inject(Fault::error(ResponseError::ClusterAuthorizationFailed).on(ApiKey::InitProducerId).always());
    },
    cause: Cause::Broker(ErrorCode::CLUSTER_AUTHORIZATION_FAILED),
    topic: None,
    ..POLICY
};
const ALL: [Refusal; 6] = [WRITES, DESCRIBES, LOGIN, MISSING, POLICY, PRODUCER_ID];

impl Refusal {
    fn rig(&self, config: Config) -> Rig {
        let rig = with_login(config);
        (self.begin)(&rig.cluster);
        rig
    }

    #[track_caller]
    fn assert_named(&self, trouble: Trouble) {
        assert_eq!(trouble.cause(), self.cause);
        if let Some(topic) = self.topic {
            assert!(trouble.topic() == Some(topic) && trouble.to_string().contains(topic), "{trouble}");
        }
    }

    #[track_caller]
    fn assert_ends<T: std::fmt::Debug>(&self, rig: &Rig, wait: impl Future<Output = Result<T, Error>>) {
        match rig.simulation.run_for(self.within, wait) {
            Some(Err(Error::Kept(trouble))) => self.assert_named(trouble),
            other => panic!("{:?} gave {other:?}", self.cause),
        }
    }

    fn assert_keeps_the_backlog(&self, length: Duration) {
        let (rig, values) = (self.rig(defaults()), numbered(200, 100));
        rig.send_all(&values);
        rig.pass(length);
        assert_eq!(rig.outcomes().len(), 0, "{:?}", self.cause);
        (self.end)(&rig.cluster);
        rig.pass(secs(15));
        assert_eq!((rig.flush(), rig.producer.trouble()), (Ok(()), None));
        assert_eq!(rig.values(), values);
    }
}

fn with_login(config: Config) -> Rig {
    let cluster = cluster(1, 1);
    cluster.require_sasl(&["PLAIN"]);
    cluster.set_password("gateway", "secret");
    Rig::new(cluster, config.sasl(Sasl::plain("gateway", "secret")))
}

#[test]
fn a_password_that_is_wrong_for_a_second_loses_nothing() {
    LOGIN.assert_keeps_the_backlog(secs(1));
}

#[test]
fn a_topic_that_is_denied_for_a_while_loses_nothing() {
    [WRITES, DESCRIBES, PRODUCER_ID].iter().for_each(|refusal| refusal.assert_keeps_the_backlog(secs(15)));
}

#[test]
fn a_topic_that_appears_late_loses_nothing() {
    MISSING.assert_keeps_the_backlog(secs(15));
}

#[test]
fn a_policy_violation_is_named_and_its_records_wait() {
    POLICY.assert_keeps_the_backlog(secs(15));
    assert!(ErrorCode(44).to_string().contains("POLICY_VIOLATION"));
}

#[test]
fn no_answer_that_is_not_about_content_fails_a_record() {
    use ResponseError::*;
    let errors = [UnknownServerError, BrokerNotAvailable, InvalidTopicException, InvalidProducerEpoch, ProducerFenced];
    for error in errors.into_iter().chain([InvalidProducerIdMapping, UnsupportedCompressionType, Unknown(999)]) {
        let rig = Rig::new(cluster(1, 1), defaults());
        rig.cluster.inject(Fault::error(error));
        rig.send("kept");
        rig.pass(secs(15));
        assert_eq!((rig.flush(), rig.values()), (Ok(()), vec!["kept".into()]), "{error:?}");
    }
}

#[test]
fn a_flush_ends_promptly_with_the_topic_and_the_cause() {
    for refusal in ALL {
        let rig = refusal.rig(defaults());
        rig.send("kept");
        refusal.assert_ends(&rig, rig.producer.flush(HOUR));
        refusal.assert_named(rig.producer.trouble().unwrap());
    }
}

#[test]
fn a_receipt_can_be_awaited_again_after_a_refusal() {
    for refusal in ALL {
        let rig = refusal.rig(defaults());
        let mut receipt = rig.topic.try_send_tracked(Record::new("kept")).unwrap();
        refusal.assert_ends(&rig, &mut receipt);
        assert!(matches!(rig.simulation.block_on(receipt.within(HOUR)), Err(Error::Kept(_))));
        (refusal.end)(&rig.cluster);
        assert_eq!(
            rig.simulation.block_on(receipt).map(|delivery| delivery.offset),
            Ok(Some(0)),
            "{:?}",
            refusal.cause
        );
    }
}

#[test]
fn a_flush_after_a_refusal_has_ended_delivers() {
    for refusal in ALL {
        let rig = refusal.rig(defaults());
        rig.send("kept");
        refusal.assert_ends(&rig, rig.producer.flush(HOUR));
        (refusal.end)(&rig.cluster);
        assert_eq!((rig.flush(), rig.values()), (Ok(()), vec!["kept".into()]), "{:?}", refusal.cause);
    }
}

#[test]
fn a_login_that_is_refused_after_one_was_accepted_keeps_the_records() {
    let rig = with_login(defaults());
    rig.deliver("before");
    rig.cluster.set_logins_refused(true);
    rig.simulation.cut_connections();
    rig.send("kept");
    // A login that has worked gets as long as a missing topic does.
    Refusal { within: MISSING.within, ..LOGIN }.assert_ends(&rig, rig.producer.flush(HOUR));
    rig.cluster.set_logins_refused(false);
    rig.flush().unwrap();
    assert_eq!(rig.values(), ["before", "kept"]);
}

#[test]
fn a_send_without_room_keeps_waiting_and_names_the_refusal() {
    for refusal in ALL {
        let (rig, late) = (refusal.rig(defaults()), "x".repeat(1000));
        rig.send("first");
        rig.pass(secs(1));
        rig.fill(1000);
        match rig.simulation.block_on(rig.topic.clone().within(secs(60)).send(Record::new(&late))) {
            Err(Error::TimedOut(Some(trouble))) => refusal.assert_named(trouble),
            other => panic!("{:?} gave {other:?}", refusal.cause),
        }
    }
}

#[test]
fn a_flush_waits_for_healthy_topics_before_it_reports_a_refused_one() {
    let rig = WRITES.rig(defaults());
    rig.cluster.create_topic("alarms", 1);
    rig.cluster.inject(Fault::error(ResponseError::NotEnoughReplicas).topic("alarms").times(3));
    rig.send("kept");
    rig.producer.topic("alarms").unwrap().try_send(Record::new("fire")).unwrap();
    assert!(matches!(rig.flush(), Err(Error::Kept(trouble)) if trouble.topic() == Some(TOPIC)));
    assert_eq!(rig.cluster.values("alarms"), ["fire"]);
}

#[test]
fn a_lasting_refusal_is_asked_about_at_a_measured_pace() {
    for refusal in ALL {
        let rig = refusal.rig(defaults());
        rig.send("kept");
        rig.pass(secs(100));
        let busiest = [ApiKey::Produce, ApiKey::Metadata, ApiKey::InitProducerId, ApiKey::SaslAuthenticate]
            .map(|api| rig.requests(api));
        assert!(busiest.iter().all(|&count| count <= 250), "{:?}: {busiest:?}", refusal.cause);
        assert_eq!(rig.outcomes(), []);
    }
}

#[test]
fn a_close_hands_back_what_a_refusal_has_kept() {
    for refusal in ALL {
        let rig = refusal.rig(defaults());
        rig.send("kept");
        let undelivered = rig.simulation.block_on(rig.producer.close(secs(30))).unwrap_err();
        assert_eq!(undelivered.batches().map(|batch| batch.count()).sum::<usize>(), 1, "{:?}", refusal.cause);
        assert_eq!(undelivered.failures().unknown, 0, "{:?}", refusal.cause);
    }
}

#[test]
fn discarding_is_opt_in_and_reported_with_its_topic() {
    for refusal in ALL {
        let rig = refusal.rig(defaults().discard_refused(true));
        rig.send("discarded");
        let Some(Err(Error::Undelivered(failures))) = rig.simulation.run_for(refusal.within, rig.producer.flush(HOUR))
        else {
            panic!("{:?} discarded nothing", refusal.cause)
        };
        assert_eq!(failures.topic(), Some(TOPIC));
        assert_eq!(rig.outcome("discarded"), Outcome::NotWritten(refusal.cause));
    }
}
