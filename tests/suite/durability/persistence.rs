use harness::{Server, wait_until};

use super::busy_history;
use crate::support::*;

const AOF: [&str; 2] = ["appendonly yes", "appendfsync always"];

#[test]
fn every_way_of_saving_and_loading_keeps_jobs_and_receipts() {
    for (config, save) in [
        (&AOF[..], "PING"),
        (&AOF, "BGREWRITEAOF"),
        (&[AOF[0], AOF[1], "aof-use-rdb-preamble no"], "BGREWRITEAOF"),
        (&[], "SAVE"),
        (&[], "DEBUG RELOAD"),
    ] {
        let (mut server, mut c) = start_with(config);
        let held = busy_history(&mut c);
        let digest = c.digest();
        c.run(save);
        wait_until("it is saved", || !c.info::<bool>("aof_rewrite_in_progress"));
        assert_eq!(c.digest(), digest);

        server.restart();
        let mut c = server.conn();
        assert_eq!(c.digest(), digest, "{save}");
        c.expect(format!("DQ.ACK q {}", held.receipt), "1");
    }
}

#[test]
fn the_files_load_without_the_module() {
    let (server, mut c) = start_with(&AOF);
    busy_history(&mut c);
    c.run("SAVE");
    for (config, from, to) in [
        ("appendonly no", "dump.rdb", "dump.rdb"),
        ("appendonly yes", "appendonlydir/appendonly.aof.1.incr.aof", "appendonly.aof"),
    ] {
        let file = std::fs::read(server.dir().join(from)).unwrap();
        let plain = Server::builder().without_module().config(config).file(to, file).start();
        assert_eq!(plain.conn().digest(), c.digest(), "{from}");
    }
}

#[test]
fn a_kill_under_load_loses_no_confirmed_push_and_returns_no_acked_job() {
    let (mut server, mut c) = start_with(&AOF);
    let (mut confirmed, mut acked) = (0, 0);
    std::thread::scope(|threads| {
        let watcher = server.conn();
        threads.spawn(|| {
            while c.try_get::<()>(format!("DQ.PUSH q x ID {confirmed:06}")).is_ok() {
                confirmed += 1;
                let Ok(reply) = c.try_get("DQ.POP q") else { break };
                let receipt = receipts(&harness::Job::all(reply));
                if confirmed % 2 == 0 && c.try_get::<()>(format!("DQ.ACK q {receipt}")).is_ok() {
                    acked += 1;
                }
            }
        });
        let mut watcher = watcher;
        wait_until("there is a history", || watcher.info::<u64>("dq_pushed") > 100);
        server.kill();
    });
    server.restart();
    let mut c = server.conn();
    for id in 0..confirmed {
        let exists = c.get::<Option<f64>>(format!("ZSCORE q {id:06}")).is_some();
        // An ack whose reply never came may have counted.
        assert!(exists == (id % 2 == 0) || id / 2 >= acked && id % 2 == 1, "{id}");
    }
}

#[test]
fn what_fell_due_while_the_server_was_down_comes_out_in_order() {
    let (mut server, mut c) = start_with(&AOF);
    push(&mut c, "q x ID leased");
    let before = c.pop_one("q LEASE 100");
    let start = c.field::<i64>("DQ.GET q leased", "due");
    c.run(format!("DQ.MPUSH q AT JOBS c {} x a {} x b {} x", start - 1, start + 20, start + 10));
    push(&mut c, format!("q x ID series AT {} EVERY 10", start + 30));
    server.kill();
    wait_for_time(start + 100);
    server.restart();
    let jobs = server.conn().pop("q COUNT 9");
    assert_eq!(ids(&jobs), ["c", "leased", "b", "a", "series"]);
    assert_ne!(jobs[1].receipt, before.receipt);
}
