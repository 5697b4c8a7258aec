//! `EmbassyNet` on real embassy-net stacks: IPv6, and names with several addresses.

mod lan;

use batchling::stacks::EmbassyNet;
use batchling::{Cause, Config, Error, Memory, Producer, Record, Transport};
use lan::{A, AAAA, Host, Lan, PORT};
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

const NAME: &str = "kafka.example";
const DEVICE: u8 = 100;

fn v4(last: u8) -> IpAddr {
    [192, 0, 2, last].into()
}

fn v6(last: u8) -> IpAddr {
    Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, last.into()).into()
}

fn lan_with(hosts: &[(IpAddr, Host)]) -> Lan {
    let lan = Lan::new();
    hosts.iter().for_each(|&(address, host)| lan.host(NAME, address, host));
    lan
}

fn transport(lan: &Lan, addresses: &[IpAddr]) -> EmbassyNet<'static> {
    EmbassyNet::new(lan.stack(addresses), vec![0; 1024].leak(), vec![0; 1024].leak())
}

/// A device with these addresses, whose bootstrap host is also the one that the broker advertises.
fn device(lan: &Lan, addresses: &[IpAddr], host: &str) -> Producer {
    let bootstrap = if host.contains(':') { format!("[{host}]:{PORT}") } else { format!("{host}:{PORT}") };
    lan.cluster.advertise(1, &format!("{host}:{PORT}"));
    let (memory, platform) = (Box::new(Memory::<16, 1>::new()), Box::new(lan.simulation.platform()));
    let config = Config::new(&*bootstrap.leak());
    let (producer, mut runner) = batchling::new(config, Box::leak(memory), Box::leak(platform)).unwrap();
    let transport = transport(lan, addresses);
    lan.simulation.spawn(async move { runner.run(transport).await });
    producer
}

/// Sends a record, and gives the whole seconds that it took, or what is in its way after three minutes.
fn deliver(lan: &Lan, producer: &Producer) -> Result<u64, Cause> {
    let (start, stored) = (lan.simulation.elapsed(), lan.cluster.records("readings").len());
    producer.topic("readings").unwrap().try_send(Record::new("21.5")).unwrap();
    match lan.simulation.block_on(producer.flush(Duration::from_secs(180))) {
        Ok(()) => assert_eq!(lan.cluster.records("readings").len(), stored + 1),
        Err(Error::TimedOut(Some(trouble))) => return Err(trouble.cause()),
        Err(error) => panic!("{error}"),
    }
    Ok((lan.simulation.elapsed() - start).as_secs())
}

#[test]
fn a_device_asks_for_and_uses_the_version_of_ip_that_it_has() {
    let cases: [(&[IpAddr], _, _); 3] =
        [(&[v4(DEVICE)], A, v4(1)), (&[v6(DEVICE)], AAAA, v6(1)), (&[v4(DEVICE), v6(DEVICE)], A, v4(1))];
    for (addresses, query, reached) in cases {
        let lan = lan_with(&[(v4(1), Host::Serves), (v6(1), Host::Serves)]);
        assert_eq!(deliver(&lan, &device(&lan, addresses, NAME)), Ok(0));
        let mut seen = lan.seen.take();
        seen.queries.dedup();
        seen.connections.dedup();
        assert_eq!((seen.queries, seen.connections), (vec![query], vec![reached]), "from {addresses:?}");
    }
}

#[test]
fn an_address_in_place_of_a_name_needs_no_query() {
    for address in [v4(1), v6(1)] {
        let lan = lan_with(&[(address, Host::Serves)]);
        assert_eq!(deliver(&lan, &device(&lan, &[v4(DEVICE), v6(DEVICE)], &address.to_string())), Ok(0));
        assert_eq!(lan.seen.take().queries, [0; 0]);
    }
}

#[test]
fn a_name_with_only_ipv6_is_reached_at_once_by_a_device_with_both() {
    let lan = lan_with(&[(v6(1), Host::Serves)]);
    assert_eq!(deliver(&lan, &device(&lan, &[v4(DEVICE), v6(DEVICE)], NAME)), Ok(0));
}

#[test]
fn what_is_out_of_reach_is_named() {
    let cases = [
        (NAME.to_owned(), v4(1), Host::Refuses, Cause::Refused),
        (NAME.to_owned(), v4(1), Host::DropsPackets, Cause::ConnectTimedOut),
        (NAME.to_owned(), v6(1), Host::Serves, Cause::NameNotResolved),
        (v6(1).to_string(), v6(1), Host::Serves, Cause::Unreachable),
    ];
    for (host, address, behaviour, cause) in cases {
        let lan = lan_with(&[(address, behaviour)]);
        assert_eq!(deliver(&lan, &device(&lan, &[v4(DEVICE)], &host)), Err(cause), "{host} at {address}");
    }
}

#[test]
fn a_failing_address_costs_at_most_one_timeout_and_is_then_avoided() {
    for (failing, seconds) in
        [(Host::Refuses, 0), (Host::HangsUp, 0), (Host::DropsPackets, 10), (Host::KeepsSilent, 10)]
    {
        for working in [v4(2), v6(2)] {
            let lan = lan_with(&[(v4(1), failing), (working, Host::Serves)]);
            let producer = device(&lan, &[v4(DEVICE), v6(DEVICE)], NAME);
            assert_eq!(deliver(&lan, &producer), Ok(seconds), "{failing:?}, and {working}");
            lan.seen.take();
            for wake in 0..4 {
                // Neither a close by the device nor one by the broker counts against the address.
                if wake % 2 == 0 {
                    lan.simulation.block_on(producer.suspend(Duration::from_secs(1)));
                    producer.resume();
                } else {
                    lan.simulation.cut_connections();
                }
                lan.simulation.advance(Duration::from_secs(60));
                assert_eq!(deliver(&lan, &producer), Ok(0), "{failing:?}, and {working}");
            }
            let seen = lan.seen.take();
            assert_eq!((seen.queries.len(), seen.connections), (4, vec![working; 4]), "{failing:?}");
        }
    }
}

#[test]
fn the_one_address_that_works_is_found_among_eight() {
    let addresses = [1, 2, 3, 4].map(|last| [v4(last), v6(last)]).concat();
    for &working in &addresses {
        let host = |&address| (address, if address == working { Host::Serves } else { Host::DropsPackets });
        let lan = lan_with(&Vec::from_iter(addresses.iter().map(host)));
        let seconds = deliver(&lan, &device(&lan, &[v4(DEVICE), v6(DEVICE)], NAME));
        assert!(seconds.is_ok(), "{working}: {seconds:?}");
    }
}

#[test]
fn a_name_server_that_drops_one_type_of_query_does_not_hide_the_other() {
    for (ignored, address) in [(A, v6(1)), (AAAA, v4(1))] {
        let lan = lan_with(&[(address, Host::Serves)]);
        lan.ignore_queries(ignored);
        let producer = device(&lan, &[v4(DEVICE), v6(DEVICE)], NAME);
        // A lost connection makes the device try the other type first.
        for _ in 0..2 {
            assert!(deliver(&lan, &producer).is_ok(), "{address}");
            lan.simulation.half_open_connections();
        }
    }
}

#[test]
fn a_broker_that_is_down_does_not_keep_another_on_its_dead_address() {
    let lan = lan_with(&[(v4(1), Host::DropsPackets), (v6(1), Host::Serves)]);
    [v4(2), v6(2)].into_iter().for_each(|address| lan.host("down.example", address, Host::DropsPackets));
    let mut transport = transport(&lan, &[v4(DEVICE), v6(DEVICE)]);
    let mut connects = |host| {
        let connected = lan.simulation.run_for(Duration::from_secs(10), transport.connect(host, PORT));
        connected.is_some_and(|stream| stream.is_ok())
    };
    assert_eq!([NAME, "down.example", NAME].map(&mut connects), [false, false, true]);
}
