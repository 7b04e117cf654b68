//! Order, turns and fairness within and among groups.

use harness::{Conn, Job, now_ms, wait_until};

use crate::support::*;

#[track_caller]
pub fn ack(c: &mut Conn, job: &Job) {
    c.expect(format!("DQ.ACK q {}", job.receipt), "1");
}

#[track_caller]
pub fn counts(c: &mut Conn) -> [u64; 3] {
    ["due", "held", "leased"].map(|state| c.field("DQ.STATS q", state))
}

#[test]
fn a_group_starts_in_order_of_due_time_and_then_of_push_whatever_the_ids() {
    let (_server, mut c) = start();
    push(&mut c, "q x ID later DELAY 1h GROUP g");
    for id in ["z", "m", "a"] {
        push(&mut c, format!("q x ID {id} AT 1700000001 GROUP g"));
    }
    push(&mut c, "q x ID sooner AT 1700000000 GROUP g");
    assert_eq!(counts(&mut c), [1, 3, 0]);
    assert_eq!(c.field::<u64>("DQ.STATS q", "delayed"), 1);
    c.expect("DQ.RESCHEDULE q m AT 1700000002", "held");
    assert_eq!(drain(&mut c, "q"), ["sooner", "z", "a", "m"]);
    c.expect("DQ.CANCEL q later", "delayed");
    c.expect("DBSIZE", "0");
}

#[test]
fn a_long_line_keeps_its_order_and_leaves_nothing_behind() {
    let (_server, mut c) = start();
    let mut jobs: Vec<_> = (0..3000).map(|n| (1_700_000_000 + n * 7919 % 101, n)).collect();
    for (time, n) in &jobs {
        let padding = "x".repeat(if n % 50 == 0 { 1000 } else { 0 });
        push(&mut c, format!("q {n} ID {n}{padding} AT {time} GROUP g"));
    }
    jobs.sort();
    let popped: Vec<_> = (0..3).flat_map(|_| c.pop("q COUNT 1000 NOACK")).collect();
    let found: Vec<(i64, i64)> =
        popped.iter().map(|job| (job.due / 1000, job.payload.parse().unwrap())).collect();
    assert_eq!(found, jobs);
    c.expect("DBSIZE", "0");
}

#[test]
fn a_job_keeps_its_turn_through_retries_releases_and_ended_leases() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q GROUPS JOBS first 0 x g second 0 x g");
    let job = c.pop_one("q COUNT 9");
    c.expect(format!("DQ.NACK q {} DELAY 300", job.receipt), "delayed");
    push(&mut c, "q x ID earlier AT 1700000000 GROUP g");
    let job = c.pop_one("q COUNT 9 BLOCK 0");
    assert_eq!((&*job.id, job.attempt), ("first", 2));
    c.expect(format!("DQ.NACK q {} RELEASE", job.receipt), "due");
    assert_eq!(c.pop_one("q COUNT 9 LEASE 20").id, "first");
    let job = c.pop_one("q COUNT 9 BLOCK 0");
    assert_eq!(job.id, "first");
    c.expect(format!("DQ.NACK q {} DEAD", job.receipt), "dead");
    assert_eq!(drain(&mut c, "q"), ["earlier", "second"]);
}

#[test]
fn groups_take_turns_even_within_one_millisecond() {
    let (_server, mut c) = start();
    let script = "for _, group in ipairs{'a', 'b', 'c'} do for n = 1, 50 do \
                  redis.call('DQ.PUSH', 'q', group, 'ID', group .. n, 'GROUP', group) end end \
                  redis.call('DQ.PUSH', 'q', '-', 'ID', 'plain') local order = '' \
                  for n = 1, 151 do local job = redis.call('DQ.POP', 'q')[1] \
                  redis.call('DQ.ACK', 'q', job[3]) order = order .. job[2] end return order";
    c.expect(format!("EVAL \"{script}\" 0"), &format!("abc-{}", "abc".repeat(49)));
}

#[test]
fn a_held_job_keeps_its_own_due_time_and_is_not_overdue() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q AT GROUP g JOBS a 1700000000 x b 1700000001 x");
    let first = c.pop_one("q");
    c.expect(
        "DQ.LIST q held",
        "id b state held payload x due 1700000001000 attempts 0 error nil size 1 group g etag *",
    );
    assert_eq!(c.field::<u64>("DQ.STATS q", "overdue"), 0);
    assert_eq!(c.field::<Option<u64>>("DQ.STATS q", "next_due"), None);
    ack(&mut c, &first);
    assert_eq!(counts(&mut c), [1, 0, 0]);
    c.expect("DQ.POP q WITHINFO", "b x * 1 1700000001000 q g 20");
    push(&mut c, "q x ID plain ATTEMPTS 3");
    c.expect("DQ.POP q BLOCK 0 withinfo", "plain x * 1 * q nil 3");
}

#[test]
fn a_blocked_pop_wakes_however_a_turn_ends_and_polls_for_nothing() {
    let (server, mut c) = start();
    for ending in [
        "DQ.ACK q RECEIPT",
        "DQ.NACK q RECEIPT DEAD",
        "DQ.CANCEL q a",
        "DQ.PURGE q leased",
        "DQ.PURGE q leased GROUP g",
        "DQ.CONFIG q groupconcurrency 2",
        "ZREM q a",
        "ZADD q +inf a",
        "ZREMRANGEBYRANK q 0 0",
        "ZPOPMIN q",
    ] {
        c.run("FLUSHALL");
        c.run("DQ.MPUSH q GROUP g JOBS a 0 x b 0 x");
        let receipt = c.pop_one("q LEASE 1h").receipt;
        let mut waiter = server.waiter("q BLOCK 0");
        let ended = now_ms();
        c.run(ending.replace("RECEIPT", &receipt));
        assert_eq!(ids(&waiter.receive_jobs()), ["b"], "{ending}");
        assert_on_time(ended);
    }

    push(&mut c, "q x ID c GROUP g");
    let _waiter = server.waiter("q BLOCK 0");
    wait_for_maintenance(&server);
    wait_until("the queue has been left alone", || c.get::<u64>("OBJECT IDLETIME q") >= 2);
}

#[test]
fn a_lowered_limit_holds_at_once_and_a_raised_one_frees_every_job() {
    let _turn = heavy();
    let (_server, mut c) = start();
    c.fill("q", 20_000, "GROUP g", "0");
    c.run("DQ.CONFIG q groupconcurrency UNLIMITED");
    assert_eq!(c.field::<String>("DQ.STATS q", "groupconcurrency"), "unlimited");
    wait_until("nothing is held", || counts(&mut c) == [20_000, 0, 0]);

    let running = c.pop("q COUNT 3");
    c.run("DQ.CONFIG q groupconcurrency 2");
    wait_until("the rest are held", || {
        assert_eq!(c.pop("q COUNT 9"), []);
        counts(&mut c) == [0, 19_997, 3]
    });
    ack(&mut c, &running[0]);
    assert_eq!(c.pop("q"), []);
    ack(&mut c, &running[1]);
    assert_eq!(c.pop("q COUNT 9").len(), 1);
}

#[test]
fn held_jobs_count_towards_maxlen_and_expire_at_the_front() {
    let (server, mut c) = start();
    let first = lease(&mut c, "q", "first", "GROUP g");
    c.fill("q", 5000, "AT TTL 1 GROUP g", "1700000000");
    push(&mut c, "q x ID lasting GROUP g");
    c.run("DQ.CONFIG q maxlen 5002");
    assert!(c.error("DQ.PUSH q x").starts_with("FULL"));
    let mut waiter = server.waiter("q BLOCK 0");
    assert_eq!(counts(&mut c), [0, 5001, 1]);
    ack(&mut c, &first);
    assert_eq!(ids(&waiter.receive_jobs()), ["lasting"]);
    assert_eq!(c.field::<u64>("DQ.STATS q", "dead"), 5000);
}

#[test]
fn purge_takes_a_group_in_steps_and_in_every_state() {
    let (_server, mut c) = start();
    let dead = lease(&mut c, "q", "dead", "GROUP g");
    c.run(format!("DQ.NACK q {} DEAD", dead.receipt));
    lease(&mut c, "q", "leased", "GROUP g");
    c.fill("q", 2200, "GROUP g", "0");
    c.run("DQ.MPUSH q GROUPS JOBS parked 0 x g delayed 1h x g other 0 x gg");
    c.run("ZADD q +inf parked");
    c.expect("DQ.PURGE q ALL GROUP missing", "0 0");
    c.expect("DQ.PURGE q held GROUP g", "1000 1200");
    c.expect("DQ.PURGE q all group g", "1000 204");
    assert_eq!(counts(&mut c), [1, 200, 1]);
    c.expect("DQ.PURGE q ALL GROUP g", "204 0");
    assert_eq!(drain(&mut c, "q"), ["other"]);
    c.expect("DBSIZE", "0");
}

#[test]
fn a_deferred_push_inherits_the_turn_of_a_retry_and_otherwise_joins_the_line() {
    let (_server, mut c) = start();
    for (settling, group, due, order) in
        [("NACK", "g", 1, ["a", "b"]), ("ACK", "g", 1, ["b", "a"]), ("NACK", "h", 2, ["a", "b"])]
    {
        let job = lease(&mut c, "q", "a", "GROUP g");
        push(&mut c, "q x ID b AT 1700000000 GROUP g");
        c.expect(format!("DQ.PUSH q x ID a GROUP {group}"), "a deferred *");
        c.run(format!("DQ.{settling} q {}", job.receipt));
        assert_eq!(counts(&mut c), [due, 2 - due, 0], "{settling} {group}");
        assert_eq!(drain(&mut c, "q"), order, "{settling} {group}");
    }
}

#[test]
fn a_series_that_changes_its_group_ends_its_run_in_the_old_one() {
    let (_server, mut c) = start();
    let job = lease(&mut c, "q", "series", "AT 1700000000 EVERY 1h GROUP old");
    c.run("DQ.MPUSH q GROUPS JOBS behind 0 x old free 0 x new");
    c.expect("DQ.PUSH q x ID series EVERY 1h GROUP new", "series deferred *");
    assert_eq!(drain(&mut c, "q"), ["free"]);
    ack(&mut c, &job);
    assert_eq!(drain(&mut c, "q"), ["behind"]);
    c.expect("DQ.PURGE q delayed GROUP new", "1 0");
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    let (_server, mut c) = start();
    push(&mut c, format!("q x ID a GROUP {}", "g".repeat(1024)));
    let (before, long) = (c.digest(), "g".repeat(1025));
    for (line, named) in [
        ("DQ.PUSH q x GROUP ''", "GROUP takes 1 to 1024 bytes"),
        (&format!("DQ.PUSH q x GROUP {long}"), "GROUP takes 1 to 1024 bytes"),
        ("DQ.PUSH q x GROUP", "GROUP needs a value"),
        ("DQ.MPUSH q GROUP '' JOBS b 0 x", "GROUP takes"),
        ("DQ.MPUSH q GROUP g GROUPS JOBS b 0 x g", "GROUP and GROUPS conflict"),
        ("DQ.MPUSH q GROUPS JOBS b 0 x g c 0 x", "with GROUPS"),
        ("DQ.MPUSH q GROUPS JOBS b 0 x g c 0 x ''", "the group of job 2"),
        ("DQ.PURGE q ALL GROUP ''", "GROUP takes"),
        ("DQ.PURGE q ALL g", "GROUP or IDS"),
        ("DQ.CONFIG q groupconcurrency 0", "groupconcurrency takes"),
        ("DQ.CONFIG q groupconcurrency many", "unlimited"),
    ] {
        let error = c.error(line);
        assert!(error.starts_with("ERR") && error.contains(named), "{line}: {error}");
    }
    assert_eq!(c.digest(), before);
}

#[test]
fn a_group_drains_at_maxmemory_for_a_user_who_has_only_the_queues_key() {
    let (server, mut admin) = start();
    admin.run("ACL SETUSER app on nopass ~q +dq.push +dq.mpush +dq.pop +dq.ack +dq.purge");
    let mut c = server.conn();
    c.run("AUTH app any");
    c.fill("q", 100, "GROUP g", "0");
    c.run("DQ.MPUSH q GROUP h JOBS a 1h x b 1h x");
    admin.run("CONFIG SET maxmemory 1");
    assert!(c.error("DQ.PUSH q x GROUP g").starts_with("OOM"));
    assert_eq!(drain(&mut c, "q"), (0..100).map(|id| id.to_string()).collect::<Vec<_>>());
    c.expect("DQ.PURGE q ALL GROUP h", "2 0");
    admin.expect("DBSIZE", "0");
}

#[test]
fn no_step_moves_more_than_a_thousand_jobs_of_a_group() {
    let (_server, mut c) = start();
    c.fill("q", 5000, "GROUP g", "0");
    let mut due_after = |line: &str| {
        let mut steps = redis::pipe();
        steps.atomic().add_command(harness::command(line)).ignore().cmd("DQ.STATS").arg("q");
        let due = steps.query::<(redis_dq::Stats,)>(&mut c.0).unwrap().0.due;
        let limit = if line.contains("unlimited") { 5000 } else { 1 };
        wait_until("the sweep is over", || counts(&mut c)[0] == limit);
        due
    };
    assert!(due_after("DQ.CONFIG q groupconcurrency unlimited") <= 1001);
    assert!(due_after("DQ.CONFIG q groupconcurrency 1") >= 4000);
}

#[test]
fn jobs_that_died_in_one_millisecond_are_redriven_in_their_order() {
    let (_server, mut c) = start();
    c.fill("q", 12, "AT TTL 1h GROUP g", "1700000000");
    c.expect("DQ.POP q", "nil");
    c.expect("DQ.REDRIVE q COUNT 5", "5 7");
    c.expect("DQ.REDRIVE q", "7 0");
    assert_eq!(drain(&mut c, "q"), (0..12).map(|id| id.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_retry_that_falls_after_the_ttl_keeps_its_turn_only_until_then() {
    let (_server, mut c) = start();
    let job = lease(&mut c, "q", "a", "GROUP g TTL 2s BACKOFF 1h");
    push(&mut c, "q x ID b GROUP g");
    c.run(format!("DQ.NACK q {}", job.receipt));
    assert_eq!(ids(&c.pop("q BLOCK 10s")), ["b"]);
    assert_on_time(job.due + 2000);
    assert_eq!(c.field::<String>("DQ.GET q a", "error"), "expired");
}
