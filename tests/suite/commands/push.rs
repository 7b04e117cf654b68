use harness::{now_ms, wait_until, words};

use crate::support::*;

#[test]
fn a_job_is_pushed_popped_and_acked_and_leaves_no_key() {
    let (_server, mut c) = start();
    let before = now_ms();
    let due = push(&mut c, "orders hello ID order:42 DELAY 100ms");
    assert!((before + 100..=now_ms() + 101).contains(&due));
    c.expect("ZSCORE orders order:42", &due.to_string());

    let job = c.pop_one("orders BLOCK 0");
    assert_on_time(due);
    assert_eq!((&*job.id, &*job.payload, &*job.key), ("order:42", "hello", "orders"));
    assert_eq!((job.attempt, job.due), (1, due));
    c.expect(format!("DQ.ACK orders {0} {0}", job.receipt), "1 0");
    c.expect("DBSIZE", "0");
}

#[test]
fn the_outcome_of_a_push_follows_from_the_state_and_the_condition() {
    let (_server, mut c) = start();
    for (state, outcomes) in [
        ("absent", ["created", "created", "nil"]),
        ("delayed", ["replaced", "kept", "replaced"]),
        ("due", ["replaced", "kept", "replaced"]),
        ("parked", ["replaced", "kept", "replaced"]),
        ("leased", ["deferred", "kept", "deferred"]),
        ("dead", ["created", "created", "nil"]),
    ] {
        for (condition, outcome) in ["", "NX", "XX"].into_iter().zip(outcomes) {
            c.run("FLUSHALL");
            match state {
                "delayed" => drop(push(&mut c, "q old ID a DELAY 1h")),
                "due" => drop(push(&mut c, "q old ID a")),
                "parked" => drop(c.run("ZADD q +inf a")),
                "leased" => drop(lease(&mut c, "q", "a", "")),
                "dead" => bury(&mut c, "q", "a"),
                _ => {}
            }
            let digest = c.digest();
            let reply = words(&c.run(format!("DQ.PUSH q new ID a AT {FAR} {condition}")));
            assert_eq!(reply[reply.len() / 2], outcome, "{state} {condition}");
            assert_eq!(c.digest() == digest, matches!(outcome, "kept" | "nil"));
        }
    }
}

#[test]
fn kept_replies_with_the_time_of_the_job_that_is_there() {
    let (_server, mut c) = start();
    push(&mut c, format!("q old ID a AT {FAR}"));
    c.expect("DQ.PUSH q new ID a NX", &format!("a kept {FAR}"));
    lease(&mut c, "q", "b", "");
    assert_eq!(push(&mut c, "q new ID b NX"), c.field::<i64>("DQ.GET q b", "due"));
}

#[test]
fn generated_ids_come_out_in_push_order() {
    let (_server, mut c) = start();
    let pushed: Vec<_> =
        (0..500).map(|_| words(&c.run("DQ.PUSH q x AT 1700000000")).remove(0)).collect();
    assert_eq!(ids(&c.pop("q COUNT 1000")), pushed);
}

#[test]
fn jobs_come_earliest_first_and_ties_go_by_id() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q AT JOBS c 1700000001 x b 1700000001000 x z 1700000000.5 x a 1700000002 x");
    assert_eq!(ids(&c.pop("q COUNT 9")), ["z", "b", "c", "a"]);
}

#[test]
fn a_debounce_runs_its_last_payload_once_however_the_running_delivery_ends() {
    let (_server, mut c) = start();
    let large = "x".repeat(1000);
    for ending in ["ACK q $", "NACK q $", "NACK q $ DEAD", "NACK q $ RELEASE", "EXTEND q 1 $"] {
        push(&mut c, format!("q first{large} ID a ATTEMPTS 1"));
        let running = c.pop_one("q");
        c.expect(format!("DQ.PUSH q second{large} ID a"), "a deferred *");
        let due = push(&mut c, format!("q last{large} ID a DELAY 50"));
        assert!(c.pop("q").is_empty(), "the next run waits for the lease");

        c.run(format!("DQ.{}", ending.replace('$', &running.receipt)));
        let next = c.pop_one("q BLOCK 10s");
        assert_eq!((next.payload, next.attempt, next.due), (format!("last{large}"), 1, due));
        c.expect(format!("DQ.ACK q {} {}", running.receipt, next.receipt), "0 1");
        c.expect("DBSIZE", "0");
    }
}

#[test]
fn maxwait_bounds_a_burst_until_it_is_delivered() {
    let (_server, mut c) = start();
    let before = now_ms();
    push(&mut c, "q one ID a DELAY 1h MAXWAIT 200");
    let after = now_ms();
    let due = push(&mut c, "q two ID a DELAY 1h MAXWAIT 200");
    assert!((before + 200..=after + 200).contains(&due));
    assert_eq!(push(&mut c, "q three ID a DELAY 1h MAXWAIT 200"), due);

    let job = c.pop_one("q BLOCK 10s");
    assert_on_time(due);
    assert_eq!(job.payload, "three");
    assert!(push(&mut c, "q four ID a DELAY 1h MAXWAIT 200") >= due + 200);
}

#[test]
fn mpush_applies_its_jobs_in_order_or_not_at_all() {
    let (_server, mut c) = start();
    c.expect("DQ.MPUSH q JOBS a 0 one b 1h two a 0 three", "created created replaced");
    c.expect("DQ.MPUSH q NX JOBS a 0 x c 1h x c 0 x", "kept created kept");
    c.expect("DQ.MPUSH q XX ATTEMPTS 2 JOBS b 1h x d 0 x", "replaced nil");
    assert_eq!(c.field::<i64>("DQ.GET q b", "max_attempts"), 2);

    push(&mut c, "q x ID series EVERY 1h");
    let digest = c.digest();
    assert!(c.error("DQ.MPUSH q JOBS e 0 x f soon x").contains("job 2"));
    assert!(c.error("DQ.MPUSH q JOBS e 0 x series 0 x").contains("recurring"));
    assert!(c.error(format!("DQ.MPUSH q JOBS{}", " e 0 x".repeat(1001))).contains("1000"));
    assert_eq!(c.digest(), digest);
    assert_eq!(c.pop_one("q COUNT 9").payload, "three");
}

#[test]
fn cancel_says_which_state_each_job_was_in() {
    let (_server, mut c) = start();
    bury(&mut c, "q", "dead");
    let held = lease(&mut c, "q", "leased", "");
    c.run("DQ.MPUSH q JOBS leased 0 next due 0 x delayed 1h x");
    c.run("ZADD q +inf parked");
    c.expect(
        "DQ.CANCEL q delayed due leased dead parked due",
        "delayed due leased dead parked nil",
    );
    c.expect(format!("DQ.EXTEND q 1s {}", held.receipt), "0");
    c.expect("DBSIZE", "0");
}

#[test]
fn a_cancel_that_races_a_delivery_says_what_happened() {
    let (server, mut c) = start();
    let mut consumer = server.conn();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..1000 {
        consumer.send("DQ.POP q BLOCK 0 NAME racer");
        c.run(format!("DQ.PUSH q x ID {round} DELAY {}", round % 2));
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..2500)));
        let (state,): (String,) = c.get(format!("DQ.CANCEL q {round}"));
        wait_until("the pop has ended", || state == "leased" || c.get("DQ.UNBLOCK q racer"));
        assert_eq!(consumer.receive_jobs().len(), usize::from(state == "leased"));
        c.expect("DBSIZE", "0");
    }
}

#[test]
fn reschedule_moves_a_waiting_or_dead_job_and_leaves_a_leased_one() {
    let (_server, mut c) = start();
    bury(&mut c, "q", "dead");
    let held = lease(&mut c, "q", "leased", "");
    push(&mut c, "q kept ID delayed DELAY 1h ATTEMPTS 7");
    for id in ["dead", "leased", "delayed"] {
        c.expect(format!("DQ.RESCHEDULE q {id} AT 1700000000"), id);
    }
    c.expect("DQ.RESCHEDULE q absent DELAY 0", "nil");
    c.expect(
        "DQ.POP q COUNT 9",
        "dead payload * 1 1700000000000 q delayed kept * 1 1700000000000 q",
    );
    assert_eq!(c.field::<i64>("DQ.GET q delayed", "max_attempts"), 7);
    c.expect(format!("DQ.ACK q {}", held.receipt), "1");
}
