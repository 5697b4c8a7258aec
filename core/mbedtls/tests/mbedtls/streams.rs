use std::cell::RefCell;

use batchling::{Capacity, Sasl, Stream, WriteChunks};
use embedded_io_async::{ErrorType, Read, Write};

use super::*;

/// Keeps a copy of all that is written.
pub struct Tapped<'a, T> {
    pub transport: T,
    pub written: &'a RefCell<Vec<u8>>,
}

impl<T: Transport> Transport for Tapped<'_, T> {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        Ok(Tapped { transport: self.transport.connect(host, port).await?, written: self.written })
    }
}

impl<S: Stream> Stream for Tapped<'_, S> {
    fn split(&mut self) -> (impl Read, impl WriteChunks) {
        let (reader, writer) = self.transport.split();
        (reader, Tapped { transport: writer, written: self.written })
    }
}

impl<W: Write> ErrorType for Tapped<'_, W> {
    type Error = W::Error;
}

impl<W: Write> Write for Tapped<'_, W> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, W::Error> {
        self.transport.write(bytes).await.inspect(|&len| self.written.borrow_mut().extend(&bytes[..len]))
    }

    async fn flush(&mut self) -> Result<(), W::Error> {
        self.transport.flush().await
    }
}

impl<W: Write> WriteChunks for Tapped<'_, W> {}

/// Sends records of many sizes to three brokers on `SOCKETS`, with a cut for each record.
fn survive<const SOCKETS: usize, T: Transport>(transport: impl Fn(&Simulation) -> T) {
    let (_turn, ca, mut heap) = (heap(), Authority::new("root"), vec![0; SOCKETS * HEAP_LEN]);
    let tls = trusting(&mut heap, &ca);
    for version in ALL_VERSIONS {
        let cluster = Cluster::new(3).with_topic("t", 3);
        cluster.require_sasl(&["PLAIN"]);
        cluster.set_password("user", "password");
        let simulation = Simulation::new(&Secured::new(&cluster, version, &ca.intermediate().issue(), None));
        simulation.set_max_transfer(40);
        simulation.set_send_buffer(100);
        let config = Config::new(Cluster::BOOTSTRAP).sasl(Sasl::plain("user", "password"));
        let capacity = Capacity { sockets: SOCKETS, ..Memory::<64, 8>::CAPACITY };
        let (producer, mut runner) = simulation.producer_and_runner(config, capacity);
        let mut running = Box::pin(runner.run_on([(); SOCKETS].map(|()| tls.over(transport(&simulation)))));
        let values = Vec::from_iter((1000..1030).map(|number| number.to_string().repeat((number - 999) * 20)));
        for (index, value) in values.iter().enumerate() {
            [Simulation::cut_after_sending, Simulation::cut_after_receiving][index % 2](&simulation, 1 + index * 61);
            simulation.block_on(select(&mut running, producer.topic("t").unwrap().send(Record::new(value))));
            simulation.run_for(Duration::from_secs(1), &mut running);
        }
        simulation.block_on(embassy_futures::join::join(running, producer.close(PATIENCE))).1.unwrap();
        let mut stored = cluster.values("t");
        stored.sort();
        assert!(stored == values);
        assert_eq!((cluster.violations().len(), simulation.stats().open_sockets), (0, 0));
    }
}

#[test]
fn records_cross_a_duplex_stream_through_short_transfers_and_cuts() {
    survive::<1, _>(Simulation::transport);
}

#[test]
fn records_cross_a_stream_that_takes_turns() {
    survive::<1, _>(Simulation::turn_taking_transport);
}

#[test]
fn three_sockets_share_one_instance() {
    survive::<3, _>(Simulation::transport);
}

#[test]
fn a_reply_may_fill_whole_records() {
    let (mut heap, ca) = (heap(), Authority::new("root"));
    let tls = trusting(&mut *heap, &ca);
    for server in servers(&Cluster::new(1).with_topic("t", 2000), &ca.issue(), None) {
        assert_eq!(send_to(&server, &tls), Ok(()));
    }
}

#[test]
fn certificates_that_overflow_the_input_buffer_are_named() {
    let (mut heap, ca) = (heap(), Authority::new("root"));
    let identity = ca.issue_for(&["a-name-that-takes-thirty-bytes.test"; 600]);
    assert_outcome(&trusting(&mut *heap, &ca), &identity, Err(TlsFailure::BufferTooSmall));
}

#[test]
fn a_plaintext_port_is_named() {
    let (mut heap, ca) = (heap(), Authority::new("root"));
    assert_eq!(send_to(&cluster(), &trusting(&mut *heap, &ca)), Err(Cause::Tls(TlsFailure::NotTls)));
}
