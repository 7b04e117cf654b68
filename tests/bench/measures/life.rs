//! What a job's whole life costs in each queue.

use harness::Server;

use crate::load::{BATCH, Life, Load};
use crate::peers::*;
use crate::plots;
use crate::report::Goal::AtLeast;
use crate::report::Report;

pub fn run(report: &mut Report) -> anyhow::Result<()> {
    let server = Server::start();
    let (names, mut contenders): (Vec<_>, Vec<Box<dyn Contender>>) = [
        ("DQ, a command a job", Box::new(DqRaw::new(&server, 1)) as Box<dyn Contender>),
        ("Lua, a command a job", Box::new(Lua::new(&server, 1))),
        ("Streams, a command a job", Box::new(Streams::new(&server, 1))),
        ("DQ, 100 jobs a command", Box::new(DqRaw::new(&server, BATCH))),
        ("Lua, 100 jobs a command", Box::new(Lua::new(&server, BATCH))),
        ("Streams, 100 jobs a command", Box::new(Streams::new(&server, BATCH))),
        ("Polling loop (no ack)", Box::new(Polling::new(&server))),
        ("DQ, Rust client", Box::new(DqClient::new(&server))),
        ("beanstalkd", Box::new(Beanstalkd::start())),
        ("BullMQ", Box::new(ExternalQueue::bullmq(&server))),
        ("ChasquiMQ", Box::new(ExternalQueue::chasquimq(&server))),
    ]
    .into_iter()
    .unzip();
    // The first round of each is slower, as memory is new and Node has yet to compile.
    for contender in &mut contenders {
        Load::standard(5000).live(&mut **contender);
        server.conn().run("FLUSHALL");
    }
    let rows = report.rounds(|| {
        let load = Load::standard(30_000);
        let measure = |contender: &mut Box<dyn Contender>| {
            let Life { cpu, push, drain } = load.live(&mut **contender);
            server.conn().run("FLUSHALL");
            [cpu, 1000.0 / push, 1000.0 / drain, 1000.0 / (push + drain)]
        };
        contenders.iter_mut().map(measure).collect()
    });
    report.table(
        "queue | server µs a job | pushed, 1000/s | drained, 1000/s | both, 1000/s",
        &names,
        &rows,
    );

    let [dq, lua, _, dq_100, lua_100, _, _, client, beanstalkd, bullmq, chasquimq] =
        std::array::from_fn(|row| row);
    for (what, (one, other), column, least) in [
        ("CPU: Lua / DQ, a command a job", (lua, dq), 0, 3.0),
        ("CPU: Lua / DQ, 100 jobs a command", (lua_100, dq_100), 0, 1.9),
        ("CPU: BullMQ / DQ in batches", (bullmq, client), 0, 20.0),
        ("jobs a second, push to ack: Rust client / beanstalkd", (client, beanstalkd), 3, 2.0),
        ("jobs a second, push to ack: Rust client / ChasquiMQ", (client, chasquimq), 3, 2.0),
    ] {
        report.target(what, rows.each(|it| it[one][column] / it[other][column]), AtLeast(least));
    }
    plots::cpu(&report.plots, names.into_iter().zip(rows.iter().map(|row| row[0])).collect())
}
