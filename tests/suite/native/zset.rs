use harness::{now_ms, wait_until};

use crate::support::*;

#[test]
fn a_zadd_in_milliseconds_or_seconds_is_a_job_that_is_on_time() {
    let (server, mut c) = start();
    for in_seconds in [false, true] {
        let mut waiter = server.waiter("q BLOCK 0 NOACK");
        let due = now_ms() + 300;
        let score = if in_seconds { due as f64 / 1000.0 } else { due as f64 };
        c.run(format!("ZADD q {score} order:1"));
        let job = waiter.receive_jobs().remove(0);
        assert_on_time(due);
        assert_eq!((&*job.id, &*job.payload, job.due), ("order:1", "order:1", due));
    }
}

#[test]
fn seconds_and_milliseconds_come_out_in_order_of_time() {
    let (_server, mut c) = start();
    c.run("ZADD q 1700000002 d 1700000001000 c 1700000000 b -5 a 4102444800 later 1e13 parked");
    assert_eq!(ids(&c.pop("q COUNT 9")), ["a", "b", "c", "d"]);
    c.expect(
        "DQ.GET q parked",
        "id parked state parked payload parked due nil attempts 0 error nil size * group nil etag *",
    );
}

#[test]
fn a_zadd_reschedules_a_job_and_keeps_its_latest_payload() {
    let (_server, mut c) = start();
    let held = lease(&mut c, "q", "a", "AT 1700000000");
    c.run("ZADD q 1700000000000 a");
    c.expect(format!("DQ.ACK q {}", held.receipt), "0");
    c.expect("DQ.POP q", "a payload * 1 1700000000000 q");
    push(&mut c, "q next ID a DELAY 1h");
    c.run("ZADD q 1700000000000 a");
    c.expect("DQ.POP q", "a next * 1 1700000000000 q");
}

#[test]
fn a_million_pushes_and_removals_by_rank_keep_the_hash_under_twice_the_live_jobs() {
    let _turn = heavy();
    let (_server, mut c) = start();
    c.fill("q", 100_000, "", "1h");
    let pairs = "for i = 1, 1000 do local id = ARGV[1] .. ':' .. i \
                 redis.call('DQ.PUSH', 'q', 'x', 'ID', id, 'DELAY', '2h') redis.call('ZPOPMAX', 'q') end \
                 return redis.call('HLEN', 'q:dq{q}')";
    for round in 0..1000 {
        let fields: u64 = redis::cmd("EVAL").arg((pairs, 0, round)).query(&mut c.0).unwrap();
        assert!(fields < 200_000, "{fields} fields in round {round}");
    }
    wait_until("all is swept", || c.get::<u64>("HLEN q:dq{q}") == 100_000);
    assert!((0..100_000).step_by(97).all(|id| c.get(format!("HEXISTS q:dq{{q}} {id}"))));
}

#[test]
fn rename_takes_the_whole_queue_and_replaces_the_one_there() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q attempts 3");
    let held = lease(&mut c, "q", "held", "");
    push(&mut c, "q mine ID a");
    push(&mut c, "{t}new theirs ID a");
    c.run("RENAME q {t}new");
    c.expect("DBSIZE", "2");
    assert_eq!(c.pop_one("{t}new").payload, "mine");
    assert_eq!(c.field::<u64>("DQ.CONFIG {t}new", "attempts"), 3);
    c.expect(format!("DQ.ACK {{t}}new {}", held.receipt), "1");

    c.run("ZADD bare 1 a");
    c.run("RENAME bare {t}new");
    assert_eq!(c.pop_one("{t}new").payload, "a");
}

#[test]
fn after_the_key_is_deleted_receipts_are_stale_and_waiters_keep_waiting() {
    let (server, mut c) = start();
    let held = lease(&mut c, "q", "held", "");
    let mut waiter = server.waiter("q BLOCK 10s");
    c.run("DEL q");
    c.expect(format!("DQ.ACK q {}", held.receipt), "0");
    push(&mut c, "q x ID after");
    assert_eq!(ids(&waiter.receive_jobs()), ["after"]);
}

#[test]
fn flushdb_takes_settings_too_and_waiters_keep_waiting() {
    let (server, mut c) = start();
    c.run("DQ.CONFIG q paused yes");
    push(&mut c, "q x ID before");
    let mut waiter = server.waiter("q BLOCK 10s");
    c.run("FLUSHDB");
    push(&mut c, "q x ID after");
    assert_eq!(ids(&waiter.receive_jobs()), ["after"]);
}

#[test]
fn an_id_cannot_pass_for_a_setting_or_for_another_jobs_payload() {
    let (_server, mut c) = start();
    let large = "x".repeat(1000);
    c.run("DQ.CONFIG q attempts 3");
    c.run(format!("DQ.MPUSH q JOBS a 0 {large} ~a:a 0 one ~r:~a:a 0 two ~settings 0 three"));
    let jobs = c.pop("q COUNT 9 NOACK");
    let payloads: Vec<_> = jobs.iter().map(|job| &job.payload).collect();
    assert_eq!(payloads, [&large, "one", "two", "three"]);
    assert_eq!(c.field::<u64>("DQ.CONFIG q", "attempts"), 3);
}
