//! Each mistake gets an error of its own.

use std::time::Duration;

use batchling_kafka::wait_for;
use batchling_std::amqp::Header;

use super::*;

fn publisher_as(login: &str, virtual_host: &str) -> Publisher {
    Publisher::connect(format!("amqp://{login}@127.0.0.1:{}/{virtual_host}", NODE.port())).unwrap().within(PATIENCE)
}

#[test]
fn a_wrong_password_virtual_host_and_permission_are_told_apart() {
    for (login, virtual_host, exchange, reason) in [
        ("guest:wrong", "", "", Reason::LoginRefused),
        ("guest:guest", "missing", "", Reason::VirtualHostRefused),
        ("guest:guest", "plant%203", "", Reason::VirtualHostRefused),
        ("sensor%403:p%2Fss", "plant%203", "amq.direct", Reason::AccessRefused),
    ] {
        let publisher = publisher_as(login, virtual_host);
        assert_eq!(kept(outcome_of(&publisher, exchange, "a", Message::new("x"))).0, reason.into(), "{login}");
        assert_eq!(publisher.close(Duration::ZERO).unwrap_err().messages().count(), 1);
    }
    let publisher = publisher_as("sensor%403:p%2Fss", "plant%203");
    assert_eq!(outcome_of(&publisher, "amq.topic", "a", Message::new("x")), not_written(Reason::NoRoute));
    publisher.close(PATIENCE).unwrap_err();
}

/// Flushes until no refusal is left.
fn flush_fully(publisher: &Publisher) {
    wait_for("the refusal to end", || Some(publisher.flush(PATIENCE)).filter(|it| !matches!(it, Err(Error::Kept(_)))))
        .unwrap();
}

#[test]
fn a_late_permission_and_a_late_exchange_lose_nothing() {
    let (owner, newcomer) = (publisher_with("late"), publisher_as("newcomer:new", "%2f"));
    let bodies = Vec::from_iter((0..5000).map(|number| number.to_string()));
    bodies.iter().for_each(|body| newcomer.publish("late", "a", Message::new(body)).unwrap());
    assert_eq!(kept(newcomer.flush(PATIENCE)), (Reason::AccessRefused.into(), Some("late".into())));

    NODE.control(&["set_permissions", "newcomer", ".*", ".*", ".*"]);
    wait_for("the permission", || (kept(newcomer.flush(PATIENCE)).0 == Reason::NoSuchExchange.into()).then_some(()));
    assert_eq!(outcome_of(&newcomer, "", "late", Message::new("passing")), Ok(()));

    // An alternate exchange routes from the first moment, which a binding that follows would not.
    owner.declare(Declaration::exchange("late-rest", "fanout")).unwrap();
    owner.declare(Declaration::binding("late", "late-rest", "")).unwrap();
    let alternate = [Header::new("alternate-exchange", "late-rest")];
    owner.declare(Declaration::exchange("late", "direct").arguments(&alternate)).unwrap();
    flush_fully(&newcomer);
    assert_eq!(NODE.drain_texts("late"), [vec!["passing".into()], bodies].concat());
}

#[test]
fn a_refused_message_takes_no_other_with_it() {
    let publisher = publisher_with("neighbours");
    let (oversize, bad_header) = (vec![0u8; (16 << 20) + 1], [Header::new("CC", "not a list")]);
    for (exchange, message, reason, words) in [
        ("", Message::new("x").user_id("other"), Reason::WrongUserId, "user_id property set to 'other'"),
        ("", Message::new(&oversize), Reason::TooLarge, "16777217"),
        ("", Message::new("x").headers(&bad_header), Reason::Other(406), "CC"),
    ] {
        let three = [("", Message::new("before")), (exchange, message), ("", Message::new("after"))];
        let receipts =
            three.map(|(exchange, message)| publisher.publish_tracked(exchange, "neighbours", message).unwrap());
        assert_eq!(receipts.map(|mut receipt| receipt.wait_within(PATIENCE)), [Ok(()), not_written(reason), Ok(())]);
        assert!(publisher.last_reply().unwrap().contains(words), "{:?}", publisher.last_reply());
    }
    assert_eq!(publisher.close(PATIENCE).unwrap_err().failures().not_written, 3);
    let mut bodies = NODE.drain_texts("neighbours");
    // A wrong user id makes no repeat. The others may.
    assert_eq!(bodies[..2], ["before", "after"]);
    bodies.dedup();
    assert_eq!(bodies, ["before", "after"].repeat(3));
}

#[test]
fn a_full_queue_gets_its_message_later_and_leaves_a_commit_in_doubt() {
    let publisher = publisher_as("guest:guest", "%2f");
    let limits = [Header::new("x-max-length", 2), Header::new("x-overflow", "reject-publish")];
    publisher.declare(Declaration::queue("full").arguments(&limits)).unwrap();
    ["a", "b", "c"].into_iter().for_each(|body| publisher.publish("", "full", Message::new(body)).unwrap());
    assert_eq!(kept(publisher.flush(PATIENCE)), (Reason::Rejected.into(), Some("full".into())));

    let commit = |exchange, key| {
        let transaction = publisher.begin()?;
        transaction.publish(exchange, key, Message::new("x"))?;
        transaction.commit()
    };
    assert_eq!(commit("", "full"), Err(Error::Unknown(Reason::Rejected.into())));
    assert_eq!(commit("missing", "full"), not_written(Reason::NoSuchExchange));
    assert!(matches!(commit("", "unbound"), Err(Error::Undelivered(failures)) if failures.not_written == 1));

    // The Java reader would also take the kept message as it came in, without reporting it.
    NODE.control(&["purge_queue", "full"]);
    flush_fully(&publisher);
    assert_eq!(NODE.drain_texts("full"), ["c"]);
    publisher.close(PATIENCE).unwrap();
}

#[test]
fn a_refused_declaration_says_why() {
    let (publisher, quorum) = (publisher_with("declared"), [Header::new("x-queue-type", "quorum")]);
    for (declaration, reason) in [
        (Declaration::queue("declared").arguments(&quorum), Reason::Inequivalent),
        (Declaration::binding("missing", "amq.topic", "a"), Reason::NotFound),
        (Declaration::exchange("amq.mine", "direct"), Reason::AccessRefused),
        (Declaration::exchange("odd", "unheard-of"), Reason::Other(406)),
    ] {
        assert_eq!(publisher.declare(declaration), Err(Error::Unavailable(reason.into())));
    }
    publisher.declare(Declaration::queue("replicated").arguments(&quorum)).unwrap();
    outcome_of(&publisher, "", "replicated", Message::new("x")).unwrap();
    publisher.close(PATIENCE).unwrap();
}
