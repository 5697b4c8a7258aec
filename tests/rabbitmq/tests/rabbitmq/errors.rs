//! Each mistake gets an error of its own.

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
        ("sensor%403:p%2Fss", "plant%203", "amq.topic", Reason::NoRoute),
    ] {
        let publisher = publisher_as(login, virtual_host);
        assert_eq!(outcome_of(&publisher, exchange, "a", Message::new("x")), not_written(reason), "{login}");
        publisher.close(PATIENCE).unwrap_err();
    }
}

#[test]
fn a_refused_message_takes_no_other_with_it() {
    let publisher = publisher_with("neighbours");
    let (oversize, bad_header) = (vec![0u8; (16 << 20) + 1], [Header::new("CC", "not a list")]);
    for (exchange, message, reason, words) in [
        ("missing", Message::new("x"), Reason::NoSuchExchange, "no exchange 'missing'"),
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
    assert_eq!(publisher.close(PATIENCE).unwrap_err().failures().not_written, 4);
    let mut bodies = NODE.drain_texts("neighbours");
    // A wrong exchange or user id makes no repeat. The others may.
    assert_eq!(bodies[..4], ["before", "after", "before", "after"]);
    bodies.dedup();
    assert_eq!(bodies, ["before", "after"].repeat(4));
}

#[test]
fn a_full_queue_rejects_a_message_and_leaves_a_commit_in_doubt() {
    let publisher = publisher_as("guest:guest", "%2f");
    let limits = [Header::new("x-max-length", 2), Header::new("x-overflow", "reject-publish")];
    publisher.declare(Declaration::queue("full").arguments(&limits)).unwrap();
    let outcomes = [(); 3].map(|()| outcome_of(&publisher, "", "full", Message::new("x")));
    assert_eq!(outcomes, [Ok(()), Ok(()), not_written(Reason::Rejected)]);

    let commit = |exchange, key| {
        let transaction = publisher.begin()?;
        transaction.publish(exchange, key, Message::new("x"))?;
        transaction.commit()
    };
    assert_eq!(commit("", "full"), Err(Error::Unknown(Reason::Rejected.into())));
    assert_eq!(commit("missing", "full"), not_written(Reason::NoSuchExchange));
    assert!(matches!(commit("", "unbound"), Err(Error::Undelivered(failures)) if failures.not_written == 1));
    publisher.close(PATIENCE).unwrap_err();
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
