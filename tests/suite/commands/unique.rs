//! UNIQUE, and the state `done`. The model test has the rules in full.

use harness::{Conn, Server, now_ms, wait_until};

use crate::support::*;

fn run_unique(c: &mut Conn, jobs: usize, duration: &str) {
    c.fill("q", jobs, &format!("UNIQUE {duration}"), "0");
    while !c.pop("q COUNT 1000 NOACK").is_empty() {}
}

#[test]
fn an_id_is_kept_after_its_job_has_run_and_holds_no_payload() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q maxlen 1");
    let earliest = now_ms() + 3_600_000;
    push(&mut c, format!("q {} ID a UNIQUE 1h", "x".repeat(1000)));
    c.pop_one("q NOACK");
    c.expect(
        "DQ.GET q a",
        "id a state done payload nil due * attempts 1 error nil size * group nil etag * finished_at * outcome acked",
    );
    c.expect("HEXISTS q:dq{q} ~a:a", "0");
    let end: i64 = c.field("DQ.GET q a", "due");
    assert!((earliest..=now_ms() + 3_600_001).contains(&end));

    c.expect("DQ.PUSH q x ID b", "b created *");
    c.expect("DQ.PUSH q again ID a UNIQUE 2h", &format!("a kept {end}"));
    c.expect("DQ.RESCHEDULE q a DELAY 0", "done");
    assert_eq!(c.field::<u64>("DQ.STATS q", "done"), 1);
    c.expect("DQ.CANCEL q a b", "done due");
    c.expect("DQ.PUSH q again ID a UNIQUE 2h", "a created *");
}

#[test]
fn done_ids_go_by_themselves_and_never_early() {
    let (server, mut c) = start();
    let replica = server.replica(Server::builder().without_module());
    let earliest = now_ms() + 2000;
    run_unique(&mut c, 3000, "2s");
    wait_until("an id has gone", || c.get::<u64>("ZCARD q") < 3000);
    assert!(now_ms() >= earliest);
    wait_until("no key is left", || c.get::<u64>("DBSIZE") == 0);
    replica.wait_in_step_with(&server);
    replica.conn().expect("DBSIZE", "0");
}

#[test]
fn done_ids_still_go_after_a_restart_a_rename_and_a_move() {
    let (mut server, mut c) = start_with(&["save 60 1"]);
    run_unique(&mut c, 10, "2s");
    c.run("SAVE");
    server.restart();
    let mut c = server.conn();
    wait_until("no key is left", || c.get::<u64>("DBSIZE") == 0);

    for lines in [&["RENAME q r"][..], &["MOVE q 1", "MOVE q:dq{q} 1"], &["SWAPDB 0 2"]] {
        run_unique(&mut c, 10, "1500");
        lines.iter().for_each(|line| _ = c.run(line));
        wait_until("no key is left", || !c.get::<String>("INFO keyspace").contains("keys="));
    }
}
