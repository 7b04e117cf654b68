//! Each command, one call at a time, on a small and on a large queue.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use harness::{Job, Server, words};
use redis_dq::{Failure, State};

use super::{add_backlog, micros_a_call};
use crate::peers::DqClient;
use crate::report::Goal::AtMost;
use crate::report::Report;

const ROUNDS: usize = 500;
const COMMANDS: [&str; 21] = [
    "GET",
    "STATS",
    "LIST",
    "SCAN",
    "QUEUES",
    "PUSH",
    "MPUSH",
    "CANCEL",
    "PROMOTE",
    "RESCHEDULE",
    "POP",
    "EXTEND",
    "NACK",
    "ACK",
    "REDRIVE",
    "PURGE",
    "CONFIG",
    "DROP",
    "UNBLOCK",
    "GROUPS",
    "RESTORE",
];

/// The microseconds of each call.
#[derive(Default)]
struct Times(HashMap<String, Vec<f64>>);

impl Times {
    fn add(&mut self, command: &str, start: Instant) {
        self.0.entry(command.into()).or_default().push(start.elapsed().as_secs_f64() * 1e6);
    }

    async fn of<R>(&mut self, command: &str, call: impl IntoFuture<Output = R>) -> R {
        let (start, reply) = (Instant::now(), call.await);
        self.add(command, start);
        reply
    }

    fn mean(&self, command: &str) -> f64 {
        self.0.get(command).map_or(f64::NAN, |times| times.iter().sum::<f64>() / times.len() as f64)
    }
}

fn raw(server: &Server, size: usize) -> Times {
    let (mut conn, mut times) = (server.conn(), Times::default());
    let mut call = |line: String| {
        let (start, reply) = (Instant::now(), conn.run(format!("DQ.{line}")));
        times.add(line.split(' ').next().unwrap(), start);
        reply
    };
    for _ in 0..ROUNDS {
        assert_eq!(words(&call(format!("GET q w{}", fastrand::usize(..size))))[3], "delayed");
        call("STATS q".into());
        call(format!("LIST q delayed LIMIT {} 10", fastrand::usize(size / 2..size - 10)));
        call("SCAN q 0 STATE delayed COUNT 10".into());
        call("QUEUES 0".into());
        call("GROUPS q 0 COUNT 1".into());
        call(format!("RESTORE q JOBS 3 id restored payload {:x<100} delay 36h", ""));
        call("DROP other".into());
        call("UNBLOCK q nobody".into());
        call(format!("PUSH q {:x<100} ID a DELAY 36h", ""));
        call(format!("MPUSH q JOBS b 0 {0:x<100} c 36h {0:x<100}", ""));
        call("CANCEL q c restored".into());
        call("PROMOTE q a".into());
        call("RESCHEDULE q a DELAY 0".into());
        for (round, job) in Job::all(call("POP q COUNT 2".into())).into_iter().enumerate() {
            call(format!("EXTEND q 1m {}", job.receipt));
            call(format!("{} q {} {}", ["ACK", "NACK"][round], job.receipt, ["", "DEAD"][round]));
        }
        call("REDRIVE q COUNT 1".into());
        call("PURGE q due".into());
        call(format!("CONFIG q attempts {}", fastrand::u8(1..)));
    }
    times
}

async fn typed(client: &DqClient, size: usize) -> redis_dq::Result<Times> {
    let (q, mut times, payload) = (&client.queue, Times::default(), vec![b'x'; 100]);
    let (consumer, later) = (q.consumer(), Duration::from_hours(36));
    for _ in 0..ROUNDS {
        times.of("GET", q.get(format!("w{}", fastrand::usize(..size)))).await?;
        times.of("STATS", q.stats()).await?;
        times.of("LIST", q.list(State::Delayed, fastrand::usize(size / 2..size - 10), 10)).await?;
        times.of("QUEUES", client.client.queues()).await?;
        times.of("DROP", client.client.queue::<u8>("other").drop_queue()).await?;
        times.of("PUSH", q.push(&payload).id("a").delay(later)).await?;
        times
            .of(
                "MPUSH",
                q.push_all([q.push(&payload).id("b"), q.push(&payload).id("c").delay(later)]),
            )
            .await?;
        times.of("CANCEL", q.cancel("c")).await?;
        times.of("PROMOTE", q.promote("a")).await?;
        times.of("RESCHEDULE", q.reschedule("a", Duration::ZERO)).await?;
        let mut leases = times.of("POP", consumer.pop_batch(2, Duration::ZERO)).await?;
        times.of("EXTEND", leases[0].extend(later)).await?;
        times.of("ACK", leases.remove(0).ack()).await?;
        times.of("NACK", leases.remove(0).nack(Failure::permanent("no"))).await?;
        times.of("REDRIVE", q.redrive(1)).await?;
        times.of("PURGE", q.purge(State::Due)).await?;
        times.of("CONFIG", q.configure().attempts(fastrand::u64(1..256))).await?;
    }
    Ok(times)
}

pub fn run(report: &mut Report) {
    let queues = [1000, 1_000_000].map(|size| {
        let server = Server::start();
        add_backlog(&server, 0..size);
        (DqClient::new(&server), server, size)
    });
    let rows = report.rounds(|| {
        let [small, large] = queues.each_ref().map(|(client, server, size)| {
            server.conn().run("CONFIG RESETSTAT");
            let raw = raw(server, *size);
            let inside = COMMANDS.map(|command| micros_a_call(server, &format!("DQ.{command}")));
            (inside, raw, client.runtime.block_on(typed(client, *size)).unwrap())
        });
        let row = |(index, command)| {
            [small.0[index], large.0[index], large.1.mean(command), large.2.mean(command)]
        };
        COMMANDS.into_iter().enumerate().map(row).collect()
    });
    let header =
        "µs a call | in the server, 1,000 jobs | 1,000,000 jobs | raw round trip | Rust client";
    report.table(header, COMMANDS, &rows);
    for (row, command) in COMMANDS.iter().enumerate().take(3) {
        report.target(
            &format!("{command}: 1,000,000 jobs / 1,000"),
            rows.each(|it| it[row][1] / it[row][0]),
            AtMost(3.0),
        );
    }
}
