//! One seed: traffic and faults at random, and then either a recovery or a sudden end.

use crate::{
    application::{Application, CLOSING, Interrupts},
    audit::Totals,
    dice::Dice,
    faults::Damage,
    interrupts,
    journal::Journal,
    memory,
    recovery::RECOVERY,
    setup::{MAX_TASKS, Setup, WallClock},
};
use batchling::{LinkState, Runner, Settled, Transport};
use batchling_testkit::{Cluster, Simulation};
use embassy_futures::select::{Either, select};
use embassy_sync::{blocking_mutex::raw::NoopRawMutex, signal::Signal};
use std::{
    rc::Rc,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

/// What can befall the runner's task.
enum Mishap {
    FutureDropped,
    RunnerDropped,
}

pub struct Run {
    pub app: Rc<Application>,
    pub cluster: Cluster,
    pub simulation: Simulation,
    pub damage: Damage,
    mishap: Rc<Signal<NoopRawMutex, Mishap>>,
    /// While suspended, the count of attempts to connect.
    pub suspended: Option<usize>,
}

/// Panics if a promise is broken.
pub fn run(seed: u64, verbose: bool) -> Totals {
    let dice = &mut Dice::new(seed);
    let mut run = Run::new(dice, verbose);
    let calm = dice.pick(&[2, 4, 12]);
    if run.app.setup.bulk {
        run.race_full_requests();
    } else if dice.one_in(8) {
        run.race_first_metadata(dice);
    } else if run.app.setup.wide {
        run.race_wide_window(dice);
    }
    for _ in 0..10 + dice.below(if run.app.setup.bulk { 20 } else { 90 }) {
        run.act(dice);
        if dice.one_in(calm) {
            run.disturb(dice);
        }
        let longest = if dice.one_in(300) { 1_500_000 } else { dice.pick(&[10, 100, 1000, 60_000]) };
        run.pass(dice.millis(0, longest));
        if dice.one_in(8) {
            run.heal();
        }
    }
    let sudden = dice.one_in(5);
    if sudden && dice.one_in(4) {
        run.race_partial_write(dice);
    }
    if !sudden {
        run.recover(dice);
    } else if dice.one_in(4) {
        run.mishap.signal(Mishap::RunnerDropped);
        run.simulation.advance(dice.millis(0, 10));
    }
    run.close(dice.millis(0, 10_000));
    run.audit(sudden)
}

impl Run {
    fn new(dice: &mut Dice, verbose: bool) -> Self {
        let setup = Setup::random(dice);
        let cluster = setup.cluster(dice);
        let simulation = setup.network(&cluster, dice);
        let (journal, clock) = (Arc::new(Mutex::new(Journal::default())), simulation.clock());
        let config = setup.config(dice);
        let on_outcome = {
            let (journal, clock) = (Arc::clone(&journal), clock.clone());
            move |settled: &Settled<'_>| {
                // A runner that is dropped by a failed check has nothing to add.
                let Some(mut journal) = journal.lock().ok().filter(|_| !thread::panicking()) else { return };
                let places = journal.settle(settled, clock.elapsed());
                if verbose {
                    println!("{:>10} records {places:?}: {:?}", clock.elapsed().as_millis(), settled.outcome());
                }
            }
        };
        let (producer, runner) = memory::producer(&setup, config, simulation.platform(), on_outcome);
        let missing = |dice: &mut Dice| setup.harsh && dice.one_in(8);
        let partitions: Vec<i32> =
            (0..setup.topics).map(|_| if missing(dice) { 0 } else { dice.scaled(1, 6) as i32 }).collect();
        let app = Rc::new(Application {
            origin_millis: simulation.timestamp().as_unix_millis() - clock.elapsed().as_millis() as u64,
            knows_time: (setup.wall_clock == WallClock::Known).into(),
            tasks: Default::default(),
            refusals: Default::default(),
            waiting: Default::default(),
            interrupts: Interrupts::new(dice.fork()).into(),
            setup,
            producer,
            clock,
            journal,
            partitions,
            verbose,
        });
        app.note(format_args!("{:?}, with partitions {:?}", app.setup, app.partitions));

        let damage = Damage::new(&app.setup);
        let mut run = Self { app, cluster, simulation, damage, mishap: Rc::new(Signal::new()), suspended: None };
        for (topic, count) in run.app.partitions.clone().into_iter().enumerate() {
            match count {
                0 => run.note_missing(topic),
                _ => run.grow_topic(topic, count),
            }
        }
        if run.app.setup.takes_turns {
            run.start(runner, run.simulation.turn_taking_transport());
        } else {
            run.start(runner, run.simulation.transport());
        }
        run
    }

    fn start(&self, mut runner: Runner, transport: impl Transport + Clone + 'static) {
        let (mishap, app) = (Rc::clone(&self.mishap), Rc::clone(&self.app));
        let task = async move {
            loop {
                let running = async {
                    match app.setup.fixed_sockets {
                        true => runner.run_on([(); 3].map(|()| transport.clone())).await,
                        false => memory::run(&mut runner, &transport).await,
                    }
                };
                if !matches!(select(running, mishap.wait()).await, Either::Second(Mishap::FutureDropped)) {
                    app.journal().closing = true;
                    return;
                }
            }
        };
        let app = Rc::clone(&self.app);
        self.simulation.spawn(interrupts::interrupt(task, Rc::new(move || app.interrupt())));
    }

    /// Does one of the things that an application does.
    fn act(&mut self, dice: &mut Dice) {
        let (limit, topic, own_dice) = (dice.millis(0, 20_000), dice.below(self.app.setup.topics), dice.fork());
        let patience = dice.millis(0, 200_000);
        match dice.below(40) {
            0..4 => self.spawn("flush", async move |app| _ = app.clock.timeout(patience, app.flush(limit)).await),
            4 => self.spawn("partitions", async move |app| app.count_partitions(topic, limit).await),
            5 => {
                self.suspend(limit);
                if dice.one_in(5) {
                    self.sleep_for_a_day();
                }
            }
            6..10 => self.resume(),
            10 => {
                self.app.note(format_args!("the runner's future is dropped"));
                self.mishap.signal(Mishap::FutureDropped);
            }
            11 => self.set_wall_clock(),
            12..16 => self.app.interrupts.borrow_mut().left += dice.scaled(1, 30),
            16 if dice.one_in(3) => self.race_restart(dice),
            17 if self.app.setup.harsh && dice.one_in(3) => self.race_overtaking(dice),
            18 if dice.one_in(4) => self.race_losses(dice),
            19..27 if self.app.setup.forgets => self.app.name_other_topics(dice),
            _ => self.spawn("send", async move |app| app.send_burst(own_dice).await),
        }
    }

    pub fn spawn(&self, name: &'static str, task: impl AsyncFnOnce(&Application) + 'static) {
        if self.app.tasks.borrow().len() == MAX_TASKS {
            return;
        }
        let app = Rc::clone(&self.app);
        app.tasks.borrow_mut().push(name);
        self.simulation.spawn(async move {
            task(&app).await;
            let mut tasks = app.tasks.borrow_mut();
            let index = tasks.iter().position(|&other| other == name);
            tasks.remove(index.expect("listed above"));
        });
    }

    pub fn suspend(&mut self, limit: Duration) {
        self.app.note(format_args!("suspend within {limit:?}"));
        let done = self.simulation.run_for(limit + CLOSING, self.app.producer.suspend(limit));
        assert!(done.is_some(), "a suspend overran its limit");
        self.suspended = Some(self.simulation.stats().connects);
        self.pass(Duration::ZERO);
    }

    /// Stays suspended for long enough that the brokers forget the producer.
    pub fn sleep_for_a_day(&mut self) {
        // No real network holds the last request of a closed connection for a day, and then delivers it.
        self.heal();
        self.pass(Duration::from_secs(25 * 3600));
    }

    pub fn resume(&mut self) {
        self.app.note(format_args!("resume"));
        self.app.producer.resume();
        self.suspended = None;
    }

    fn set_wall_clock(&self) {
        self.app.note(format_args!("the wall clock is set"));
        self.app.knows_time.set(true);
        match self.app.setup.wall_clock {
            WallClock::ApplicationLater => {
                self.app.producer.set_wall_clock(self.simulation.timestamp()).expect("the true time");
            }
            _ => self.simulation.set_wall_clock_known(true),
        }
    }

    pub fn pass(&self, time: Duration) {
        self.simulation.advance(time);
        let (stats, link) = (self.simulation.stats(), self.app.producer.link_state());
        assert!(stats.peak_sockets <= self.app.setup.capacity.sockets, "too many sockets");
        assert_eq!(link == LinkState::Suspended, self.suspended.is_some(), "the link is {link:?}");
        if let Some(connects) = self.suspended {
            assert_eq!((stats.open_sockets, stats.connects), (0, connects), "a socket while suspended");
        }
    }

    fn close(&mut self, limit: Duration) {
        self.simulation.block_on(self.app.close(limit, |topic| self.was_deleted(topic)));
        // Requests that were held up get their chance to land.
        self.heal();
        self.simulation.advance(RECOVERY);
        let stats = self.simulation.stats();
        assert_eq!(*self.app.tasks.borrow(), [""; 0], "calls still wait on a closed producer");
        assert_eq!((stats.open_sockets, stats.pending_timers), (0, 0), "a closed producer holds a socket or timer");
        assert_eq!(Rc::strong_count(&self.mishap), 1, "the runner has not finished");
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if !self.app.verbose {
            return;
        }
        for request in self.cluster.requests() {
            let at = request.at.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
            let (at, broker, connection) = (at - self.app.origin_millis, request.broker, request.connection);
            println!("{at:>10} broker {broker} took {:?} on connection {connection}", request.api);
            request.batches.iter().for_each(|batch| println!("{at:>10}   {batch:?}"));
        }
    }
}
