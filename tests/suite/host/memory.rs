//! The module keeps no state for a key that is not a queue.

use std::thread;

use harness::{Conn, Server, command};

use crate::support::*;

/// Sends `line(index)` for each index below `count`, in pipelines of 100.
fn run_pipelined(c: &mut Conn, count: usize, line: impl Fn(usize) -> String) {
    for start in (0..count).step_by(100) {
        let mut pipeline = redis::pipe();
        (start..start + 100).for_each(|index| _ = pipeline.add_command(command(&line(index))));
        pipeline.exec(&mut c.0).unwrap();
    }
}

/// Returns how many keys a full cache holds after further writes from 20 clients.
fn count_keys_after_eviction(server: &Server) -> usize {
    let mut clients: Vec<_> = (0..20).map(|_| server.conn()).collect();
    let mut c = server.conn();
    run_pipelined(&mut c, 150_000, |index| format!("SET old:{index} 0123456789 EX 3600"));
    let limit: u64 = c.info("used_memory");
    c.run(format!("CONFIG SET maxmemory-policy volatile-lru maxmemory {limit}"));
    thread::scope(|threads| {
        for (number, c) in clients.iter_mut().enumerate() {
            let set = move |index| format!("SET {number}:{index} 0123456789 EX 3600");
            threads.spawn(move || run_pipelined(c, 5000, set));
        }
    });
    c.get("DBSIZE")
}

#[test]
fn a_cache_at_maxmemory_keeps_as_many_keys_as_without_the_module() {
    let _guard = heavy();
    let expected = count_keys_after_eviction(&Server::builder().without_module().start());
    let key_count = count_keys_after_eviction(&Server::start());
    assert!(key_count > expected * 9 / 10, "{key_count} keys, and {expected} without the module");
}

#[test]
fn commands_on_missing_queues_leave_no_state() {
    let _guard = heavy();
    let (server, mut c) = start_with(&["slowlog-max-len 0", "latency-tracking no"]);
    let before: u64 = c.info("used_memory");
    for line in ["DQ.PURGE $ ALL GROUP g", "DQ.SCAN $ 0 GROUP g", "DQ.DROP $", "ZREM $ a"] {
        run_pipelined(&mut c, 20_000, |index| line.replace('$', &format!("missing:{index}")));
        drop(std::mem::replace(&mut c, server.conn()));
        let growth = c.info::<u64>("used_memory").saturating_sub(before);
        assert!(growth < 300_000, "{line}: {growth} bytes");
    }
}
