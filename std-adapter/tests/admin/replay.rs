use batchling_std::admin::Replay;
use batchling_std::consumer::{HandlerError, Listener, Retries, Subscription};
use batchling_std::{Header, Record};

use crate::*;

fn letter(values: &[&str], topic: &str, partition: u32) -> Foreign {
    let letter = Foreign::of(values).header("kafka_dlt-original-topic", topic);
    letter.header("kafka_dlt-original-partition", partition.to_be_bytes())
}

impl Site {
    fn with_letters(letters: impl IntoIterator<Item = Foreign>) -> Self {
        let site = Self::new();
        site.cluster.create_topic("back", 2);
        site.cluster.create_topic("dlt", 2);
        letters.into_iter().for_each(|letter| site.cluster.append("dlt", 0, letter));
        site
    }

    fn start(&self) -> Replay {
        self.admin.replay(self.admin.plan_replay("dlt", "replays", LIMIT).unwrap()).unwrap()
    }

    fn replay(&self) -> Result<u64, AdminError> {
        let mut replay = self.start();
        while replay.advance(LIMIT)? {}
        Ok(replay.replayed())
    }
}

#[test]
fn letters_that_fail_again_meanwhile_wait_for_the_next_replay() {
    let site = Site::with_letters([]);
    let retries = Retries::new().dead_letter_topic("dlt");
    let mut listener = Listener::new(&site.producer, Subscription::new("t").stop_at_end(), retries).unwrap();
    let mut fail_all = || {
        site.simulation.advance(Duration::from_secs(2));
        listener.run(|_| Err(HandlerError::give_up("it is bad"))).unwrap();
    };
    fail_all();
    let mut replay = site.start();
    while replay.advance(LIMIT).unwrap() {
        fail_all();
    }
    fail_all();
    assert_eq!((replay.replayed(), site.cluster.records("dlt").len()), (14, 28));
    assert_eq!(site.admin.watermarks("t", LIMIT).unwrap(), [0..20, 0..8]);
    assert!(site.cluster.records("t").iter().all(|record| record.headers.is_empty()));
    assert_eq!((site.replay(), site.replay()), (Ok(14), Ok(0)));
}

#[test]
fn a_record_goes_back_as_it_was_before_its_last_dead_lettering() {
    let site = Site::with_letters([letter(&["from a partition that is gone"], "t", 9)]);
    let own = [("trace", "1"), ("kafka_own", "2"), ("trace", "3")];
    let retried = [
        ("kafka_original-topic", "back"),
        ("kafka_original-partition", "\0\0\0\x01"),
        ("kafka_dlt-original-consumer-group", "g"),
        ("kafka_key-exception-fqcn", "E"),
        ("retry_topic-attempts", "\0\0\0\x04"),
    ];
    let twice = [
        ("kafka_dlt-original-topic", "t"),
        ("kafka_dlt-original-partition", "\0\0\0\0"),
        ("kafka_dlt-exception-message", "it is bad"),
        ("kafka_dlt-original-topic", "back"),
        ("kafka_dlt-original-partition", "\0\0\0\x01"),
    ];
    for added in [retried, twice] {
        let headers = Vec::from_iter(own.iter().chain(&added).map(|(name, value)| Header::new(name, value)));
        site.producer.topic("dlt").unwrap().send(Record::null().key("k").headers(&headers).partition(0)).unwrap();
    }
    site.producer.flush(LIMIT).unwrap();
    assert_eq!(site.replay(), Ok(3));
    let found = site.cluster.records("back").into_iter().map(|record| {
        let names = Vec::from_iter(record.headers.into_iter().map(|(name, _)| name));
        (record.partition, record.key.unwrap(), record.value, names.join(" "))
    });
    let expected =
        ["trace kafka_own trace", "trace kafka_own trace kafka_dlt-original-topic kafka_dlt-original-partition"];
    assert_eq!(Vec::from_iter(found), expected.map(|names| (1, b"k".to_vec(), None, names.into())));
    assert_eq!(site.cluster.records("t").len(), 15);
}

#[test]
fn a_replay_stops_at_a_letter_that_cannot_go_back_and_repeats_none() {
    let large = "x".repeat(3000);
    for (bad, reason) in [
        (Foreign::of(["bare"]), "no header"),
        (letter(&["lost"], "gone", 0), "no topic gone"),
        (letter(&["odd"], "\u{1b}[2J", 0), "a topic's name"),
        (letter(&[&large], "back", 0).key("k"), "larger than the topic allows"),
        (letter(&["keyless"], "back", 0), "needs keys"),
    ] {
        let good = |values| letter(values, "back", 0).key("k");
        let site = Site::with_letters([good(&["a", "b"]), bad, good(&["c", "d"])]);
        site.cluster.auto_create_topics(1);
        site.cluster.set_max_message_bytes(2000);
        site.cluster.set_compacted("back", true);
        for _ in 0..2 {
            let error = site.replay().unwrap_err();
            assert!(matches!(error, AdminError::NotReplayed { partition: 0, offset: 2, .. }), "{error:?}");
            assert!(error.to_string().contains(reason), "{error}");
            assert_eq!(site.cluster.values("back"), ["a", "b"]);
        }
        let mut replay = site.start();
        replay.skip();
        assert_eq!(replay.advance(LIMIT).unwrap_err(), replay.advance(LIMIT).unwrap_err());
        replay.skip();
        while replay.advance(LIMIT).unwrap() {}
        assert_eq!(site.cluster.values("back"), ["a", "b", "c", "d"]);
        assert_eq!((site.replay(), site.cluster.partitions("gone")), (Ok(0), None));
    }
}

#[test]
fn markers_and_aborted_letters_at_the_end_are_passed_and_an_open_transaction_is_left() {
    let sent = |value, producer| letter(&[value], "back", 0).in_transaction(producer);
    let site = Site::with_letters([sent("kept", 1), Foreign::commit(1), sent("aborted", 2), Foreign::abort(2)]);
    site.cluster.append("dlt", 0, sent("open", 3));
    assert_eq!((site.replay(), site.cluster.committed("replays", "dlt", 0)), (Ok(1), Some(4)));
    site.cluster.append("dlt", 0, Foreign::commit(3));
    assert_eq!((site.replay(), site.cluster.values("back")), (Ok(1), vec!["kept".into(), "open".into()]));
}

#[test]
fn no_offset_passes_a_letter_that_is_not_acknowledged() {
    let site = Site::with_letters([letter(&["a", "b", "c"], "back", 0)]);
    site.cluster.inject(Fault::error(ResponseError::GroupAuthorizationFailed).on(ApiKey::OffsetCommit));
    assert!(site.replay().unwrap_err().to_string().contains("may not use the group"));
    assert_eq!(site.count(ApiKey::Produce), 0);

    site.cluster.deny_writes("back");
    let mut replay = site.start();
    assert!(replay.advance(LIMIT).unwrap_err().to_string().contains("may not use the topic"));
    replay.skip();
    assert_eq!((replay.remaining(), site.cluster.committed("replays", "dlt", 0)), (3, Some(0)));
    site.cluster.allow("back");
    site.simulation.advance(LIMIT);
    while replay.advance(LIMIT).unwrap() {}
    assert_eq!(site.cluster.values("back"), ["a", "b", "c"]);
}

#[test]
fn dropped_futures_and_lost_replies_lose_and_repeat_nothing() {
    let values = Vec::from_iter((0..1500).map(|number| number.to_string()));
    let site = Site::with_letters([letter(&Vec::from_iter(values.iter().map(String::as_str)), "back", 1)]);
    let mut replay = site.start();
    for api in [ApiKey::Produce, ApiKey::OffsetCommit, ApiKey::Fetch, ApiKey::Metadata] {
        site.cluster.inject(Fault::disconnect().after_append().on(api).times(2));
    }
    let mut limits = (1..).map(|step| Duration::from_millis(step * 7));
    let mut dropped = 0;
    loop {
        match site.simulation.run_for(limits.next().unwrap(), replay.advance_async(LIMIT)) {
            Some(Ok(false)) => break,
            Some(more) => assert_eq!(more, Ok(true)),
            None => dropped += 1,
        }
    }
    assert!(dropped > 3 && site.cluster.values("back") == values, "{dropped}");
    assert_eq!(site.cluster.committed("replays", "dlt", 0), Some(1500));
}
