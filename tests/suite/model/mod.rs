//! Random sequences of commands, against a real server and a model of the contract.
//! `PROPTEST_CASES=20000 PROPTEST_RNG_SEED=2` makes a longer and different run.

mod contract;
mod groups;
mod job;
mod pop;
mod steps;
mod transfer;

use std::collections::{HashMap, VecDeque};
use std::env;

use harness::{Conn, Job, Server, words};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use redis::Value;

use crate::support::heavy;
use contract::Model;
use steps::{GROUPS, IDS, Step};

/// In seconds, as are all times in the model. The server's clock stands still between steps.
const START: i64 = 1_800_000_000;

#[test]
fn the_server_does_what_the_contract_says() {
    let _turn = heavy();
    let server =
        Server::builder().fake_clock().config("dq.backoff 0").config("dq.attempts 3").start();
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if env::var_os("PROPTEST_RNG_SEED").is_none() {
        config.rng_seed = RngSeed::Fixed(1);
    }
    let sequences =
        [0.01, 0.5, 0.9].map(|grouped| prop::collection::vec(steps::any(grouped), 1..80));
    let sequences = prop::strategy::Union::new(sequences);
    if let Err(failure) = TestRunner::new(config).run(&sequences, |steps| run(&server, steps)) {
        panic!("{failure}");
    }
}

fn run(server: &Server, steps: Vec<Step>) -> Result<(), TestCaseError> {
    let (mut c, mut model, mut receipts) = (server.conn(), Model::new(START), Vec::new());
    server.stop_clock(START);
    c.run("FLUSHALL");
    let mut versions = HashMap::new();
    let mut steps = VecDeque::from(steps);
    while let Some(step) = steps.pop_front() {
        let Some(line) = step.line(&model, &receipts) else { continue };
        let mut delivered = Vec::new();
        let found = match c.try_get::<Value>(&line) {
            Err(error) => error.code().unwrap().to_owned(),
            Ok(reply) if matches!(step, Step::Pop { .. }) => {
                let show = |job: Job| {
                    receipts.extend(Some(job.receipt).filter(|receipt| !receipt.is_empty()));
                    delivered.push(job.id.clone());
                    format!("{} {} {} {}", job.id, job.payload, job.attempt, job.due)
                };
                Job::all(reply).into_iter().map(show).collect::<Vec<_>>().join(" ")
            }
            Ok(reply) => words(&reply).join(" "),
        };
        if matches!(step, Step::ZAdd { .. } | Step::ZRem(_)) {
            // The group is repaired by the next write, if that comes before the timer.
            c.run("DQ.CANCEL q missing");
        }
        let expected = model.apply(&step, &delivered);
        server.stop_clock(model.now);
        if model.is_undefined {
            break;
        }
        if matches!(step, Step::Wait(_)) && model.has_group_limits() {
            steps.push_front(Step::Pop { count: 0, prefetch: 0, lease: Some(1) });
            continue;
        }
        if let Some(expected) = expected {
            prop_assert_eq!(found, expected, "the reply to {}", line);
        }
        let (found, new_etags) = shown(&mut c);
        prop_assert_eq!(&found, &model.shown(), "after {}", line);
        for (id, etag) in new_etags {
            let job = &model.jobs[&*id];
            let version = (
                job.run.payload.clone(),
                job.attempts,
                job.holder,
                job.is_live(),
                job.next.is_some(),
            );
            let earlier = versions.insert((id, etag), version.clone());
            prop_assert!(
                earlier.is_none_or(|it| it == version),
                "an etag is reused after {}",
                line
            );
        }
    }
    c.run(format!("DQ.CANCEL q {}", IDS.join(" ")));
    c.run("DQ.CONFIG q grouprate DEFAULT maxlen DEFAULT");
    for group in GROUPS {
        c.run(format!("DQ.CONFIG q GROUP {group} concurrency DEFAULT rate DEFAULT burst DEFAULT maxlen DEFAULT paused DEFAULT"));
    }
    // An expired done job stays until the timer has come to it.
    for id in IDS {
        c.run(format!("DQ.PUSH q x ID {id}"));
        c.run(format!("DQ.CANCEL q {id}"));
    }
    let fields: Vec<String> = c.get("HKEYS q:dq{q}");
    prop_assert!(fields.iter().all(|field| field == "~settings"), "left behind: {:?}", fields);
    Ok(())
}

/// Every job and the count of each state, and then the id and etag of each job.
fn shown(c: &mut Conn) -> (Vec<String>, Vec<(String, String)>) {
    let mut reads = redis::pipe();
    IDS.iter().for_each(|id| _ = reads.cmd("DQ.GET").arg("q").arg(id));
    let maps: Vec<HashMap<String, Value>> = reads.cmd("DQ.STATS").arg("q").query(&mut c.0).unwrap();
    let names = "id state payload due attempts error group delayed leased dead parked done held";
    let without_holders = |errors: &Value| {
        let pairs = words(errors);
        pairs
            .as_chunks::<2>()
            .0
            .iter()
            .filter(|[name, _]| name != "holder")
            .flatten()
            .cloned()
            .collect::<Vec<_>>()
    };
    let show = |map: &HashMap<String, Value>| {
        // STATS also has `attempts`, as a setting.
        let names = names.split(' ').filter(|name| *name != "attempts" || map.contains_key("id"));
        let next = map.get("next").map(|next| words(next)[..4].join(" "));
        names
            .filter_map(|name| map.get(name))
            .flat_map(words)
            .chain(next)
            .chain(map.get("headers").into_iter().flat_map(words))
            .chain(map.get("errors").into_iter().flat_map(without_holders))
            .chain(
                ["finished_at", "outcome"].iter().filter_map(|name| map.get(*name)).flat_map(words),
            )
            .collect::<Vec<_>>()
            .join(" ")
    };
    let get_etag = |map: &HashMap<_, _>| {
        Some((words(map.get("id")?).concat(), words(map.get("etag")?).concat()))
    };
    (
        maps.iter().filter(|map| !map.is_empty()).map(show).collect(),
        maps.iter().filter_map(get_etag).collect(),
    )
}
