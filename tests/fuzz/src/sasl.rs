//! The scenario for first logins and renewals, with each mechanism and with none.

use std::sync::LazyLock;
use std::time::Duration;

use batchling::{Capacity, Config, Error, Memory, Record, Sasl};
use batchling_testkit::Cluster;

use crate::{Case, MAX_FORGERIES};

const PATIENCE: Duration = Duration::from_secs(3600);

/// One for all inputs, since it remembers its salted passwords.
static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Cluster::new(2).with_topic("t", 2);
    cluster.discard_history();
    cluster.require_sasl(&["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]);
    cluster.set_password("user", "password");
    cluster.set_tokens(&[&token()]);
    cluster.set_session_lifetime(Duration::from_secs(5));
    cluster
});

/// Whatever is answered, each record gets an outcome, and they are delivered again once the broker is honest.
pub fn scenario(case: &Case) {
    let simulation = case.simulate(&*CLUSTER);
    let credentials = credentials(case);
    let can_log_in = credentials.is_some();
    // Without credentials, a record that is kept would never get an outcome.
    let discards = !can_log_in || case.flag(5);
    let config = Config::new(Cluster::BOOTSTRAP).discard_refused(discards);
    let capacity = Capacity { buffer: 128, sockets: if case.flag(3) { 1 } else { 2 }, ..Memory::<8, 2>::CAPACITY };
    let (producer, mut runner) =
        simulation.producer_and_runner(credentials.into_iter().fold(config, Config::sasl), capacity);
    let (duplex, turn_taking) = (simulation.transport(), simulation.turn_taking_transport());
    if case.flag(4) {
        simulation.spawn(async move { runner.run(turn_taking).await });
    } else {
        simulation.spawn(async move { runner.run_with(|| duplex.clone()).await });
    }

    let topic = producer.topic("t").unwrap();
    let outcomes = (0..MAX_FORGERIES + 3).map(|_| {
        simulation.advance(Duration::from_millis(4500));
        let mut receipt = topic.try_send_tracked(Record::new("value")).unwrap();
        // Each forged reply may be a refusal, which ends one wait early.
        let mut waits = (0..=MAX_FORGERIES).map(|_| simulation.block_on(receipt.within(PATIENCE)));
        let outcome = waits.find(|result| !matches!(result, Err(Error::Kept(_)))).expect("the record is still kept");
        // A forged lifetime has a record sent in a session that is over. If it is then discarded, it is in doubt.
        assert!(
            outcome.is_ok() || discards && matches!(outcome, Err(Error::NotWritten(_) | Error::Unknown(_))),
            "no recovery: {outcome:?}"
        );
        outcome
    });
    assert_eq!(outcomes.filter(Result::is_ok).take(3).count(), if can_log_in { 3 } else { 0 });
    assert_eq!(producer.pool_usage().used, 0);
}

fn credentials(case: &Case) -> Option<Sasl> {
    // The same nonce each time lets a recorded challenge be believed, so that the fuzzer gets past it.
    let nonce = |bytes: &mut [u8]| {
        bytes.fill(7);
        true
    };
    Some(match case.variant % 8 {
        0 => return None,
        1 | 2 => Sasl::plain("user", "password"),
        3 | 4 => Sasl::oauth_bearer(|request| request.give(&token())),
        5 | 6 => Sasl::scram_sha_256("user", "password", nonce),
        _ => Sasl::scram_sha_512("user", "password", nonce),
    })
}

fn token() -> String {
    "token".repeat(60)
}
