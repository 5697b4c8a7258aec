use std::sync::Arc;

use batchling::stacks::{Rustls, WithoutClock};
use batchling_security::{Authority, Secured, provider};
use batchling_testkit::Server;
use rustls::client::WebPkiServerVerifier;
use rustls::pki_types::UnixTime;
use rustls::time_provider::TimeProvider;
use rustls::version::TLS13;
use rustls::{ALL_VERSIONS, ClientConfig, ConfigBuilder, WantsVerifier};

use super::*;

const ANY_RECORD: usize = 17 * 1024;

/// A clock that stands near the start of a year, or is not set.
#[derive(Debug)]
struct Year(Option<u64>);

impl TimeProvider for Year {
    fn current_time(&self) -> Option<UnixTime> {
        self.0.map(|year| UnixTime::since_unix_epoch(Duration::from_secs((year - 1970) * 31_557_600)))
    }
}

fn builder(year: Option<u64>) -> ConfigBuilder<ClientConfig, WantsVerifier> {
    ClientConfig::builder_with_details(provider(), Arc::new(Year(year))).with_safe_default_protocol_versions().unwrap()
}

fn trusting(ca: &Authority, year: Option<u64>) -> ClientConfig {
    builder(year).with_root_certificates(ca.roots()).with_no_client_auth()
}

fn start(server: &(impl Server + Clone), config: Config, tls: ClientConfig, buffer: usize) -> (Simulation, Producer) {
    let simulation = Simulation::new(server);
    let (producer, mut runner) = simulation.producer_and_runner(config, TINY);
    let tcp = simulation.transport();
    simulation.spawn(async move { runner.run(Rustls::new(tcp, Arc::new(tls), &mut vec![0; buffer])).await });
    (simulation, producer)
}

fn send_to(server: &(impl Server + Clone), tls: ClientConfig, buffer: usize) -> Result<(), Error> {
    let (simulation, producer) = start(server, Config::battery(Cluster::BOOTSTRAP), tls, buffer);
    send(&simulation, &producer)
}

#[test]
fn records_cross_sasl_and_tls_on_one_socket_through_short_transfers_and_cuts() {
    let ca = Authority::new("root");
    for version in ALL_VERSIONS {
        let cluster = sasl_cluster(3);
        cluster.set_session_lifetime(Duration::from_secs(5));
        let server = Secured::new(&cluster, version, &ca.intermediate().issue(), None);
        let (simulation, producer) =
            start(&server, config(sasl::plain(USER, PASSWORD)), trusting(&ca, Some(2030)), 2048);
        simulation.set_max_transfer(40);
        let values = Vec::from_iter((1000..1030).map(|number| number.to_string().repeat((number - 999) * 20)));
        for (index, value) in values.iter().enumerate() {
            [Simulation::cut_after_sending, Simulation::cut_after_receiving][index % 2](&simulation, 1 + index * 61);
            simulation.block_on(producer.topic("t").unwrap().send(Record::new(value))).unwrap();
            simulation.advance(Duration::from_secs(1));
        }
        simulation.block_on(producer.close(PATIENCE)).unwrap();
        let mut stored = cluster.values("t");
        stored.sort();
        assert!(stored == values);
        assert_eq!((cluster.violations().len(), simulation.stats().open_sockets), (0, 0));
    }
}

#[test]
fn each_flaw_in_a_certificate_is_refused_by_name() {
    let (ca, cluster) = (Authority::new("root"), cluster(1));
    for flaw in Flaw::ALL {
        for version in ALL_VERSIONS {
            let server = Secured::new(&cluster, version, &ca.issue_with(flaw), None);
            assert_eq!(kept(send_to(&server, trusting(&ca, Some(2030)), ANY_RECORD)), refusal(flaw));
        }
    }
    assert_eq!(cluster.requests(), []);
}

#[test]
fn a_missing_client_certificate_is_named() {
    let ca = Authority::new("root");
    let server = Secured::new(&cluster(1), &TLS13, &ca.issue(), Some(&ca));
    let refused = Err(Cause::Tls(TlsFailure::ClientCertificate));
    assert_eq!(kept(send_to(&server, trusting(&ca, Some(2030)), ANY_RECORD)), refused);
}

#[test]
fn records_wait_while_the_clock_is_not_set_or_is_behind() {
    let (ca, cluster) = (Authority::new("root"), cluster(1));
    let server = Secured::new(&cluster, &TLS13, &ca.issue(), None);
    for (year, failure) in [(None, TlsFailure::NoClock), (Some(1970), TlsFailure::NotYetValid)] {
        assert_eq!(last_cause(send_to(&server, trusting(&ca, year), ANY_RECORD)), Cause::Tls(failure));
    }
    assert_eq!(cluster.requests(), []);
}

#[test]
fn without_a_clock_only_expiry_since_the_known_date_goes_unnoticed() {
    let ca = Authority::new("root");
    let send = |identity, built_in| {
        let verifier = WebPkiServerVerifier::builder_with_provider(ca.roots().into(), provider()).build().unwrap();
        let tls =
            builder(Some(built_in)).dangerous().with_custom_certificate_verifier(Arc::new(WithoutClock(verifier)));
        send_to(&Secured::new(&cluster(1), &TLS13, &identity, None), tls.with_no_client_auth(), ANY_RECORD)
    };
    assert_eq!(send(ca.intermediate().issue(), 2010), Ok(()));
    for flaw in Flaw::ALL {
        assert_eq!(kept(send(ca.issue_with(flaw), 2030)), refusal(flaw));
        assert_eq!(kept(send(ca.issue_with(flaw), 2010)), if flaw == Flaw::Expired { Ok(()) } else { refusal(flaw) });
    }
}

#[test]
fn a_plaintext_port_and_a_small_buffer_are_named() {
    let ca = Authority::new("root");
    let tls = || trusting(&ca, Some(2030));
    assert_eq!(last_cause(send_to(&cluster(1), tls(), ANY_RECORD)), Cause::Tls(TlsFailure::NotTls));
    let server = Secured::new(&cluster(1), &TLS13, &ca.issue(), None);
    for buffer in [0, 300] {
        assert_eq!(kept(send_to(&server, tls(), buffer)), Err(Cause::Tls(TlsFailure::BufferTooSmall)));
    }
}
