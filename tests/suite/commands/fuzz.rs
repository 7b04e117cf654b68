use std::cell::RefCell;

use harness::Conn;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{RngSeed, TestCaseResult, TestRunner};
use redis::Value;
use redis_dq::{State, Stats};

use crate::support::*;

const COMMANDS: &str = "PUSH PUSH MPUSH CANCEL RESCHEDULE PROMOTE RESTORE GROUPS POP UNBLOCK ACK NACK EXTEND GET LIST \
                        STATS REDRIVE PURGE CONFIG SCAN QUEUES";
const KEYWORDS: &str = "ID DELAY AT NX XX ATTEMPTS BACKOFF MAXBACKOFF MAXWAIT TTL EVERY CRON TZ \
                        UNTIL UNIQUE DONE GROUP GROUP GROUPS WITHINFO MAP PREFETCH IFMATCH DETAILS burst grouprate groupburst groupmaxlen next_token WITHLEASED held groupconcurrency \
                        STATE MATCH SERIES PAYLOAD IDS HEADERS HEADERS errors retention retrydelays FORCE WITHIN EACH \
                        JOBS COUNT BLOCK NAME LEASE NOACK OR ERROR DEAD RELEASE LIMIT ALL due \
                        leased paused maxlen maxdead rate concurrency";
const VALUES: &str = "a b q text 0 1 2 -1 1.5s 30y 10957d 1e308 nan inf 9223372036854775807 \
                      18446744073709551616 1700000000 4102444800000 9999-12-31T23:59:60Z @daily \
                      0,1s UTC yes unlimited DEFAULT 1/1ms 9223372036854775807/1ms 1/10957d ~settings RECEIPT";

fn word(words: &'static str) -> impl Strategy<Value = Vec<u8>> {
    select(words.split_whitespace().collect::<Vec<_>>()).prop_map(Vec::from)
}

fn runner(cases: u32) -> TestRunner {
    let (rng_seed, failure_persistence) = (RngSeed::Fixed(1), None);
    TestRunner::new(ProptestConfig { cases, rng_seed, failure_persistence, ..Default::default() })
}

#[test]
fn no_arguments_hurt_the_server_and_an_error_changes_nothing() {
    let (_server, c) = start_with(&["loglevel debug"]);
    let state = RefCell::new((c, Vec::new()));
    state.borrow_mut().0.run("SET text x");
    let value = || {
        let cron = "([-*/,?0-9LW#]{1,4} ){4,5}[-*/,?0-7L#]{1,3}".prop_map(Vec::from);
        prop_oneof![12 => word(VALUES), 1 => cron, 1 => prop::collection::vec(any::<u8>(), 0..20)]
    };
    let piece = prop_oneof![
        3 => (word(KEYWORDS), value()).prop_map(|(keyword, value)| vec![keyword, value]),
        1 => word(KEYWORDS).prop_map(|keyword| vec![keyword]),
    ];
    let line =
        (word(COMMANDS), prop::collection::vec(value(), 0..3), prop::collection::vec(piece, 0..3));
    let outcome = runner(20_000).run(&line, |(name, values, pieces)| {
        let (c, receipt) = &mut *state.borrow_mut();
        let mut command = redis::Cmd::new();
        command.arg([b"DQ.", &name[..]].concat()).arg("q");
        for arg in values.iter().chain(pieces.iter().flatten()) {
            command.arg(if arg == b"RECEIPT" { &*receipt } else { arg });
        }
        // One transaction, so that no pop blocks and no timer comes between the digests.
        let mut around = redis::pipe();
        around.atomic().ignore_errors().cmd("DEBUG").arg("DIGEST").cmd("DQ.STATS").arg("q");
        around.add_command(command).cmd("DEBUG").arg("DIGEST").cmd("DQ.STATS").arg("q");
        let replies = around.query::<(Value, Stats, Value, Value, Stats)>(&mut c.0);
        if let Ok((_, before, reply, _, after)) = &replies {
            check_limits(&name, before, reply, after)?;
        }
        match replies.map(|(before, _, reply, after, _)| [before, reply, after]) {
            Ok([before, Value::ServerError(error), after]) => {
                prop_assert_eq!(before, after);
                prop_assert!(!error.details().unwrap_or_default().contains("internal"));
            }
            Ok([_, reply, _]) if name == b"POP" => {
                let job =
                    reply.into_sequence().unwrap().pop().map(|job| job.into_sequence().unwrap());
                if let Some(job) = job {
                    *receipt = redis::from_redis_value_ref(&job[2]).unwrap();
                }
            }
            Ok(_) => {}
            // The server itself refuses too few arguments.
            Err(error) => prop_assert!(error.to_string().contains("wrong number"), "{error}"),
        }
        Ok(())
    });
    outcome.unwrap();
    let (c, _) = &mut *state.borrow_mut();
    assert!(c.info::<u64>("dq_delivered") > 50);
    assert_every_waiting_job_can_be_delivered(c);
}

/// No command takes the queue past a limit, or further past one that was lowered.
fn check_limits(command: &[u8], before: &Stats, reply: &Value, after: &Stats) -> TestCaseResult {
    let live = |stats: &Stats| stats.delayed + stats.due + stats.held + stats.leased + stats.parked;
    let is_within = |limit: Option<u64>, before: u64, after: u64| {
        limit.is_none_or(|limit| after <= limit.max(before))
    };
    let limits = &after.settings;
    if command.ends_with(b"PUSH") {
        prop_assert!(is_within(limits.max_len, live(before), live(after)));
    }
    prop_assert!(is_within(limits.concurrency, before.leased, after.leased));
    prop_assert!(is_within(limits.max_dead, 0, after.dead));
    if command == b"POP" && limits.paused {
        prop_assert!(reply.as_sequence().is_none_or(<[Value]>::is_empty));
    }
    Ok(())
}

fn assert_every_waiting_job_can_be_delivered(c: &mut Conn) {
    c.run(
        "DQ.CONFIG q paused no rate none concurrency none maxlen none groupconcurrency unlimited",
    );
    harness::wait_until("nothing is held", || c.field::<u64>("DQ.STATS q", "held") == 0);
    push(c, "q x ID last");
    let all: Vec<Vec<u8>> = c.get("ZRANGE q 0 -1");
    for id in all {
        let mut steps = redis::pipe();
        steps.atomic().cmd("DQ.RESCHEDULE").arg(("q", &id, "DELAY", 0));
        steps.cmd("DQ.POP").arg(("q", "COUNT", 1000, "NOACK"));
        let (found, jobs): (Option<State>, Vec<Value>) = steps.query(&mut c.0).unwrap();
        let is_ours = |job: &Value| job.as_sequence().unwrap()[0] == Value::BulkString(id.clone());
        // An earlier of these pops may have taken it.
        assert!(matches!(found, None | Some(State::Leased)) || jobs.iter().any(is_ours));
    }
}

#[test]
fn no_bytes_in_a_record_or_the_settings_hurt_the_server_or_keep_a_job_from_being_cancelled() {
    let (_server, c) = start();
    let c = RefCell::new(c);
    let byte = prop_oneof![4 => 0..3_u8, 1 => any::<u8>()];
    let damage = (any::<bool>(), 0..60_usize, prop::collection::vec(byte, 1..6));
    let outcome = runner(3000).run(&damage, |(in_settings, at, bytes)| {
        let c = &mut *c.borrow_mut();
        c.run("FLUSHALL");
        c.run("DQ.CONFIG q rate 9999/1ms maxlen 9 concurrency 9 lease 1s");
        push(c, "q x ID a DELAY 0 CRON @daily TTL 1h MAXWAIT 1s");
        let field = ("q:dq{q}", if in_settings { "~settings" } else { "a" });
        let mut record: Vec<u8> = redis::cmd("HGET").arg(field).query(&mut c.0).unwrap();
        let at = at % record.len();
        record.splice(at..record.len().min(at + bytes.len()), bytes);
        redis::cmd("HSET").arg(field).arg(record).exec(&mut c.0).unwrap();
        for line in ["DQ.GET q a", "DQ.STATS q", "DQ.POP q NOACK", "DQ.RESCHEDULE q a DELAY 0"] {
            if let Err(error) = c.try_get::<redis::Value>(line) {
                let is_expected =
                    ["~settings", "partitions"].iter().any(|it| error.to_string().contains(it));
                prop_assert!(in_settings && is_expected, "{}", error);
            }
        }
        c.run("DQ.CANCEL q a");
        prop_assert_eq!(c.get::<u64>("ZCARD q"), 0);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn no_bytes_in_a_groups_line_hurt_the_server_or_lose_a_job() {
    let (_server, c) = start();
    let c = RefCell::new(c);
    let byte = prop_oneof![4 => 0..3_u8, 1 => any::<u8>()];
    let damage = (0..9_usize, 0..600_usize, prop::collection::vec(byte, 1..6));
    let outcome = runner(300).run(&damage, |(field, at, bytes)| {
        let c = &mut *c.borrow_mut();
        c.run("FLUSHALL");
        c.fill("q", 60, "GROUP g", "0");
        let mut fields: Vec<String> = c.get("HKEYS q:dq{q}");
        fields.retain(|field| field.starts_with('~'));
        fields.sort();
        let field = ("q:dq{q}", &fields[field % fields.len()]);
        let mut value: Vec<u8> = redis::cmd("HGET").arg(field).query(&mut c.0).unwrap();
        let at = at % value.len();
        value.splice(at..value.len().min(at + bytes.len()), bytes);
        redis::cmd("HSET").arg(field).arg(value).exec(&mut c.0).unwrap();
        for _ in 0..60 {
            prop_assert_eq!(c.pop("q BLOCK 10s NOACK").len(), 1);
        }
        prop_assert_eq!(c.get::<u64>("ZCARD q"), 0);
        Ok(())
    });
    outcome.unwrap();
}
