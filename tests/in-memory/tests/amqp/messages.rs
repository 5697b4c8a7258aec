//! Properties, typed bodies, limits and declarations.

use batchling::amqp::{Declaration, Header};
use batchling::{Error, Limit, Output, Serialize, Timestamp};
use batchling_std::Json;
use batchling_testkit::amqp::AMQPValue;

use super::*;

#[test]
fn properties_arrive_as_they_were_set_in_any_company() {
    let rig = Rig::new();
    let headers = [Header::new("floor", 3)];
    // One in seven keeps this quick, and still pairs each property with each other.
    for choice in (0..1u32 << 13).step_by(7) {
        let has = |bit: u32| choice >> bit & 1 == 1;
        let text = |bit, text| if has(bit) { text } else { "" };
        let mut message = (Message::new("x").content_type(text(0, "a")).content_encoding(text(1, "bb")))
            .correlation_id(text(2, "c"))
            .reply_to(text(3, "d"))
            .message_id(text(4, "e"))
            .kind(text(5, "f"))
            .user_id(text(6, "guest"))
            .app_id(text(7, "g"))
            .mandatory(has(8));
        message = if has(9) { message.priority(0).persistent(false) } else { message };
        message = if has(10) { message.expiration(Duration::from_millis(choice.into())) } else { message };
        message = if has(11) { message.timestamp(Timestamp::from_unix_millis(7999)) } else { message };
        message = if has(12) { message.headers(&headers) } else { message };
        rig.simulation.block_on(rig.publisher.publish("", QUEUE, message)).unwrap();
    }
    assert!(rig.settle().iter().all(|outcome| *outcome == CONFIRMED));
    for (it, choice) in rig.broker.messages(QUEUE).into_iter().zip((0u32..).step_by(7)) {
        let has = |bit: u32| choice >> bit & 1 == 1;
        let texts = [
            it.content_type,
            it.content_encoding,
            it.correlation_id,
            it.reply_to,
            it.message_id,
            it.kind,
            it.user_id,
            it.app_id,
        ];
        for ((bit, text), expected) in (0..).zip(texts).zip(["a", "bb", "c", "d", "e", "f", "guest", "g"]) {
            assert_eq!(text.as_deref(), has(bit).then_some(expected));
        }
        assert_eq!((it.priority, it.delivery_mode), if has(9) { (Some(0), Some(1)) } else { (None, Some(2)) });
        assert_eq!((it.expiration, it.timestamp), (has(10).then(|| choice.to_string()), has(11).then_some(7)));
        let headers = it.headers.unwrap_or_default();
        assert_eq!(headers.inner().get("floor"), has(12).then_some(&AMQPValue::LongInt(3)));
        assert_eq!(headers.contains_key("x-batchling-seq"), has(8));
    }
}

#[test]
fn a_forwarded_stamp_cannot_pass_for_the_real_one() {
    let rig = Rig::new().warm();
    rig.publish("a");
    let stale = [Header::new("x-batchling-seq", 1)];
    rig.publisher.try_publish("", "unbound", Message::new("b").headers(&stale)).unwrap();
    assert_eq!(rig.settle(), [CONFIRMED, Outcome::Returned(Reason::NoRoute)]);
}

#[test]
fn bodies_carry_the_content_types_that_spring_gives_them() {
    let (rig, long) = (Rig::new(), Json(vec![7; 10_000]));
    for message in
        [Message::new("é"), Message::new(b"x"), Message::typed(&"é"), Message::typed(&7), Message::typed(&long)]
    {
        rig.publisher.try_publish("", QUEUE, message).unwrap();
    }
    assert_eq!(rig.settle(), [CONFIRMED; 5]);
    let stored = rig.broker.messages(QUEUE);
    let kinds = stored.iter().map(|it| (it.content_type.as_deref().unwrap(), it.content_encoding.as_deref()));
    let (text, bytes) = (("text/plain", Some("UTF-8")), ("application/octet-stream", None));
    assert_eq!(Vec::from_iter(kinds), [text, bytes, text, bytes, ("application/json", Some("UTF-8"))]);
    assert_eq!(stored[3].body, [0, 0, 0, 7]);
    assert_eq!(stored[4].body, format!("{:?}", long.0).replace(' ', "").as_bytes());
}

#[test]
fn what_cannot_be_sent_is_refused_before_it_is_queued() {
    struct Broken;
    impl Serialize for Broken {
        fn serialize(&self, out: &mut Output<'_>) -> Result<(), &'static str> {
            out.write(b"half");
            Err("no reading")
        }
    }

    let (rig, long, huge) = (Rig::new(), "x".repeat(256), "x".repeat(200_000));
    let publish = |key, message| rig.publisher.try_publish("", key, message).unwrap_err();
    let (long_name, huge_value) = ([Header::new(&long, 1)], [Header::new("a", &huge)]);
    for error in [
        publish(&long, Message::new("")),
        publish(QUEUE, Message::new("").reply_to(&long)),
        publish(QUEUE, Message::new("").headers(&long_name)),
        publish(QUEUE, Message::new("").headers(&huge_value)),
        rig.simulation.block_on(rig.publisher.declare(Declaration::queue(""))).unwrap_err(),
    ] {
        assert!(matches!(error, Error::InvalidMessage(_)), "{error}");
    }
    assert!(matches!(publish(QUEUE, Message::new(&huge)), Error::TooLarge { of: Limit::Pool, .. }));
    assert_eq!(publish(QUEUE, Message::typed(&Broken)), Error::Serializer("no reading"));
    assert_eq!((rig.settle().len(), rig.broker.seen().connections), (0, 0));
}

#[test]
fn the_largest_message_that_is_accepted_goes_through_behind_small_ones() {
    let rig = Rig::build(0, Capacity { buffer: 512, ..Capacity::host(4096) }, false, |config| config);
    let publish = |len| rig.simulation.block_on(rig.publisher.publish("", QUEUE, Message::new(&vec![1u8; len])));
    publish(1).unwrap();
    let Err(Error::TooLarge { size, limit, .. }) = publish(5000) else { panic!() };
    publish(5000 - (size - limit)).unwrap();
    publish(1).unwrap();
    assert_eq!(rig.settle(), [CONFIRMED; 3]);
}

#[test]
fn declarations_build_a_route_and_a_refused_one_harms_no_message() {
    let rig = Rig::new();
    let declare = |declaration| rig.simulation.block_on(rig.publisher.declare(declaration));
    declare(Declaration::exchange("sensors", "topic")).unwrap();
    declare(Declaration::queue("floors")).unwrap();
    declare(Declaration::binding("floors", "sensors", "floor.*")).unwrap();
    for (declaration, reason) in [
        (Declaration::exchange("sensors", "fanout"), Reason::Inequivalent),
        (Declaration::binding("missing", "sensors", ""), Reason::NotFound),
        (Declaration::exchange("other", "unheard-of"), Reason::Other(503)),
    ] {
        rig.publisher.try_publish("sensors", "floor.3", Message::new("x")).unwrap();
        assert_eq!(declare(declaration), Err(Error::Unavailable(reason.into())));
    }
    assert_eq!(rig.simulation.block_on(rig.publisher.flush(MINUTE)), Ok(()));
    assert_eq!((rig.settle(), rig.broker.bodies("floors").len()), (vec![CONFIRMED; 3], 3));
}
