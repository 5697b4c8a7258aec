use std::sync::{Arc, Mutex};

use batchling::{Error, Header, Intercepted, Interceptor, Limit, Record, Settled};

use super::*;

type Log = Arc<Mutex<Vec<String>>>;

/// Adds a header with the topic's name, rejects the key `bad`, and logs what it sees.
struct Stamp(&'static str, Log);

impl Interceptor for Stamp {
    fn before_send(&self, send: &mut Intercepted<'_>) -> Result<(), &'static str> {
        self.1.lock().unwrap().push(format!("{} sends", self.0));
        send.add_header(Header::new(self.0, send.topic()));
        if send.record().get_key() == Some(b"bad") { Err("a bad key") } else { Ok(()) }
    }

    fn on_outcome(&self, settled: &Settled<'_>) {
        let headers = settled.records().next().unwrap().headers().count();
        self.1.lock().unwrap().push(format!("{} sees {} with {headers} headers", self.0, settled.count()));
    }
}

#[test]
fn interceptors_run_in_order_and_their_headers_follow_the_records_own() {
    let log = Log::default();
    let outcomes = log.clone();
    let config = config()
        .interceptor(Stamp("a", log.clone()))
        .interceptor(Stamp("b", log.clone()))
        .on_outcome(move |_| outcomes.lock().unwrap().push("callback".into()));
    let (cluster, sim, producer) = start(config, DEVICE);
    producer.topic("t").unwrap().try_send(Record::typed(&1_u8).headers(&[Header::null("own")])).unwrap();
    sim.block_on(producer.flush(PATIENCE)).unwrap();

    let topic = Some(b"t".to_vec());
    let headers = [("own".into(), None), ("a".into(), topic.clone()), ("b".into(), topic)];
    assert_eq!(cluster.records("t")[0].headers, headers);
    let expected = ["a sends", "b sends", "a sees 1 with 3 headers", "b sees 1 with 3 headers", "callback"];
    assert_eq!(*log.lock().unwrap(), expected);
}

#[test]
fn a_rejected_record_is_not_queued() {
    let (cluster, sim, producer) = start(config().interceptor(Stamp("a", Log::default())), DEVICE);
    let topic = producer.topic("t").unwrap();
    assert_eq!(topic.try_send(Record::new("1").key("bad")), Err(Error::Rejected("a bad key")));
    assert_eq!(topic.try_send(Record::new("2").typed_key(&"bad")), Err(Error::Rejected("a bad key")));
    topic.try_send(Record::new("3").key("good")).unwrap();
    sim.block_on(producer.flush(PATIENCE)).unwrap();
    assert_eq!(cluster.values("t"), ["3"]);
}

#[test]
fn a_send_that_waits_for_room_is_intercepted_once() {
    let log = Log::default();
    let (cluster, sim, producer) = start(config().interceptor(Stamp("a", log.clone())), DEVICE);
    let topic = producer.topic("t").unwrap();
    for len in [10, 200, 1500].repeat(30) {
        sim.block_on(topic.send(Record::new(&vec![1; len]))).unwrap();
    }
    sim.block_on(producer.flush(PATIENCE)).unwrap();
    assert_eq!(log.lock().unwrap().iter().filter(|line| *line == "a sends").count(), 90);
    assert_eq!(cluster.records("t").iter().filter(|record| record.headers.len() == 1).count(), 90);
}

#[test]
fn headers_that_do_not_fit_fail_the_send_rather_than_go_missing() {
    struct Wordy;
    impl Interceptor for Wordy {
        fn before_send(&self, send: &mut Intercepted<'_>) -> Result<(), &'static str> {
            send.add_header(Header::new("n", &[0; 2000]));
            Ok(())
        }
    }
    let (_cluster, _sim, producer) = start(config().interceptor_static(&Wordy), HOST);
    let refused = Error::TooLarge { size: 2004, limit: 1024, of: Limit::Extras };
    assert_eq!(producer.topic("t").unwrap().try_send(Record::null()), Err(refused));
}
