//! One owner at a time, and no lock that outlives it.

use std::io::{self, BufRead, BufReader, Read};
use std::process::Stdio;
use std::sync::Barrier;
use std::thread;

use batchling_std::Error;
use batchling_std::spool::Failure;

use super::{Site, close, commit, readings};
use crate::support::{argument, this_test};

#[test]
fn a_second_owner_is_refused_and_the_first_goes_on() {
    let (site, values) = (Site::new(), readings(2));
    let first = site.offline().connect().unwrap();
    commit(&first, &values[..1]);
    site.assert_refused(Failure::InUse);
    commit(&first, &values[1..]);
    close(&first);
    assert_eq!(site.drain().0, values);
}

#[test]
#[ignore = "slow; `tests/run spool-files` runs it"]
fn of_several_that_make_a_spool_at_once_one_gets_it() {
    let (site, start) = (Site::new(), Barrier::new(4));
    let opened = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| (start.wait(), site.offline().connect()).1));
        threads.map(|thread| thread.join().unwrap())
    });
    let errors = Vec::from_iter(opened.iter().filter_map(|opened| opened.as_ref().err()));
    assert_eq!(errors, [&Error::Spool(Failure::InUse); 3]);
    assert_eq!(site.names(), ["spool"]);
}

#[test]
fn a_spool_opens_again_after_a_close_or_a_drop() {
    let (site, values) = (Site::new(), readings(6));
    let mut closed = Vec::new();
    for (round, value) in values.iter().enumerate() {
        let producer = site.offline().connect().unwrap();
        producer.topic(crate::TOPIC).unwrap().send(batchling_std::Record::new(value)).unwrap();
        if round % 2 == 0 {
            assert_eq!(close(&producer).records, round as u64 + 1);
            closed.push(producer);
        }
    }
    assert_eq!(site.drain().0, values);
}

#[test]
fn a_spool_opens_again_after_a_kill() {
    let site = Site::new();
    if let Some(path) = argument() {
        let producer = site.offline().spool(path).connect().unwrap();
        drop(site.folder);
        commit(&producer, &readings(3));
        println!("synced");
        return drop(io::stdin().read(&mut [0]));
    }
    let mut child =
        this_test(site.path.to_str().unwrap()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert!(BufReader::new(child.stdout.take().unwrap()).lines().any(|line| line.unwrap().ends_with("synced")));
    assert!(batchling_std::spool::is_in_use(&site.path).unwrap());
    child.kill().unwrap();
    child.wait().unwrap();
    let (values, status) = site.drain();
    assert_eq!((values, status.damage), (readings(3), 0));
}
