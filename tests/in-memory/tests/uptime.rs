//! `Uptime`, in a task and in a loop that polls only when it is told to.
//!
//! A program has one such loop, and a wake-up anywhere in the program counts. So this is a program with one test.

use batchling::spool::{Geometry, Storage, StorageError};
use batchling::stacks::Uptime;
use batchling::{Cause, Config, Instant, Joined, Memory, Platform, Record, Stream, TakeTurns, Transport};
use batchling_testkit::{Clock, Cluster, Fault, Flash, Simulation};
use embassy_futures::join::join3;
use embedded_io_async::{ErrorType, Read, Write};
use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

const LINGER: Duration = Duration::from_secs(7);
const HOUR: Duration = Duration::from_secs(3600);

thread_local!(static CLOCK: RefCell<Option<Clock>> = const { RefCell::new(None) });
static UPTIME: Uptime = Uptime::new(|| CLOCK.with_borrow(|clock| clock.as_ref().unwrap().elapsed().as_millis() as u64));

/// Hardware, whose interrupt calls `Uptime::wake` besides waking its task.
struct Hardware<T>(T);

struct Interrupt(Waker);

impl Wake for Interrupt {
    fn wake(self: Arc<Self>) {
        Uptime::wake();
        self.0.wake_by_ref();
    }
}

async fn with_interrupt<T>(operation: impl Future<Output = T>) -> T {
    let mut operation = pin!(operation);
    let interrupt = |cx: &Context| Waker::from(Arc::new(Interrupt(cx.waker().clone())));
    poll_fn(|cx| operation.as_mut().poll(&mut Context::from_waker(&interrupt(cx)))).await
}

impl<T: Transport> Transport for Hardware<T> {
    async fn connect(&mut self, host: &str, port: u16) -> Result<impl Stream, Cause> {
        Ok(TakeTurns::new(Hardware(Joined::new(with_interrupt(self.0.connect(host, port)).await?))))
    }
}

impl<T: ErrorType> ErrorType for Hardware<T> {
    type Error = T::Error;
}

impl<T: Read> Read for Hardware<T> {
    async fn read(&mut self, buffer: &mut [u8]) -> Result<usize, T::Error> {
        with_interrupt(self.0.read(buffer)).await
    }
}

impl<T: Write> Write for Hardware<T> {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, T::Error> {
        with_interrupt(self.0.write(bytes)).await
    }

    async fn flush(&mut self) -> Result<(), T::Error> {
        with_interrupt(self.0.flush()).await
    }
}

impl<T: Storage> Storage for Hardware<T> {
    fn geometry(&self) -> Geometry {
        self.0.geometry()
    }

    async fn read(&mut self, offset: u64, bytes: &mut [u8]) -> Result<(), StorageError> {
        with_interrupt(self.0.read(offset, bytes)).await
    }

    async fn write(&mut self, offset: u64, bytes: &[u8]) -> Result<(), StorageError> {
        with_interrupt(self.0.write(offset, bytes)).await
    }

    async fn sync(&mut self) -> Result<(), StorageError> {
        with_interrupt(self.0.sync()).await
    }

    async fn erase(&mut self, offset: u64, len: u32) -> Result<(), StorageError> {
        with_interrupt(self.0.erase(offset, len)).await
    }
}

fn world() -> (Cluster, Simulation) {
    let cluster = Cluster::new(1).with_topic("readings", 1);
    let simulation = Simulation::new(&cluster);
    simulation.set_latency(Duration::from_millis(20));
    CLOCK.set(Some(simulation.clock()));
    (cluster, simulation)
}

/// Waits for room, for the spool, for a request to time out and for a close. Gives the time that this took.
async fn firmware(cluster: &Cluster, simulation: &Simulation) -> Duration {
    let memory = Box::leak(Box::new(Memory::<16, 1>::new()));
    let (producer, mut runner) = batchling::new(Config::new(Cluster::BOOTSTRAP), memory, &UPTIME).unwrap();
    let spool = runner.spool(Hardware(Flash::<8>::new(simulation, 64 * 1024).storage())).await.unwrap();
    let readings = producer.topic("readings").unwrap();
    let values = Vec::from_iter((0..200).map(|number| format!("{number:0100}")));
    cluster.inject(Fault::hang());
    let application = async {
        for value in &values {
            readings.send(Record::new(value)).await.unwrap();
        }
        producer.sync(HOUR).await.unwrap();
        producer.flush(HOUR).await.unwrap();
        producer.close(HOUR).await.unwrap();
    };
    // Each part comes before the one that wakes it, so one poll is not enough.
    join3(application, spool.run(), runner.run(Hardware(simulation.transport()))).await;
    assert_eq!(cluster.values("readings"), values);
    simulation.elapsed()
}

/// Lets time pass until a poll is due.
fn sleep(simulation: &Simulation) {
    // What the hardware does at once also takes a step of the simulation.
    simulation.advance(Duration::ZERO);
    while UPTIME.now() < UPTIME.next_poll() {
        assert!(simulation.elapsed() < Duration::from_secs(120), "the loop sleeps for ever");
        simulation.advance(Duration::from_millis(1));
    }
}

fn a_loop_is_as_prompt_as_a_task() {
    let (cluster, simulation) = world();
    let clock = simulation.clock();
    let sleep_until = |at: Instant| clock.sleep(Duration::from_millis(at.as_millis()).saturating_sub(clock.elapsed()));
    let in_a_task = simulation.block_on(UPTIME.run(firmware(&cluster, &simulation), sleep_until));
    assert!((30..35).contains(&in_a_task.as_secs()), "one request timeout took {in_a_task:?}");

    let (cluster, simulation) = world();
    let (mut firmware, mut polls) = (pin!(firmware(&cluster, &simulation)), 0);
    while UPTIME.poll(firmware.as_mut()).is_pending() {
        polls += 1;
        assert!(polls < 10_000, "the loop does not sleep");
        sleep(&simulation);
    }
    assert!(simulation.elapsed().abs_diff(in_a_task).as_millis() < 100, "{:?} and {in_a_task:?}", simulation.elapsed());
}

fn a_loop_learns_of_a_send_and_of_its_linger_and_then_sleeps_for_ever() {
    let (cluster, simulation) = world();
    let memory = Box::leak(Box::new(Memory::<16, 1>::new()));
    let (producer, mut runner) =
        batchling::new(Config::new(Cluster::BOOTSTRAP).linger(LINGER), memory, &UPTIME).unwrap();
    let readings = producer.topic("readings").unwrap();
    let mut running = pin!(runner.run(Hardware(simulation.transport())));
    assert!(UPTIME.poll(running.as_mut()).is_pending());
    assert_eq!(UPTIME.next_poll(), Instant::NEVER);

    let mut deliver = |value| {
        let (start, mut polls) = (simulation.elapsed(), Vec::new());
        readings.try_send(Record::new(value)).unwrap();
        while UPTIME.next_poll() != Instant::NEVER {
            sleep(&simulation);
            assert!(UPTIME.poll(running.as_mut()).is_pending());
            polls.push(simulation.elapsed() - start);
        }
        polls
    };
    deliver("opens the connection");
    assert_eq!(deliver("lingers"), [Duration::ZERO, LINGER, LINGER + Duration::from_millis(40)]);
    assert_eq!(cluster.values("readings"), ["opens the connection", "lingers"]);
}

#[test]
fn the_runner_is_polled_when_it_has_work_and_only_then() {
    a_loop_learns_of_a_send_and_of_its_linger_and_then_sleeps_for_ever();
    a_loop_is_as_prompt_as_a_task();
}
