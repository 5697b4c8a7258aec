//! Sends readings to Kafka from a task and an interrupt of RTIC 2.
#![no_std]
#![no_main]
#![forbid(unsafe_code)]

use batchling::stacks::Uptime;
use rtic_monotonics::systick::prelude::*;

// QEMU gives this chip a SysTick, which the real one lacks. Any monotonic of 64 bits will do.
systick_monotonic!(Mono, 1000);

static UPTIME: Uptime = Uptime::new(|| Mono::now().as_ticks());

#[rtic::app(device = modem_board, peripherals = false, dispatchers = [SWI0, SWI1])]
mod app {
    use core::time::Duration;

    use batchling::{Config, Memory, Record, Runner, Timestamp, Topic};
    use defmt::unwrap;
    use modem_board::{self as board, Modem};

    use super::*;

    // RTIC's attributes take no macro in place of a type.
    type ProducerMemory = Memory!(pages: 16, partitions: 4, buffer: 256);

    #[shared]
    struct Shared {
        /// A topic has its own lock, so tasks of any priority share it by reference.
        readings: Topic,
    }

    #[local]
    struct Local {
        runner: Runner,
        modem: Modem,
    }

    #[init(local = [memory: ProducerMemory = Memory::new()])]
    fn init(cx: init::Context) -> (Shared, Local) {
        let modem = Modem::new(board::start(|| {}));
        Mono::start(cx.core.SYST, board::CLOCK_HZ);
        let config = Config::new("kafka:9092").linger(Duration::from_millis(100));
        let (producer, runner) = unwrap!(batchling::new(config, cx.local.memory, &UPTIME));
        unwrap!(producer.set_wall_clock(Timestamp::from_unix_millis(board::host::unix_millis())));
        let readings = unwrap!(producer.topic(board::topic(&mut [0; 64])));

        unwrap!(network::spawn());
        unwrap!(sample::spawn());
        board::start_timer(100);
        (Shared { readings }, Local { runner, modem })
    }

    #[idle]
    fn idle(_: idle::Context) -> ! {
        loop {
            cortex_m::asm::wfi();
        }
    }

    /// The runner's turns are the longest, so it has the lowest priority.
    #[task(priority = 1, local = [runner, modem])]
    async fn network(cx: network::Context) {
        let sleep_until =
            |at: batchling::Instant| Mono::delay_until(<Mono as Timebase>::Instant::from_ticks(at.as_millis()));
        UPTIME.run(cx.local.runner.run(cx.local.modem), sleep_until).await;
    }

    #[task(priority = 2, shared = [&readings])]
    async fn sample(cx: sample::Context) {
        for count in 0_u32.. {
            // This waits for room in the pool, never for the broker.
            unwrap!(cx.shared.readings.send(Record::new(&count.to_be_bytes()).key("temperature")).await);
            Mono::delay(10.millis()).await;
        }
    }

    #[task(binds = TIMER1, priority = 3, shared = [&readings], local = [count: u32 = 0])]
    fn pulse(cx: pulse::Context) {
        board::clear_timer();
        // An interrupt cannot wait, so a pulse that finds the pool full is tried again.
        let sent = cx.shared.readings.try_send(Record::new(&cx.local.count.to_be_bytes()).key("pulses"));
        *cx.local.count += u32::from(sent.is_ok());
    }
}
