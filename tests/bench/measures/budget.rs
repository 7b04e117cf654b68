//! Single commands whose work could grow with the state of the server.

use harness::{Conn, Server, wait_until};

use super::stalls::pings_during;
use crate::peers::command;
use crate::report::Goal::AtMost;
use crate::report::Report;

const KILL: &str = "CLIENT KILL USER waiter";

/// The longest PING, in milliseconds, during `work` and the maintenance that it causes.
fn measure_stall(server: &Server, work: impl FnOnce(&mut Conn)) -> [f64; 1] {
    let mut conn = server.conn();
    let wait_until_idle = |conn: &mut Conn| {
        wait_until("no maintenance is pending", || {
            conn.get::<String>("INFO dq").contains("dq_pending_maintenance:0")
        });
    };
    wait_until_idle(&mut conn);
    let [longest, _] = pings_during(server, || {
        work(&mut conn);
        wait_until_idle(&mut conn);
    });
    [longest]
}

fn push_to_full_queue() -> [f64; 1] {
    let server = Server::start();
    server.conn().run("DQ.CONFIG q maxlen 10000");
    server.conn().fill("q", 10_000, "TTL 1d", "0");
    let jobs: Vec<_> = (0..1000).map(|number| (format!("new{number}"), 0, "x")).collect();
    measure_stall(&server, |conn| {
        let rejected = command(("DQ.MPUSH", "q", "EACH", "JOBS", jobs)).exec(&mut conn.0);
        assert!(rejected.is_err_and(|error| error.to_string().contains("FULL")));
    })
}

fn purge_group_with_long_names() -> [f64; 1] {
    let server = Server::start();
    let (mut conn, group) = (server.conn(), "g".repeat(1024));
    for batch in 0..50 {
        let delay = if batch % 2 == 0 { "0" } else { "1d" };
        let jobs =
            (0..1000).map(|number| (format!("{:0>1024}", batch * 1000 + number), delay, "x"));
        let push = command(("DQ.MPUSH", "q", "GROUP", &group, "JOBS", Vec::from_iter(jobs)));
        push.exec(&mut conn.0).unwrap();
    }
    measure_stall(&server, |conn| _ = conn.run(format!("DQ.PURGE q held GROUP {group}")))
}

fn swap_beside_queues() -> [f64; 1] {
    let (server, mut pipeline) = (Server::start(), redis::pipe());
    (0..100_000).for_each(|key| _ = pipeline.add_command(command(("DQ.PUSH", key, "x"))));
    pipeline.exec(&mut server.conn().0).unwrap();
    measure_stall(&server, |conn| _ = conn.run("SWAPDB 0 1"))
}

fn remove_in_transaction() -> [f64; 1] {
    let (server, mut transaction) = (Server::start(), redis::pipe());
    server.conn().run("DQ.PUSH q x GROUP g");
    for start in (0..20_000).step_by(100) {
        let ids: Vec<_> = (start..start + 100).collect();
        let members: Vec<_> = ids.iter().map(|id| (1, id)).collect();
        command(("ZADD", "q", members)).exec(&mut server.conn().0).unwrap();
        transaction.atomic().zrem("q", ids);
    }
    measure_stall(&server, |conn| transaction.exec(&mut conn.0).unwrap())
}

/// Runs `line` beside `count` clients that are each blocked in `pop(index)`.
fn run_beside_waiters(count: usize, pop: fn(usize) -> String, line: &str) -> [f64; 1] {
    let server = Server::builder().config("maxclients 11000").start();
    server.conn().run("ACL SETUSER waiter on nopass ~* +@all");
    let block = |index| {
        let mut conn = server.conn();
        conn.run("AUTH waiter any");
        conn.send(pop(index));
        conn
    };
    let _waiters: Vec<_> = (0..count).map(block).collect();
    server.wait_for_blocked(count);
    measure_stall(&server, |conn| _ = conn.run(line))
}

fn pop_from_many_queues(waiter: usize) -> String {
    let others: String = (1..1000).map(|index| format!(" {waiter}:{index}")).collect();
    format!("DQ.POP {waiter} BLOCK 0 OR{others}")
}

pub fn run(report: &mut Report) {
    let rows = report.rounds(|| {
        vec![
            push_to_full_queue(),
            purge_group_with_long_names(),
            remove_in_transaction(),
            swap_beside_queues(),
            run_beside_waiters(200, pop_from_many_queues, "SWAPDB 1 2"),
            run_beside_waiters(200, pop_from_many_queues, "SWAPDB 0 1"),
            run_beside_waiters(200, pop_from_many_queues, KILL),
            run_beside_waiters(5000, |key| format!("DQ.POP {key} BLOCK 0"), KILL),
            run_beside_waiters(5000, |key| format!("BZPOPMIN {key} 0"), KILL),
        ]
    });
    let names = [
        "MPUSH EACH of 1,000 to a queue at `maxlen`",
        "`PURGE held GROUP` of 50,000 jobs, with 1,024-byte names",
        "a MULTI of 200 ZREMs of 100 members",
        "SWAPDB of 100,000 queues",
        "SWAPDB beside 200 waiters on 1,000 queues each",
        "SWAPDB of their database",
        "CLIENT KILL of those waiters",
        "CLIENT KILL of 5,000 waiters",
        "the same in BZPOPMIN",
    ];
    report.table("one command | longest PING, ms", names, &rows);
    let longest = |rows: &[[f64; 1]]| {
        rows[..7].iter().fold(rows[7][0] - rows[8][0], |longest, row| row[0].max(longest))
    };
    report.target("longest stall that is DQ's, ms", rows.each(longest), AtMost(30.0));
}
