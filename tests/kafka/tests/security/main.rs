//! TLS and SASL against real Kafka, from a host and from firmware under QEMU.

mod broker;
mod host;
mod product;

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::thread;

use broker::{Broker, TOPIC};

/// For each key, how many records it should have. Their values count up from `00000000`.
type Sent = Vec<(String, u64)>;

macro_rules! cases {
    ($($case:path),* $(,)?) => { [$((stringify!($case), $case as fn(&Broker) -> Sent)),*] };
}

/// The cases run side by side, since they share a broker that is slow to start.
#[test]
fn what_is_let_in_is_stored_once_and_in_order_and_nothing_else_is() {
    let cases = cases![
        host::each_mechanism_logs_in_over_tls_with_ecdsa_and_rsa,
        host::tls_1_2_and_mutual_tls_deliver,
        host::each_flaw_in_a_certificate_is_refused,
        host::wrong_settings_fail_at_once_and_say_so,
        host::five_second_sessions_lose_and_repeat_nothing_in_a_minute_of_load,
        product::with_a_small_buffer_it_refuses_logs_in_and_delivers_within_budget,
    ];
    LazyLock::force(&product::SMALL_RECORDS);
    let broker = &Broker::start();
    let sent: BTreeMap<String, u64> = thread::scope(|scope| {
        let spawn = |(name, case): (&str, fn(&Broker) -> Sent)| {
            thread::Builder::new().name(name.into()).spawn_scoped(scope, move || case(broker)).unwrap()
        };
        cases.map(spawn).into_iter().flat_map(|case| case.join().expect("the case passes")).collect()
    });

    let mut stored = BTreeMap::<String, u64>::new();
    for record in broker.cluster.read_back(TOPIC) {
        let key = String::from_utf8(record.content.key.unwrap()).unwrap();
        let count = stored.entry(key.clone()).or_default();
        assert_eq!(record.content.value.unwrap(), format!("{count:08}").as_bytes(), "{key}");
        *count += 1;
    }
    assert_eq!(stored, sent);
    println!("read back, once each and in order: {stored:#?}");
}
