//! `amqp-perf PORT [MESSAGES [ROUNDS]]`: the CPU that each client spends on a confirmed message.
//!
//! Each publishes the same persistent, mandatory messages of 100 bytes to a durable queue, with the same number
//! unconfirmed, and waits for every confirm. The clients take turns, and the whole process is counted.

mod with_amqprs;
mod with_batchling;
mod with_lapin;

use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

const QUEUE: &str = "bench";
const BODY: [u8; 100] = [b'x'; 100];
const CONTENT_TYPE: &str = "application/octet-stream";
const IN_FLIGHT: u16 = 4096;
/// batchling's CPU over the better peer's, which must hold in every round.
const TARGET: f64 = 0.25;

type Client = fn(u16, u32) -> Result<()>;

const CLIENTS: [(&str, Client); 3] =
    [("batchling", with_batchling::publish), ("lapin", with_lapin::publish), ("amqprs", with_amqprs::publish)];

fn main() -> Result<ExitCode> {
    let argument = |index: usize| std::env::args().nth(index);
    let port = argument(1).context("usage: amqp-perf PORT [MESSAGES [ROUNDS]]")?.parse()?;
    let messages: u32 = argument(2).map_or(Ok(100_000), |text| text.parse())?;
    let rounds: usize = argument(3).map_or(Ok(5), |text| text.parse())?;
    ensure!(messages > 0 && rounds > 0, "there is nothing to measure");

    let mut costs: [Vec<(f64, f64)>; 3] = Default::default();
    with_lapin::empty_queue(port)?;
    for round in 1..=rounds {
        for ((name, publish), costs) in CLIENTS.iter().zip(&mut costs) {
            let (started, before) = (Instant::now(), cpu_nanos()?);
            publish(port, messages).context(*name)?;
            let (cost, rate) =
                ((cpu_nanos()? - before) / f64::from(messages), f64::from(messages) / started.elapsed().as_secs_f64());
            ensure!(with_lapin::empty_queue(port)? == messages, "{name} did not queue each message once");
            eprintln!("round {round}: {name:10}{cost:8.0} ns of CPU a message {rate:8.0} messages a second");
            costs.push((cost, rate));
        }
    }
    let mut ratios = Vec::from_iter((0..rounds).map(|at| costs[0][at].0 / costs[1][at].0.min(costs[2][at].0)));
    ratios.sort_by(f64::total_cmp);
    let medians = costs.map(|mut costs| {
        costs.sort_by(|one, other| one.0.total_cmp(&other.0));
        costs[costs.len() / 2]
    });
    println!("| client | CPU per message (ns) | messages a second |\n|---|--:|--:|");
    for ((name, _), (cost, rate)) in CLIENTS.iter().zip(medians) {
        println!("| {name} | {cost:.0} | {rate:.0} |");
    }
    let held = ratios.iter().filter(|&&ratio| ratio <= TARGET).count();
    let (verdict, status) = if held == rounds { ("Met", ExitCode::SUCCESS) } else { ("Missed", ExitCode::FAILURE) };
    let [least, median, most] = [0, rounds / 2, rounds - 1].map(|at| ratios[at]);
    println!("\n{verdict}: {median:.3} ({least:.3} to {most:.3}) {held}/{rounds}");
    Ok(status)
}

fn cpu_nanos() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_SELF)?;
    Ok((usage.user_time() + usage.system_time()).num_nanoseconds() as f64)
}

/// One thread spares the peers the cost of waking others.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
