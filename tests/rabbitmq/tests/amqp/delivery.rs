//! What is published is what other clients read.

use std::time::Duration;

use batchling_kafka::Proxy;
use batchling_std::Timestamp;
use batchling_std::amqp::{Builder, Header};

use super::*;

fn random_body(number: i32) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let len = match number % 10_000 {
        1 => 0,
        2 => 131_064,
        3 => 131_065,
        4 => 1_000_000,
        _ => random.usize(..200),
    };
    Vec::from_iter((0..len).map(|_| random.u8(..)))
}

#[test]
fn a_hundred_thousand_messages_are_read_back_intact_and_in_order() {
    const COUNT: i32 = 100_000;
    let publisher = publisher_with("many");
    publisher.declare(Declaration::exchange("plant", "topic")).unwrap();
    publisher.declare(Declaration::binding("many", "plant", "floor.*")).unwrap();
    for number in 0..COUNT {
        let (body, id) = (random_body(number), format!("id-{number}"));
        let headers = [Header::new("number", number), Header::new("unit", "°C")];
        let message = (Message::new(&body).headers(&headers).priority(number as u8 % 10))
            .correlation_id(&id[1..])
            .reply_to("answers")
            .expiration(Duration::from_secs(3600))
            .message_id(&id)
            .timestamp(Timestamp::from_unix_secs(1_800_000_000 + number as u64))
            .kind("reading")
            .user_id("guest")
            .app_id("tests");
        publisher.publish("plant", "floor.3", message).unwrap();
    }
    publisher.close(5 * PATIENCE).unwrap();

    let received = NODE.drain("many");
    assert_eq!(received.len(), COUNT as usize);
    for (number, message) in (0..).zip(received) {
        // The three declarations took the first numbers.
        let headers = format!("{{number=Integer {number}, unit=°C, x-batchling-seq=Integer {}}}", number + 3);
        let (priority, time) = (number as u8 % 10, 1_800_000_000 + number);
        let rest = format!("{priority}, d-{number}, answers, 3600000, id-{number}, {time}, reading, guest, tests");
        assert_eq!(message.description, format!("[application/octet-stream, null, {headers}, 2, {rest}]"));
        assert!(message.body == random_body(number), "the body of {number}");
    }
}

#[test]
fn spring_receives_text_as_a_string_and_bytes_as_bytes() {
    let publisher = publisher_with("spring");
    for message in [Message::new("grüß 温度"), Message::typed(&"typed é"), Message::new(b"raw"), Message::new("")]
    {
        publisher.publish("", "spring", message).unwrap();
    }
    publisher.close(PATIENCE).unwrap();
    let received = NODE.drain_with_spring("spring");
    let received = received.iter().map(|it| (&*it.description, str::from_utf8(&it.body).unwrap()));
    assert_eq!(
        Vec::from_iter(received),
        [("String", "grüß 温度"), ("String", "typed é"), ("byte[]", "raw"), ("String", "")]
    );
}

#[test]
fn headers_of_every_type_are_read_back_and_hide_no_return() {
    let publisher = publisher_with("headers");
    let headers = [
        Header::new("CC", &["a", "b"][..]),
        Header::new("bool", true),
        Header::new("bytes", &[0u8, 1][..]),
        Header::new("double", 1.5),
        Header::new("int", -1),
        Header::new("long", 1i64 << 40),
        Header::new("time", Timestamp::from_unix_secs(7)),
        Header::new("z", "last"),
    ];
    let (message, large) = (Message::new("x").headers(&headers), vec![1u8; 400_000]);
    let routes = [("headers", message), ("unbound", message), ("unbound", Message::new(&large)), ("headers", message)];
    let receipts = routes.map(|(key, message)| publisher.publish_tracked("", key, message).unwrap());
    let returned = not_written(Reason::NoRoute);
    assert_eq!(receipts.map(|mut receipt| receipt.wait_within(PATIENCE)), [Ok(()), returned, returned, Ok(())]);
    publisher.flush(PATIENCE).unwrap_err();
    let expected = "{CC=[a, b], bool=Boolean true, bytes=bytes [0, 1], double=Double 1.5, int=Integer -1, \
                    long=Long 1099511627776, time=Date 7, x-batchling-seq=Integer 1, z=last}";
    let received = NODE.drain("headers");
    assert!(received.len() == 2 && received[0].description.contains(expected), "{received:?}");
}

#[test]
fn committed_messages_appear_and_rolled_back_ones_never_do() {
    let publisher = publisher_with("transacted");
    let begin = |bodies: &[&str]| {
        let transaction = publisher.begin().unwrap();
        bodies.iter().for_each(|body| transaction.publish("", "transacted", Message::new(body)).unwrap());
        // So that the broker holds them.
        publisher.flush(PATIENCE).unwrap();
        transaction
    };
    begin(&["rolled", "back"]).rollback();
    begin(&["one", "two"]).commit().unwrap();
    drop(begin(&["dropped"]));
    let open = begin(&["three"]);
    outcome_of(&publisher, "", "transacted", Message::new("confirmed meanwhile")).unwrap();
    open.commit().unwrap();
    let _left_open = begin(&["closed"]);
    publisher.close(PATIENCE).unwrap();
    assert_eq!(NODE.drain_texts("transacted"), ["one", "two", "confirmed meanwhile", "three"]);
}

#[test]
fn a_commit_whose_answer_is_lost_is_unknown() {
    let proxy = Proxy::to(([127, 0, 0, 1], NODE.port()).into());
    let publisher = Publisher::connect(format!("amqp://{}", proxy.address())).unwrap().within(PATIENCE);
    publisher.declare(Declaration::queue("in-doubt")).unwrap();
    let transaction = publisher.begin().unwrap();
    transaction.publish("", "in-doubt", Message::new("a")).unwrap();
    publisher.flush(PATIENCE).unwrap();
    proxy.lose_replies();
    let commit = std::thread::spawn(move || transaction.commit());
    batchling_kafka::wait_for("the commit", || (NODE.drain_texts("in-doubt") == ["a"]).then_some(()));
    proxy.cut();
    assert!(matches!(commit.join().unwrap(), Err(Error::Unknown(_))));
}

#[test]
fn heartbeats_keep_an_idle_connection_and_the_close_is_clean() {
    let proxy = Proxy::to(([127, 0, 0, 1], NODE.port()).into());
    proxy.capture();
    let publisher = Publisher::connect(format!("amqp://{}?heartbeat=4", proxy.address())).unwrap();
    publisher.within(PATIENCE).declare(Declaration::queue("idle")).unwrap();
    // The broker gives up on a silent client within three timeouts.
    std::thread::sleep(Duration::from_secs(13));
    outcome_of(&publisher, "", "idle", Message::new("x")).unwrap();
    publisher.close(PATIENCE).unwrap();
    assert_eq!(proxy.connections(), 1);
    batchling_kafka::wait_for("the close", || {
        proxy.captured()[0].ends_with(b"\0\x0a\0\x32\0\xc8\0\0\0\0\0\xce").then_some(())
    });
}

#[test]
fn amqps_checks_the_broker_and_shows_a_client_certificate() {
    let (port, identity, stranger) = (NODE.tls_port(), CA.issue(), Authority::new("stranger"));
    let files =
        [("ca.pem", &CA.pem), ("other.pem", &stranger.pem), ("me.pem", &identity.chain), ("me.key", &identity.key)];
    let [ca, other, chain, key] = files.map(|(name, pem)| NODE.write(name, pem).display().to_string());
    let connect = |query: &str| {
        let url = format!("amqps://127.0.0.1:{port}?certfile={chain}&keyfile={key}{query}");
        Builder::from_url(url).and_then(Builder::connect).unwrap().within(PATIENCE)
    };
    let publisher = connect(&format!("&cacertfile={ca}"));
    publisher.declare(Declaration::queue("secret")).unwrap();
    outcome_of(&publisher, "", "secret", Message::new(&"x".repeat(100_000))).unwrap();
    // The certificate's user may declare this one queue, where `guest` may declare any.
    let external = connect(&format!("&cacertfile={ca}&auth_mechanism=external&verify=verify_peer&channel_max=8"));
    external.declare(Declaration::queue("external")).unwrap();
    external.declare(Declaration::queue("guests")).unwrap_err();
    let distrustful = connect(&format!("&cacertfile={other}"));
    let (cause, _) = kept(distrustful.declare(Declaration::queue("secret")));
    assert!(matches!(cause, Cause::Tls(_)), "{cause:?}");
    distrustful.close(Duration::ZERO).unwrap();

    let plain = Publisher::connect(format!("amqp://127.0.0.1:{port}")).unwrap();
    plain.publish("", "secret", Message::new("x")).unwrap();
    batchling_kafka::wait_for("the advice", || plain.trouble().filter(|trouble| trouble.to_string().contains("TLS")));
    plain.close(Duration::ZERO).unwrap_err();
}

#[test]
fn the_async_calls_run_on_another_thread_and_executor() {
    let publisher = Publisher::connect(NODE.url()).unwrap().within(PATIENCE);
    let work = async move {
        publisher.declare_async(Declaration::queue("awaited")).await?;
        publisher.publish_async("", "awaited", Message::new("a")).await?;
        publisher.publish_tracked_async("", "awaited", Message::typed(&"b")).await?.await?;
        let transaction = publisher.begin_async().await?;
        transaction.publish_async("", "awaited", Message::new("c")).await?;
        transaction.commit_async().await?;
        publisher.flush_async(PATIENCE).await?;
        Ok::<_, Error>(publisher.close_async(PATIENCE).await?)
    };
    std::thread::spawn(|| futures_lite::future::block_on(work)).join().unwrap().unwrap();
    assert_eq!(NODE.drain_texts("awaited"), ["a", "b", "c"]);
}
