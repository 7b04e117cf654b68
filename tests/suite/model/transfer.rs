//! Export and import give the same queue, for the queues that the model's steps make.

use std::collections::BTreeMap;

use harness::{Conn, Job, Server, words};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use redis::Value;

use super::START;
use super::contract::Model;
use super::steps::{self, GROUPS, IDS, Step};
use crate::cli::{dq, dq_with_input};
use crate::support::heavy;

type Fields = BTreeMap<String, Vec<String>>;

#[test]
fn an_imported_queue_equals_its_source() {
    let _turn = heavy();
    // `make test-matrix` names a second server, to import from Redis into Valkey.
    let other_program = std::env::var_os("DQ_OTHER_SERVER");
    let create_builder =
        || Server::builder().fake_clock().config("dq.backoff 0").config("dq.attempts 3");
    let source = create_builder().start();
    let target = other_program
        .into_iter()
        .fold(create_builder(), |builder, program| builder.program(program))
        .start();
    let config = ProptestConfig {
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    };
    let sequences = prop::strategy::Union::new(
        [0.01, 0.9].map(|grouped| prop::collection::vec(steps::any(grouped), 1..50)),
    );
    if let Err(failure) =
        TestRunner::new(config).run(&sequences, |steps| compare(&source, &target, steps))
    {
        panic!("{failure}");
    }
}

fn compare(source: &Server, target: &Server, steps: Vec<Step>) -> Result<(), TestCaseError> {
    let (mut from, mut to, mut model, mut receipts) =
        (source.conn(), target.conn(), Model::new(START), Vec::new());
    source.stop_clock(START);
    from.run("FLUSHALL");
    to.run("FLUSHALL");
    for step in steps {
        if let Step::Wait(seconds) = step {
            model.now += seconds;
            source.stop_clock(model.now);
        } else if let Some(Ok(reply)) =
            step.line(&model, &receipts).map(|line| from.try_get::<Value>(line))
            && matches!(step, Step::Pop { .. })
        {
            receipts.extend(
                Job::all(reply).into_iter().map(|job| job.receipt).filter(|it| !it.is_empty()),
            );
        }
        from.run("DQ.CANCEL q missing");
    }
    target.stop_clock(model.now);
    // This runs the groups' timers that are due.
    GROUPS.iter().for_each(|group| _ = from.run(format!("DQ.CONFIG q GROUP {group}")));
    let file = dq(&source.url(), "export q").ok();
    dq_with_input(&target.url(), "import q", file.as_bytes()).ok();

    // Only its receipt has the due time of a leased job.
    let mut released = Vec::new();
    for receipt in receipts {
        let id = receipt.split_once('.').unwrap().1;
        if from.field::<Option<String>>(format!("DQ.GET q {id}"), "state").as_deref()
            == Some("leased")
        {
            from.run(format!("DQ.NACK q {receipt} RELEASE"));
            released.push(id.to_owned());
        }
    }
    prop_assert_eq!(words(&from.run("DQ.CONFIG q")), words(&to.run("DQ.CONFIG q")));
    prop_assert_eq!(read_jobs(&mut from, &released), read_jobs(&mut to, &released), "{}", file);
    for line in GROUPS.map(|group| format!("DQ.CONFIG q GROUP {group}")) {
        prop_assert_eq!(words(&from.run(&line)), words(&to.run(&line)));
    }
    for group in GROUPS.iter().filter(|_| released.len() < 2) {
        let read_order = |conn: &mut Conn| {
            scan(conn, &format!("GROUP {group}"))
                .into_iter()
                .map(|job| job["id"].clone())
                .collect::<Vec<_>>()
        };
        prop_assert_eq!(read_order(&mut from), read_order(&mut to), "{}", file);
    }
    Ok(())
}

fn to_fields(map: BTreeMap<String, Value>) -> Fields {
    map.into_iter().map(|(name, value)| (name, words(&value))).collect()
}

fn scan(conn: &mut Conn, options: &str) -> Vec<Fields> {
    conn.get::<(String, Vec<_>)>(format!("DQ.SCAN q 0 {options}"))
        .1
        .into_iter()
        .map(to_fields)
        .collect()
}

/// Each job as GET shows it, with its details.
fn read_jobs(conn: &mut Conn, released: &[String]) -> Vec<Option<Fields>> {
    let read_job = |id: &str| {
        let mut job = scan(conn, &format!("DETAILS MATCH {id}")).pop()?;
        let is_released = released.iter().any(|other| other == id);
        job.retain(|name, _| {
            name != "etag" && !(is_released && ["due", "details"].contains(&&**name))
        });
        // A group writes a score from ZADD in its own way.
        if job["group"] != ["nil"]
            && let Some(details) = job.get_mut("details")
            && let Some(index) = details.iter().position(|it| it == "score")
        {
            details.drain(index..index + 2);
        }
        job.retain(|_, value| !value.is_empty());
        Some(job)
    };
    IDS.map(read_job).into()
}
