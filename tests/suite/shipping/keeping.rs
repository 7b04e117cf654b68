//! Moves, backs up and deletes a queue that has groups, as `docs/operations.md` says.

use std::process::Command;

use harness::{Conn, Job, Server, cli_program, wait_until};

use super::procedure::Procedure;
use crate::support::*;

/// One group is long enough for pages of its own, and has a job running. Returns that job.
fn fill(c: &mut Conn) -> Job {
    c.run("DQ.CONFIG orders attempts 3");
    c.fill("orders", 300, "GROUP long", "0");
    let running = c.pop_one("orders LEASE 1h");
    c.run("DQ.MPUSH orders GROUP short JOBS z 0 x a 0 x");
    running
}

fn assert_whole(c: &mut Conn, running: &Job) {
    assert_eq!(c.field::<u64>("DQ.CONFIG orders", "attempts"), 3);
    assert_eq!(drain(c, "orders"), ["z", "a"], "the running job still has its group's turn");
    c.expect(format!("DQ.ACK orders {}", running.receipt), "1");
    assert!(drain(c, "orders").into_iter().eq((1..300).map(|id| id.to_string())));
}

#[test]
fn a_queue_with_groups_is_copied_and_moved() {
    let manual = Procedure::of("operations.md", "Moving a queue");
    let (_source, mut c) = start();
    let running = fill(&mut c);
    for (line, keys_left) in [
        (r#"MIGRATE <host> <port> "" 0 5000 COPY KEYS orders orders:dq{orders}"#, 2),
        (r#"MIGRATE <host> <port> "" 0 5000 KEYS orders orders:dq{orders}"#, 0),
    ] {
        let target = Server::start();
        target.conn().expect(manual.line("EXISTS orders orders:dq{orders}", &[]), "0");
        c.run(
            manual.line(line, &[("<host>", "127.0.0.1"), ("<port>", &target.port().to_string())]),
        );
        assert_whole(&mut target.conn(), &running);
        assert_eq!(c.get::<u64>("DBSIZE"), keys_left);
    }
}

#[test]
fn a_move_that_met_a_key_is_finished_with_replace() {
    let (_source, mut c) = start();
    let (running, target) = (fill(&mut c), Server::start());
    target.conn().run("DQ.CONFIG orders attempts 5");
    let migrate = |option| {
        format!(
            "MIGRATE 127.0.0.1 {} '' 0 5000 {option} KEYS orders orders:dq{{orders}}",
            target.port()
        )
    };
    assert!(c.error(migrate("")).contains("BUSYKEY"));
    wait_for_maintenance(&target);
    c.run(migrate("REPLACE"));
    assert_whole(&mut target.conn(), &running);
}

#[test]
fn a_queue_with_groups_is_backed_up_and_restored() {
    let manual = Procedure::of("operations.md", "Backing up and restoring");
    let (source, mut c) = start();
    let running = fill(&mut c);
    let backup = manual.line("redis-cli --rdb backup.rdb", &[]);
    let mut cli = Command::new(cli_program());
    output_of(
        cli.args(["-u", &source.url()]).args(backup.split(' ').skip(1)).current_dir(source.dir()),
    );

    let file = std::fs::read(source.dir().join("backup.rdb")).unwrap();
    let restored = Server::builder().file("dump.rdb", file);
    let mut restored = restored.config(manual.line("appendonly no", &[])).start();
    let mut c = restored.conn();
    manual.run(&mut c, "CONFIG SET appendonly yes");
    wait_until("the AOF is written", || {
        c.info::<u8>("aof_rewrite_in_progress") + c.info::<u8>("aof_rewrite_scheduled") == 0
    });
    manual.run(&mut c, "CONFIG REWRITE");
    std::fs::remove_file(restored.dir().join("dump.rdb")).unwrap();
    restored.restart();
    assert_whole(&mut restored.conn(), &running);
}

#[test]
fn a_queue_with_groups_is_emptied_or_deleted() {
    let manual = Procedure::of("operations.md", "Deleting a queue");
    for (line, fields_left) in
        [("DQ.DROP orders", 0), ("DQ.PURGE orders ALL", 1), ("UNLINK orders", 1)]
    {
        let (_server, mut c) = start();
        fill(&mut c);
        manual.run(&mut c, line);
        wait_until("at most the settings are left", || {
            c.get::<u64>("HLEN orders:dq{orders}") == fields_left
        });
        assert_eq!(c.get::<u64>("DBSIZE"), fields_left);
        push(&mut c, "orders x ID next GROUP long");
        assert_eq!(c.pop_one("orders").id, "next");
    }
}
