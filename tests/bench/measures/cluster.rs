//! A queue of 16 partitions on three nodes, beside a plain one on one of them. And a fair worker.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use harness::{Cluster, Server};
use redis_dq::{Client, Codec, Consumer};

use crate::load::{Cost, Handler, Load};
use crate::peers::{Contender, DqClient, Service};
use crate::report::Goal::{AtLeast, AtMost};
use crate::report::{Report, quantile};

const JOB_COUNT: usize = 100_000;

fn connect(cluster: &Cluster, partition_count: usize) -> DqClient {
    cluster.nodes.iter().for_each(|node| _ = node.conn().run("FLUSHALL"));
    let mut dq = DqClient::new(&cluster.nodes[0]);
    dq.client = dq.runtime.block_on(Client::connect(cluster.url())).unwrap();
    dq.queue = match partition_count {
        1 => dq.client.queue_with("q", Codec::bytes()),
        count => dq
            .runtime
            .block_on(dq.client.partitioned_queue_with("q", count, Codec::bytes()))
            .unwrap(),
    };
    dq
}

/// The CPU time of all `nodes` together.
fn measure_cost(nodes: &[Server], work: &mut dyn FnMut()) -> Cost {
    let (first, others) = nodes.split_first().unwrap();
    let mut cpu_of_others = 0.0;
    let cost = Cost::of(first.pid(), || match others {
        [] => work(),
        _ => cpu_of_others = measure_cost(others, work).cpu,
    });
    Cost { cpu: cost.cpu + cpu_of_others, ..cost }
}

fn measure_lateness(dq: &mut DqClient) -> f64 {
    dq.push(&Load::standard(200).with(|number, job| job.delay = 200 + 10 * number));
    let lateness = Arc::new(Mutex::new(Vec::new()));
    let sink = lateness.clone();
    dq.work(200, move |job| {
        sink.lock()
            .unwrap()
            .push(SystemTime::now().duration_since(job.due).unwrap().as_secs_f64() * 1000.0);
    });
    quantile(&mut lateness.lock().unwrap(), 0.99)
}

pub fn run(report: &mut Report) {
    let (cluster, load) =
        (Cluster::start(3), Load::standard(JOB_COUNT).with(|_, job| job.delay = 0));
    let measure = |partition_count| {
        let mut dq = connect(&cluster, partition_count);
        let count_acks =
            || Vec::from_iter(cluster.nodes.iter().map(|node| node.conn().info::<f64>("dq_acked")));
        let before = count_acks();
        let push = measure_cost(&cluster.nodes, &mut || dq.push(&load));
        let drain = measure_cost(&cluster.nodes, &mut || dq.drain(JOB_COUNT));
        let [first, second, third] =
            [0, 1, 2].map(|node| 100.0 * (count_acks()[node] - before[node]) / JOB_COUNT as f64);
        dq.push(&load);
        let one_slot =
            measure_cost(&cluster.nodes, &mut || dq.drain_with(JOB_COUNT, 1, Handler::Empty));
        let get_rate = |cost: &Cost| 1000.0 * JOB_COUNT as f64 / cost.wall;
        let cpu = (push.cpu + drain.cpu) / JOB_COUNT as f64;
        [
            cpu,
            get_rate(&push),
            get_rate(&drain),
            get_rate(&one_slot),
            measure_lateness(&mut dq),
            first,
            second,
            third,
        ]
    };
    let rows = report.rounds(|| [1, 16].map(measure).into());
    let header = "on 3 nodes | server µs a job | pushed, 1000/s | 300 slots, 1000/s | 1 slot, 1000/s | idle p99 lateness, ms | node 1, % | node 2, % | node 3, %";
    report.table(header, ["a plain queue", "16 partitions"], &rows);
    report.target("CPU: 16 partitions / plain", rows.each(|it| it[1][0] / it[0][0]), AtMost(1.3));
    report.target(
        "300 slots: 16 partitions / plain",
        rows.each(|it| it[1][2] / it[0][2]),
        AtLeast(0.8),
    );
    report.target(
        "1 slot: 16 partitions / plain",
        rows.each(|it| it[1][3] / it[0][3]),
        AtLeast(0.8),
    );
    report.target("idle p99 lateness of 16 partitions, ms", rows.each(|it| it[1][4]), AtMost(5.0));
    measure_fair_worker(report);
}

fn measure_fair_worker(report: &mut Report) {
    let server = Server::start();
    let dq = DqClient::new(&server);
    let queues = Vec::from_iter(
        (0..500).map(|tenant| dq.client.queue_with(format!("q{tenant}"), Codec::bytes())),
    );
    let measure = |busy_count: usize| {
        for queue in &queues[..busy_count] {
            server.conn().fill(queue.name(), JOB_COUNT / busy_count, "", "0");
        }
        let (count, done) = (Arc::new(Mutex::new(0)), redis_dq::CancellationToken::new());
        let stop = done.clone();
        let worker = Consumer::fair(&queues).worker(async move |_| {
            let count = &mut *count.lock().unwrap();
            *count += 1;
            (*count == JOB_COUNT).then(|| stop.cancel());
            Ok(())
        });
        let run =
            worker.concurrency(300).grace(Duration::from_secs(60)).run_until(done.cancelled());
        let cost = Cost::of(server.pid(), || dq.runtime.block_on(run).unwrap());
        [1000.0 * JOB_COUNT as f64 / cost.wall, cost.cpu / JOB_COUNT as f64]
    };
    let rows = report.rounds(|| [1, 500].map(measure).into());
    report.table(
        "a fair worker on 500 queues | drained, 1000/s | server µs a job",
        ["1 has jobs", "all have jobs"],
        &rows,
    );
}
