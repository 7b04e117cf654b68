//! DQ beside BullMQ as services use them: a push for each request, and a worker with a few slots.

use std::thread::sleep;
use std::time::Duration;

use harness::{Relay, Server};

use crate::load::{Cost, Handler, LONGEST_DELAY, Load};
use crate::peers::{Contender, DqClient, ExternalQueue, Service};
use crate::report::Goal::AtLeast;
use crate::report::Report;

#[derive(Clone, Copy)]
enum Work {
    /// Single pushes, from so many tasks.
    Push(usize),
    /// A worker with so many slots.
    Drain(usize, Handler),
}

#[derive(Clone, Copy, PartialEq)]
enum Setting {
    Plain,
    /// The jobs have no delay, which spares BullMQ its set of delayed jobs.
    NoDelay,
    /// Behind a relay that holds each request for a millisecond.
    FarAway,
    Aof(&'static str),
}

struct Case {
    name: &'static str,
    work: Work,
    setting: Setting,
    jobs: usize,
    goal: Option<f64>,
}

fn cases() -> Vec<Case> {
    use Handler::*;
    use Setting::*;
    use Work::*;
    let rows = [
        ("worker, 1 slot", Drain(1, Empty), Plain, 8000, Some(20.0)),
        ("worker, 10 slots", Drain(10, Empty), Plain, 12_000, Some(10.0)),
        ("worker, 300 slots", Drain(300, Empty), Plain, 30_000, Some(20.0)),
        ("pushes from 1 task", Push(1), Plain, 3000, None),
        ("pushes from 64 tasks", Push(64), Plain, 30_000, Some(10.0)),
        ("no delay: 10 slots", Drain(10, Empty), NoDelay, 12_000, None),
        ("no delay: pushes from 64 tasks", Push(64), NoDelay, 30_000, None),
        ("10 slots, each job fails once", Drain(10, FailsOnce), Plain, 3000, None),
        ("10 slots, 5 ms a job", Drain(10, Slow), Plain, 500, None),
        ("300 slots, 5 ms a job", Drain(300, Slow), Plain, 8000, None),
        ("1 ms link: 1 slot", Drain(1, Empty), FarAway, 1000, None),
        ("1 ms link: 10 slots", Drain(10, Empty), FarAway, 1000, None),
        ("1 ms link: pushes from 64 tasks", Push(64), FarAway, 5000, None),
        ("AOF everysec: 10 slots", Drain(10, Empty), Aof("everysec"), 4000, None),
        ("AOF always: 10 slots", Drain(10, Empty), Aof("always"), 1000, None),
        ("AOF always: pushes from 64 tasks", Push(64), Aof("always"), 5000, None),
    ];
    rows.map(|(name, work, setting, jobs, goal)| Case { name, work, setting, jobs, goal }).into()
}

impl Case {
    /// Thousands of jobs a second, and the server's microseconds a job.
    fn measure(&self, queue: &mut (impl Contender + Service), jobs: usize) -> [f64; 2] {
        let longest = if self.setting == Setting::NoDelay { 0 } else { LONGEST_DELAY };
        if let Work::Push(tasks) = self.work {
            // Untimed, so that the connection is open and the last worker has stopped.
            queue.push_each(tasks, tasks, longest);
        } else {
            queue.push(&Load::standard(jobs).with(|_, job| job.delay = job.delay.min(longest)));
            sleep(Duration::from_millis(longest + 2));
        }
        let Cost { cpu, wall } = Cost::of(queue.pid(), || match self.work {
            Work::Push(tasks) => queue.push_each(jobs, tasks, longest),
            Work::Drain(slots, handler) => queue.drain_with(jobs, slots, handler),
        });
        [1000.0 * jobs as f64 / wall, cpu / jobs as f64]
    }
}

fn set_up(server: &Server, setting: Setting) {
    let mut conn = server.conn();
    conn.run("CONFIG SET appendonly no");
    conn.run("FLUSHALL");
    if let Setting::Aof(fsync) = setting {
        conn.run(format!(
            "CONFIG SET appendfsync {fsync} auto-aof-rewrite-percentage 0 appendonly yes"
        ));
        harness::wait_until("the AOF has begun", || {
            conn.info::<u8>("aof_rewrite_in_progress") + conn.info::<u8>("aof_rewrite_scheduled")
                == 0
        });
    }
}

pub fn run(report: &mut Report) {
    let (cases, server) = (cases(), Server::start());
    let relay = Relay::start(&server);
    relay.delay_requests(Duration::from_millis(1));
    let mut clients = [server.port(), relay.port()].map(|port| {
        (DqClient::through(&server, port), ExternalQueue::bullmq_through(&server, port))
    });
    let rounds = report.rounds(|| {
        let row = |case: &Case| {
            let (dq, bullmq) = &mut clients[usize::from(case.setting == Setting::FarAway)];
            set_up(&server, case.setting);
            let [ours, our_cpu] = case.measure(dq, case.jobs);
            set_up(&server, case.setting);
            let [theirs, their_cpu] = case.measure(bullmq, case.jobs);
            [ours, theirs, ours / theirs, our_cpu, their_cpu]
        };
        cases.iter().map(row).collect()
    });
    let header =
        "work | DQ, 1000/s | BullMQ, 1000/s | DQ / BullMQ | DQ, server µs | BullMQ, server µs";
    report.table(header, cases.iter().map(|case| case.name), &rounds);
    for (row, case) in cases.iter().enumerate() {
        if let Some(goal) = case.goal {
            report.target(
                &format!("DQ / BullMQ: {}", case.name),
                rounds.each(|it| it[row][2]),
                AtLeast(goal),
            );
        }
    }

    let aof_bytes = |queue: &mut dyn Contender| {
        set_up(&server, Setting::Aof("always"));
        let (size, load) = (|| server.conn().info::<f64>("aof_current_size"), Load::standard(5000));
        let before = size();
        load.live(queue);
        [(size() - before) / load.jobs.len() as f64]
    };
    let (dq, bullmq) = &mut clients[0];
    let mut singly = crate::peers::DqRaw::new(&server, 1);
    let rows = [aof_bytes(&mut singly), aof_bytes(dq), aof_bytes(bullmq)];
    report.table(
        "queue | AOF bytes for a job's life",
        ["DQ, a command a job", "DQ, Rust client", "BullMQ"],
        &rows,
    );
}
