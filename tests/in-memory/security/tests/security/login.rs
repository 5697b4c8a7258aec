use std::sync::{Arc, Mutex};

use batchling::SaslFailure;
use batchling_testkit::Fault;

use super::*;

fn scram() -> Sasl {
    sasl::scram_sha_256(USER, PASSWORD)
}

/// The message of a refusal that ends a wait within a second.
#[track_caller]
fn fails_at_once(cluster: &Cluster, config: Config) -> (Cause, String) {
    let simulation = Simulation::new(cluster);
    let cause = kept(send(&simulation, &simulation.producer_with(config, TINY))).unwrap_err();
    assert!(simulation.elapsed() < Duration::from_secs(1));
    assert_eq!(count(cluster, ApiKey::Produce), 0);
    (cause, cause.to_string())
}

#[test]
fn each_mechanism_logs_in_to_each_broker_through_tiny_buffers_and_short_transfers() {
    let cluster = sasl_cluster(3);
    for sasl in credentials(PASSWORD, TOKEN) {
        let simulation = Simulation::new(&cluster);
        simulation.set_max_transfer(3);
        let (producer, mut runner) = simulation.producer_and_runner(config(sasl), TINY);
        let transport = simulation.turn_taking_transport();
        simulation.spawn(async move { runner.run(transport).await });
        (0..3).for_each(|_| send(&simulation, &producer).unwrap());
    }
    let partitions = Vec::from_iter(cluster.records("t").iter().map(|record| record.partition));
    assert_eq!(partitions, [[0; 4], [1; 4], [2; 4]].concat());
    assert_eq!(cluster.violations(), [""; 0]);
}

#[test]
fn a_broker_that_tells_no_session_lifetime_is_served() {
    let cluster = sasl_cluster(1);
    cluster.cap_version(ApiKey::SaslAuthenticate, 0);
    let simulation = Simulation::new(&cluster);
    assert_eq!(send(&simulation, &simulation.producer(config(scram()))), Ok(()));
}

#[test]
fn wrong_credentials_fail_at_once_and_say_so() {
    let cluster = sasl_cluster(1);
    for sasl in credentials("wrong", "wrong") {
        let is_token = sasl.mechanism() == "OAUTHBEARER";
        let (cause, message) = fails_at_once(&cluster, config(sasl));
        assert_eq!(
            cause,
            Cause::Sasl(if is_token { SaslFailure::TokenRefused } else { SaslFailure::WrongCredentials })
        );
        assert!(message.starts_with("authentication failed"), "{message}");
    }
}

#[test]
fn a_mechanism_that_is_not_enabled_fails_at_once_and_names_those_that_are() {
    let cluster = sasl_cluster(1);
    cluster.require_sasl(&["GSSAPI", "SCRAM-SHA-512"]);
    let (_, message) = fails_at_once(&cluster, config(sasl::plain(USER, PASSWORD)));
    assert_eq!(message, "this SASL mechanism is not enabled; the port offers SCRAM-SHA-512 or GSSAPI");
    assert_eq!(count(&cluster, ApiKey::SaslAuthenticate), 0);
}

#[test]
fn a_sasl_port_reached_without_credentials_fails_at_once_and_says_so() {
    let cluster = sasl_cluster(3);
    cluster.require_sasl(&["PLAIN"]);
    let (_, message) = fails_at_once(&cluster, Config::new(Cluster::BOOTSTRAP));
    assert_eq!(message, "the port needs SASL; give credentials for PLAIN");
}

#[test]
fn a_first_request_that_is_cut_off_is_not_mistaken_for_a_sasl_port() {
    let cluster = cluster(1);
    cluster.inject(Fault::disconnect().on(ApiKey::InitProducerId).times(3));
    let simulation = Simulation::new(&cluster);
    assert_eq!(send(&simulation, &simulation.producer(Config::new(Cluster::BOOTSTRAP))), Ok(()));
    assert!(count(&cluster, ApiKey::SaslHandshake) > 0);
}

#[test]
fn credentials_are_not_sent_to_a_port_without_sasl_and_neither_are_records() {
    for version in [1, -1] {
        let cluster = cluster(1);
        cluster.cap_version(ApiKey::SaslHandshake, version);
        assert_eq!(
            fails_at_once(&cluster, config(sasl::plain(USER, PASSWORD))).0,
            Cause::Sasl(SaslFailure::NotOffered)
        );
        assert_eq!(count(&cluster, ApiKey::SaslAuthenticate), 0);
    }
}

#[test]
fn a_server_that_lies_in_scram_gets_no_record() {
    use SaslFailure::{Impostor, Iterations, WrongCredentials};
    type Lie = fn(String) -> String;
    let lies: [(Lie, SaslFailure, usize); 10] = [
        (|message| message.replacen("r=", "r=!", 1), Impostor, 1),
        (|message| message.replace("from-the-broker", ""), Impostor, 1),
        (|message| message.replace("i=4096", "i=4095"), Iterations, 1),
        (|message| message.replace("i=4096", "i=0"), Iterations, 1),
        (|message| message.replace("i=4096", "i=65537"), Iterations, 1),
        (|message| message.replace("i=4096", "i=4294971392"), Iterations, 1),
        (|_| "e=unknown-user".into(), WrongCredentials, 1),
        (|message| if message.starts_with("v=") { format!("v={}=", "A".repeat(43)) } else { message }, Impostor, 2),
        (|message| if message.starts_with("v=") { "v=".into() } else { message }, Impostor, 2),
        (|message| if message.starts_with("v=") { String::new() } else { message }, Impostor, 2),
    ];
    let cluster = sasl_cluster(1);
    for (lie, failure, messages_sent) in lies {
        let before = count(&cluster, ApiKey::SaslAuthenticate);
        cluster.tamper_with_scram(lie);
        assert_eq!(fails_at_once(&cluster, config(scram())).0, Cause::Sasl(failure));
        assert_eq!(count(&cluster, ApiKey::SaslAuthenticate) - before, messages_sent);
    }
}

#[test]
fn a_malformed_scram_challenge_is_never_answered() {
    let lies: [fn(String) -> String; 6] = [
        |_| String::new(),
        |message| format!("m=mandatory,{message}"),
        |message| message.replace(",s=", ",s=*"),
        |message| message.replace("i=4096", "i=-4096"),
        |message| message.replace(",i=4096", ""),
        |message| message.replace("from-the-broker", &"x".repeat(100_000)),
    ];
    for lie in lies {
        let cluster = sasl_cluster(1);
        cluster.tamper_with_scram(lie);
        let simulation = Simulation::new(&cluster);
        let producer = simulation.producer(config(scram()));
        producer.topic("t").unwrap().try_send(Record::new("value")).unwrap();
        assert_eq!(last_cause(simulation.block_on(producer.flush(Duration::from_millis(30)))), Cause::Malformed);
        assert_eq!(count(&cluster, ApiKey::SaslAuthenticate), 1);
    }
}

#[test]
fn hashing_lets_other_tasks_run_and_is_not_repeated_for_a_new_connection_but_the_nonce_is_new() {
    let (cluster, challenges) = (sasl_cluster(1), Arc::new(Mutex::new(Vec::new())));
    let seen = challenges.clone();
    cluster.tamper_with_scram(move |message| {
        seen.lock().unwrap().extend(message.strip_prefix("r=").map(String::from));
        message
    });
    let simulation = Simulation::new(&cluster);
    let producer = simulation.producer(config(scram()));
    let polls = [(); 2].map(|()| {
        simulation.cut_connections();
        let before = simulation.stats().polls;
        send(&simulation, &producer).unwrap();
        simulation.stats().polls - before
    });
    assert!(polls[0] >= polls[1] + 14, "{polls:?}");
    let challenges = challenges.lock().unwrap();
    assert_ne!(challenges[0], challenges[1]);
}

#[test]
fn a_connection_that_is_cut_at_any_byte_of_a_login_is_made_again() {
    let cluster = sasl_cluster(1);
    for sasl in [scram(), credentials(PASSWORD, TOKEN)[3].clone()] {
        let simulation = Simulation::new(&cluster);
        let producer = simulation.producer_with(config(sasl), TINY);
        for bytes in (1..350).step_by(7) {
            for cut in [Simulation::cut_after_sending, Simulation::cut_after_receiving] {
                simulation.go_online();
                simulation.cut_connections();
                cut(&simulation, bytes);
                assert_eq!(send(&simulation, &producer), Ok(()), "at {bytes}");
            }
        }
    }
    assert_eq!(cluster.records("t").len(), 200);
    assert_eq!(cluster.violations(), [""; 0]);
}

#[test]
fn a_password_that_stops_working_is_an_outage_that_loses_nothing() {
    let cluster = sasl_cluster(1);
    let simulation = Simulation::new(&cluster);
    let producer = simulation.producer(config(sasl::plain(USER, PASSWORD)));
    send(&simulation, &producer).unwrap();
    cluster.set_password(USER, "another");
    simulation.cut_connections();
    assert_eq!(kept(send(&simulation, &producer)), Err(Cause::Sasl(SaslFailure::WrongCredentials)));
    assert!(simulation.stats().connects < 3 * 120, "the broker and the bootstrap address each get a try a second");
    cluster.set_password(USER, PASSWORD);
    assert_eq!(simulation.block_on(producer.flush(PATIENCE)), Ok(()));
    assert_eq!(cluster.records("t").len(), 2);
}

#[test]
fn a_broker_that_is_silent_in_a_login_is_given_up() {
    let cluster = sasl_cluster(1);
    cluster.inject(Fault::hang().on(ApiKey::SaslAuthenticate).always());
    let simulation = Simulation::new(&cluster);
    assert_eq!(last_cause(send(&simulation, &simulation.producer(config(scram())))), Cause::NoReply);
    assert!(simulation.stats().connects > 5);
}

#[test]
fn empty_credentials_and_zero_bytes_are_refused_at_the_start() {
    for (user, password) in [("", "password"), ("user", ""), ("us\0er", "password"), ("user", "pass\0word")] {
        for sasl in [sasl::plain(user, password), sasl::scram_sha_512(user, password)] {
            assert!(matches!(batchling_std::Producer::builder(config(sasl)).connect(), Err(Error::Config(_))));
        }
    }
}
