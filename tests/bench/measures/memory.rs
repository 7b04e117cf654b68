//! What a waiting job takes.

use harness::Server;

use super::DAY;
use crate::load::{BATCH, Load};
use crate::peers::*;
use crate::report::Goal::{AtLeast, AtMost};
use crate::report::Report;

const JOBS: usize = 100_000;

fn resident_bytes(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0
}

pub fn run(report: &mut Report) {
    let load = Load::standard(JOBS).with(|_, job| job.delay = DAY + fastrand::u64(..DAY));
    let growth = |contender: &mut dyn Contender, bytes: &dyn Fn() -> f64| {
        let before = bytes();
        contender.push(&load);
        [(bytes() - before) / JOBS as f64]
    };
    let in_redis = |contender: fn(&Server) -> Box<dyn Contender>| {
        let server = Server::start();
        growth(&mut *contender(&server), &|| server.conn().info("used_memory"))
    };
    let mut beanstalkd = Beanstalkd::start();
    let pid = beanstalkd.pid();
    let rows = [
        in_redis(|server| Box::new(DqRaw::new(server, BATCH))),
        in_redis(|server| Box::new(ExternalQueue::bullmq(server))),
        in_redis(|server| Box::new(ExternalQueue::chasquimq(server))),
        in_redis(|server| Box::new(ExternalQueue::apalis(server))),
        in_redis(|server| Box::new(Lua::new(server, BATCH))),
        in_redis(|server| Box::new(Streams::new(server, BATCH))),
        in_redis(|server| Box::new(Polling::new(server))),
        growth(&mut beanstalkd, &|| resident_bytes(pid)),
    ];
    let names = [
        "DQ",
        "BullMQ",
        "ChasquiMQ",
        "apalis",
        "Lua",
        "Streams",
        "Polling loop",
        "beanstalkd (resident)",
    ];
    report.table("queue | bytes a waiting job", names, &rows);
    report.target("bytes a job: BullMQ / DQ", vec![rows[1][0] / rows[0][0]], AtLeast(2.0));
    report.target("bytes a job: DQ / 270", vec![rows[0][0] / 270.0], AtMost(1.0));
}
