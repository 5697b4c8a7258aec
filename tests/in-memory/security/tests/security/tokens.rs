use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use batchling::{SaslFailure, TokenRequest};

use super::*;

/// Starts a producer whose callback is told how often it has been called before.
fn start(cluster: &Cluster, callback: impl Fn(usize, TokenRequest) + Send + Sync + 'static) -> (Simulation, Producer) {
    let (simulation, calls) = (Simulation::new(cluster), AtomicUsize::new(0));
    let sasl = Sasl::oauth_bearer(move |request| callback(calls.fetch_add(1, Relaxed), request));
    let producer = simulation.producer_with(config(sasl), TINY);
    (simulation, producer)
}

fn long_token(from: usize) -> String {
    (from..from + 1500).map(|number| number.to_string()).collect()
}

#[test]
fn a_token_of_any_length_passes_through_a_128_byte_buffer() {
    let cluster = sasl_cluster(1);
    for len in (60..100).chain([6000]) {
        let token = long_token(1000)[..len].to_owned();
        cluster.set_tokens(&[&token]);
        let (simulation, producer) = start(&cluster, move |_, request| request.give(&token));
        assert_eq!(send(&simulation, &producer), Ok(()), "{len} bytes");
    }
}

#[test]
fn a_token_that_changes_while_it_is_sent_is_sent_afresh() {
    let cluster = sasl_cluster(1);
    cluster.set_tokens(&[&long_token(3000)]);
    let (simulation, producer) =
        start(&cluster, |calls, request| request.give(&long_token(if calls < 5 { 1000 } else { 3000 })));
    assert_eq!(send(&simulation, &producer), Ok(()));
    assert_eq!(cluster.violations(), [""; 0]);
}

#[test]
fn a_token_that_is_not_ready_is_waited_for_on_the_same_connection() {
    let (simulation, producer) = start(&sasl_cluster(1), |calls, request| {
        if calls >= 100 {
            request.give(TOKEN);
        }
    });
    producer.topic("t").unwrap().try_send(Record::new("value")).unwrap();
    let waited = simulation.block_on(producer.flush(Duration::from_secs(4)));
    assert_eq!((last_cause(waited), simulation.stats().connects), (Cause::Sasl(SaslFailure::TokenNotReady), 1));
    assert_eq!(simulation.block_on(producer.flush(Duration::from_secs(2))), Ok(()));
    assert_eq!(producer.trouble(), None);
}

#[test]
fn a_callback_that_fails_or_is_never_ready_is_an_outage_that_loses_nothing() {
    for (failure, calls_lost) in [(SaslFailure::TokenFailed, 200), (SaslFailure::TokenNotReady, 3000)] {
        let (simulation, producer) = start(&sasl_cluster(1), move |calls, request| match failure {
            _ if calls >= calls_lost => request.give(TOKEN),
            SaslFailure::TokenFailed => request.fail(),
            _ => {}
        });
        assert_eq!(last_cause(send(&simulation, &producer)), Cause::Sasl(failure));
        assert_eq!(simulation.block_on(producer.flush(PATIENCE)), Ok(()));
    }
}

#[test]
fn the_callback_hears_of_a_refusal() {
    let (simulation, producer) = start(&sasl_cluster(1), |_, request| {
        let token = if request.follows_refusal() { TOKEN } else { "stale" };
        request.give(token);
    });
    assert_eq!(kept(send(&simulation, &producer)), Err(Cause::Sasl(SaslFailure::TokenRefused)));
    assert!(producer.topic("t").unwrap().try_send(Record::new("value")).is_ok());
    simulation.advance(Duration::from_secs(1));
    assert_eq!(producer.link_state(), batchling::LinkState::Connected);
}

#[test]
fn a_line_end_after_a_token_is_left_out() {
    let (simulation, producer) = start(&sasl_cluster(1), |_, request| request.give(&format!("{TOKEN}\r\n")));
    assert_eq!(send(&simulation, &producer), Ok(()));
}

#[test]
fn a_token_or_extension_that_would_break_the_message_is_not_sent() {
    let cluster = sasl_cluster(1);
    let sound = ("cluster", "lkc-1");
    let broken = [("", sound), ("a\x01b", sound), ("Bearer a", sound), (TOKEN, ("auth", "a")), (TOKEN, ("a", "b\x01"))];
    for (token, extension) in broken {
        let (simulation, producer) = start(&cluster, move |_, request| request.give_with(token, &[extension]));
        assert_eq!(kept(send(&simulation, &producer)), Err(Cause::Sasl(SaslFailure::InvalidToken)));
    }
    assert_eq!(count(&cluster, ApiKey::SaslAuthenticate), 0);
}
