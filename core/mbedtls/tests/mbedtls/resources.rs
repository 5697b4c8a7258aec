use batchling_mbedtls::Error as SetupError;

use super::*;

#[test]
fn a_heap_of_the_peak_serves_and_any_smaller_one_is_named() {
    let mut heap = heap();
    for ca in [Authority::new("P-256"), Authority::rsa("RSA")] {
        for server in servers(&cluster(), &ca.intermediate().issue(), None) {
            let tls = trusting(&mut *heap, &ca);
            assert_eq!(send_to(&server, &tls), Ok(()));
            let peak = tls.heap_peak();
            drop(tls);
            // The lengths of random numbers move the peak a little.
            assert_eq!(send_to(&server, &trusting(&mut heap[..peak + 512], &ca)), Ok(()));
            for len in (0..peak - 512).step_by(193) {
                match Tls::new(&mut heap[..len], &ca.der, random, clock) {
                    Ok(tls) => assert_eq!(send_to(&server, &tls), Err(Cause::Tls(TlsFailure::HeapTooSmall)), "{len}"),
                    Err(error) => assert_eq!(error, SetupError::HeapTooSmall, "{len}"),
                }
            }
        }
    }
}

#[test]
fn connections_that_end_at_any_point_leak_nothing() {
    let (mut heap, ca) = (heap(), Authority::new("root"));
    let tls = trusting(&mut *heap, &ca);
    for server in servers(&cluster(), &ca.issue(), None) {
        (0..3).for_each(|_| assert_eq!(send_to(&server, &tls), Ok(())));
        let peak = tls.heap_peak();
        for bytes in (1..900).step_by(29) {
            for fault in
                [Simulation::cut_after_receiving, Simulation::cut_after_sending, Simulation::stall_after_sending]
            {
                let simulation = Simulation::new(&server);
                fault(&simulation, bytes);
                // A cut costs one connection. A stall lasts, so each connection times out and is dropped.
                _ = run(&simulation, Config::new(Cluster::BOOTSTRAP), tls.over(simulation.transport()), send);
                assert_eq!(send_to(&server, &tls), Ok(()));
            }
        }
        assert!(tls.heap_peak() < peak + 512, "the peak has risen from {peak} to {}", tls.heap_peak());
    }
}

#[test]
fn a_generator_that_fails_at_any_call_is_named() {
    let (mut heap, ca) = (heap(), Authority::new("root"));
    let tls = trusting(&mut *heap, &ca);
    for server in servers(&cluster(), &ca.issue(), None) {
        let mut failures = (0..100).map_while(|calls| {
            RANDOM_CALLS.set(calls);
            send_to(&server, &tls).err()
        });
        assert_eq!(failures.next(), Some(Cause::Tls(TlsFailure::NoRandomness)));
        assert!(failures.all(|cause| cause == Cause::Tls(TlsFailure::NoRandomness)));
    }
}

#[test]
fn a_second_instance_is_refused_until_the_first_is_dropped() {
    let (mut heap, ca, mut other_heap) = (heap(), Authority::new("root"), vec![0; HEAP_LEN]);
    let first = trusting(&mut *heap, &ca);
    assert_eq!(Tls::new(&mut other_heap, &ca.der, random, clock).unwrap_err(), SetupError::InUse);
    assert_outcome(&first, &ca.issue(), Ok(()));
    drop(first);
    heap.fill(0xff);
    assert_outcome(&trusting(&mut other_heap, &ca), &ca.issue(), Ok(()));
}
