//! Whether the results meet the targets, round by round.

use std::collections::BTreeSet;

use crate::cases::{BASE, Case};
use crate::client::Client::{self, Batchling, Floor};
use crate::results::Figure::{CpuNs, MibBeyondPool, Rate};
use crate::results::{Results, Spread, Standing};
use crate::targets::{self, Against, Clause, MIB_BEYOND_POOL, NEAR_FLOOR, ROUNDS};

/// In order, from the worst.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Verdict {
    Missed,
    /// It has held so far, but rounds or clients are missing, or the results are from several runs of the benchmark.
    Incomplete,
    Met,
}

/// How one clause has fared.
pub struct Finding {
    pub spread: Spread,
    pub rounds: usize,
    pub held: usize,
    /// The rounds that held only because batchling was near the floor.
    pub at_floor: usize,
    pub verdict: Verdict,
}

struct Round {
    /// There is none if batchling failed.
    value: Option<f64>,
    holds: bool,
    is_at_floor: bool,
}

impl Finding {
    fn new(rounds: &[Round], is_whole: bool) -> Option<Self> {
        let held = rounds.iter().filter(|round| round.holds || round.is_at_floor).count();
        let verdict = match held {
            _ if held < rounds.len() => Verdict::Missed,
            _ if held < ROUNDS as usize || !is_whole => Verdict::Incomplete,
            _ => Verdict::Met,
        };
        let at_floor = rounds.iter().filter(|round| round.is_at_floor).count();
        let spread = Spread::of(rounds.iter().filter_map(|round| round.value))?;
        Some(Self { spread, rounds: rounds.len(), held, at_floor, verdict })
    }
}

/// Gives nothing if no round has both sides of the ratio.
pub fn clause(results: &Results, case: &Case, clause: Clause) -> Option<Finding> {
    let (standing, base) = (results.of(case.name), results.of(BASE));
    let rounds = standing.runs_of(Batchling).filter_map(|run| match run.outcome {
        Ok(_) => round(clause, &standing.in_round(run.round), &base.in_round(run.round)),
        Err(_) => Some(Round { value: None, holds: false, is_at_floor: false }),
    });
    let runs = if clause.2 == Against::Base {
        Vec::from_iter(standing.runs_of(Batchling).chain(base.runs_of(Batchling)))
    } else {
        Vec::from_iter(standing.runs())
    };
    let has_run = |client: &Client| client.excuse(case).is_some() || standing.runs_of(*client).next().is_some();
    let is_whole = runs.iter().all(|run| run.outcome.is_ok() && run.started == runs[0].started)
        && (clause.2 == Against::Base || case.clients.iter().all(has_run));
    Finding::new(&Vec::from_iter(rounds), is_whole)
}

fn round(Clause(figure, bound, against): Clause, standing: &Standing, base: &Standing) -> Option<Round> {
    let (ours, floor) = (standing.ours(figure)?, standing.median(Floor, figure));
    let other = match against {
        Against::BestPeer | Against::BestPeerOrFloor => standing.best_peer(figure)?.1,
        Against::FastestPeer => standing.median(standing.best_peer(Rate)?.0, figure)?,
        Against::Floor => floor?,
        Against::Base => base.ours(figure)?,
    };
    let holds = bound.admits(ours / other);
    let excuses = |floor: f64| !bound.admits(floor / other) && figure.times_worse(ours, floor) <= NEAR_FLOOR;
    let is_at_floor = !holds && against == Against::BestPeerOrFloor && floor.is_some_and(excuses);
    Some(Round { value: Some(ours / other), holds, is_at_floor })
}

/// The most memory beyond the pool that any case took in each round.
pub fn memory(results: &Results, cases: &[Case]) -> Option<Finding> {
    let ours = || results.runs().iter().filter(|run| run.client == Batchling);
    let round = |number| {
        let beyond = |case: &Case| results.of(case.name).in_round(number).ours(MibBeyondPool);
        let most = Spread::of(cases.iter().filter_map(beyond))?.most;
        Some(Round { value: Some(most), holds: most <= MIB_BEYOND_POOL, is_at_floor: false })
    };
    let is_whole = cases.iter().all(|case| case.is_on_request || results.of(case.name).ours(CpuNs).is_some());
    let rounds = BTreeSet::from_iter(ours().map(|run| run.round)).into_iter().filter_map(round);
    Finding::new(&Vec::from_iter(rounds), is_whole)
}

/// Whether another run of this client could change a verdict, or a comparison in a case with no target.
pub fn needs(standing: &Standing, case: &Case, client: Client) -> bool {
    let clauses = targets::of(case.name);
    let is_needed_by = |&Clause(figure, _, against): &Clause| match (client, against) {
        (Floor, _) => matches!(against, Against::Floor | Against::BestPeerOrFloor),
        (_, Against::BestPeer | Against::BestPeerOrFloor) => standing.contends(client, figure),
        _ => false,
    };
    match client {
        Batchling => true,
        _ if !clauses.is_empty() => clauses.iter().any(is_needed_by),
        Floor => true,
        _ => standing.contends(client, CpuNs) || standing.contends(client, Rate),
    }
}

#[cfg(test)]
mod tests {
    use workload::Report;

    use super::*;
    use crate::cases;
    use crate::client::Client::{FranzGo, Java};
    use crate::results::Run;

    fn case(name: &str) -> Case {
        let case = cases::all(1000).into_iter().find(|case| case.name == name).unwrap();
        Case { clients: &[Batchling, Floor, FranzGo, Java], ..case }
    }

    fn run(case: &str, client: Client, round: u32, cpu_ns_per_record: f64, records_per_second: f64) -> Run {
        let outcome = Ok(Report { cpu_ns_per_record, records_per_second, ..Report::default() });
        Run {
            case: case.into(),
            client,
            round,
            started: 0,
            machine: String::new(),
            value_bytes: 100,
            level: None,
            outcome,
        }
    }

    /// franz-go takes the least CPU, 500 ns, and Java has the best rate, 100 a second.
    fn results(case: &str, ours: &[(f64, f64)], floor: (f64, f64)) -> Results {
        let mut results = Results::default();
        for (round, &ours) in (1..).zip(ours) {
            for (client, (cpu_ns, rate)) in
                [(Batchling, ours), (Floor, floor), (FranzGo, (500.0, 50.0)), (Java, (900.0, 100.0))]
            {
                results.add(run(case, client, round, cpu_ns, rate));
            }
        }
        results
    }

    fn verdicts(results: &Results, name: &str) -> Vec<Verdict> {
        targets::of(name).iter().map(|&it| clause(results, &case(name), it).unwrap().verdict).collect()
    }

    #[test]
    fn one_round_in_five_misses_a_target_whatever_the_median() {
        let mut ours = [(100.0, 500.0); 5];
        assert_eq!(verdicts(&results("base", &ours, (70.0, 900.0)), "base"), [Verdict::Met; 3]);
        ours[3].0 = 101.0;
        let finding = clause(&results("base", &ours, (70.0, 900.0)), &case("base"), targets::of("base")[0]).unwrap();
        assert_eq!((finding.verdict, finding.held, finding.spread.median), (Verdict::Missed, 4, 0.2));
    }

    #[test]
    fn the_broker_is_the_limit_only_if_the_floor_misses_the_target_and_gets_no_more() {
        for (ours, floor, expected) in [
            (150.0, 164.0, Verdict::Met),
            (150.0, 166.0, Verdict::Missed),
            (195.0, 200.0, Verdict::Missed),
            (200.0, 900.0, Verdict::Met),
        ] {
            let results = results("kafka", &[(100.0, ours); 5], (50.0, floor));
            assert_eq!(verdicts(&results, "kafka")[1], expected, "{ours} beside {floor}");
        }
    }

    #[test]
    fn a_target_is_not_met_by_few_rounds_a_failed_run_or_two_runs_of_the_benchmark() {
        let good = |rounds: usize| results("delay", &[(100.0, 100.0); 5][..rounds], (1.0, 1.0));
        assert_eq!(verdicts(&good(5), "delay"), [Verdict::Met]);
        assert_eq!(verdicts(&good(4), "delay"), [Verdict::Incomplete]);

        let mut mixed = good(5);
        (1..=5).for_each(|round| mixed.add(Run { started: 1, ..run("delay", Batchling, round, 1.0, 999.0) }));
        assert_eq!(verdicts(&mixed, "delay"), [Verdict::Incomplete]);

        for (client, expected) in [(Java, Verdict::Incomplete), (Batchling, Verdict::Missed)] {
            let mut failed = good(5);
            failed.add(Run { outcome: Err(String::new()), ..run("delay", client, 6, 0.0, 0.0) });
            assert_eq!(verdicts(&failed, "delay"), [expected]);
        }
    }

    #[test]
    fn a_peer_runs_again_only_while_it_is_near_the_best_at_a_figure_that_is_judged() {
        for (name, expected) in [
            ("base", [true, true, true]),
            ("value-600", [true, true, false]),
            ("delay", [false, false, true]),
            ("threads-8", [false, false, false]),
        ] {
            let results = results(name, &[(100.0, 100.0)], (1.0, 1.0));
            assert_eq!([Floor, FranzGo, Java].map(|it| needs(&results.of(name), &case(name), it)), expected, "{name}");
        }
    }
}
