//! What DQ costs those beside it: commands on other keys, plain producers, and other queues.

use std::time::{Duration, SystemTime};

use harness::{Conn, Server, now_ms};

use crate::load::{BATCH, cpu_micros};
use crate::peers::command;
use crate::report::Goal::AtMost;
use crate::report::{Report, quantile};

const FLOOD: usize = 1_000_000;
const KEY_COUNT: usize = 50_000;

/// Server CPU in microseconds for each of `count` items, which `add` puts into pipelines.
fn cost(server: &Server, count: usize, add: impl Fn(&mut redis::Pipeline, usize)) -> f64 {
    let (mut conn, before) = (server.conn(), cpu_micros(server.pid()));
    for start in (0..count).step_by(BATCH) {
        let mut pipeline = redis::pipe();
        (start..start + BATCH).for_each(|number| add(&mut pipeline, number));
        pipeline.exec(&mut conn.0).unwrap();
    }
    (cpu_micros(server.pid()) - before) / count as f64
}

/// Server CPU in microseconds for each key that `work` handles: without DQ, with it, and
/// the difference in percent. `work` returns its own cost, so that it can leave its set-up out.
fn measure_overhead(work: impl Fn(&Server) -> f64) -> [f64; 3] {
    let (plain, loaded) = (Server::builder().without_module().start(), Server::start());
    loaded.conn().run("DQ.PUSH q x DELAY 1d GROUP g");
    let _waiter = loaded.waiter("q BLOCK 0");
    let [mut without, mut with] = [0.0; 2];
    for _ in 0..10 {
        without += work(&plain) / 10.0;
        with += work(&loaded) / 10.0;
    }
    [without, with, 100.0 * (with / without - 1.0)]
}

fn set_keys(server: &Server) -> f64 {
    cost(server, KEY_COUNT, |pipeline, number| _ = pipeline.set(number % 1000, number))
}

fn add_members(server: &Server) -> f64 {
    cost(server, KEY_COUNT, |pipeline, number| {
        pipeline.zadd(format!("z{}", number % 1000), 1, number);
    })
}

fn delete_keys(server: &Server) -> f64 {
    cost(server, KEY_COUNT, |pipeline, number| _ = pipeline.set(number, number));
    cost(server, KEY_COUNT, |pipeline, number| _ = pipeline.del(number))
}

/// A key's SET with a TTL, and its removal by the server's expiry cycle.
fn expire_keys(server: &Server) -> f64 {
    let mut conn = server.conn();
    let (key_count, before) = (conn.get::<u64>("DBSIZE"), cpu_micros(server.pid()));
    cost(server, KEY_COUNT, |pipeline, number| _ = pipeline.pset_ex(number, number, 1));
    while conn.get::<u64>("DBSIZE") > key_count {
        std::thread::sleep(Duration::from_millis(50));
    }
    (cpu_micros(server.pid()) - before) / KEY_COUNT as f64
}

/// The cost of a pair beside 100,000 live jobs, and the fields that are left over right after.
fn push_and_remove(removal: &str, bytes: usize, pairs: usize) -> [f64; 2] {
    let server = Server::start();
    let (mut conn, payload) = (server.conn(), vec![b'x'; bytes]);
    conn.fill("q", 100_000, "", "1h");
    let micros = cost(&server, pairs, |pipeline, number| {
        let id = format!("n{number}");
        pipeline.add_command(command(("DQ.PUSH", "q", &payload, "ID", &id, "DELAY", "30m")));
        pipeline.add_command(command((removal, "q", &id)));
    });
    [micros, conn.get::<f64>("HLEN q:dq{q}") - 100_000.0]
}

/// The median and the worst lateness of a queue, in milliseconds, once `flood` has set work going.
fn lateness_beside(flood: impl FnOnce(&Server) -> Option<Conn>) -> [f64; 2] {
    let server = Server::start();
    let _flooded_waiter = flood(&server);
    let mut conn = server.conn();
    let lateness = |_| {
        conn.run("DQ.PUSH q x DELAY 10");
        let due = Duration::from_millis(conn.pop_one("q BLOCK 0 NOACK").due as u64);
        (SystemTime::UNIX_EPOCH.elapsed().unwrap() - due).as_secs_f64() * 1000.0
    };
    let mut samples: Vec<f64> = (0..40).map(lateness).collect();
    [0.5, 1.0].map(|share| quantile(&mut samples, share))
}

fn fill_expired(server: &Server) -> Conn {
    let mut conn = server.conn();
    conn.fill("flooded", FLOOD, "AT TTL 1", &now_ms().to_string());
    conn
}

fn expiring(server: &Server) -> Option<Conn> {
    let mut waiter = fill_expired(server);
    waiter.send("DQ.POP flooded BLOCK 0");
    Some(waiter)
}

fn dropping(server: &Server) -> Option<Conn> {
    let mut conn = fill_expired(server);
    while conn.run("DQ.POP flooded") != redis::Value::Nil {}
    conn.run("DQ.CONFIG flooded maxdead 0");
    None
}

fn sweeping(server: &Server) -> Option<Conn> {
    fill_expired(server).run("ZREMRANGEBYRANK flooded 1 -1");
    None
}

pub fn run(report: &mut Report) {
    let workloads = [set_keys, add_members, delete_keys, expire_keys];
    let rows = report.rounds(|| workloads.map(measure_overhead).into());
    let names = ["SET", "ZADD", "DEL", "SET and expiry"];
    let header = "pipelined, on another key | server µs without DQ | with DQ | added, %";
    report.table(header, names, &rows);
    for (index, name) in names.into_iter().enumerate() {
        let what = format!("% of CPU added to another key's {name}");
        report.target(&what, rows.each(|it| it[index][2]), AtMost(10.0));
    }

    let rows = report.rounds(|| {
        vec![
            push_and_remove("DQ.CANCEL", 100, 200_000),
            push_and_remove("ZREM", 100, 200_000),
            push_and_remove("ZREM", 500_000, 1000),
        ]
    });
    let names = ["DQ.CANCEL, 100 bytes", "ZREM, 100 bytes", "ZREM, 500 KB"];
    report.table("a push, then | server µs a pair | fields left over", names, &rows);

    let rows = report.rounds(|| {
        vec![
            lateness_beside(|_| None),
            lateness_beside(expiring),
            lateness_beside(dropping),
            lateness_beside(sweeping),
        ]
    });
    let names = ["none", "past their TTL", "beyond `maxdead`", "left to sweep"];
    report.table("a million jobs in another queue | lateness p50, ms | max, ms", names, &rows);
}
