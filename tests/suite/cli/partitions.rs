//! A partitioned queue in `dq`, on the dashboard and in the metrics.

use harness::{Cluster, Dashboard, wait_until};

use super::*;
use crate::support::*;

fn read_jobs(url: &str) -> Vec<Value> {
    let mut jobs = dq(url, "jobs q --json").json();
    jobs.sort_by_key(|job| job["id"].to_string());
    jobs
}

#[test]
fn export_and_import_change_the_count_and_keep_jobs_settings_and_order() {
    let (server, mut c) = start();
    let url = server.url();
    dq(&url, "config q attempts 7").ok();
    dq(&url, "config q --group g maxlen 50").ok();
    c.fill("q", 40, "AT GROUP g", &FAR.to_string());
    for index in 0..40 {
        push(&mut c, format!("q x ID plain:{index} DELAY 1h HEADERS 1 group other"));
    }
    let (jobs, order) = (read_jobs(&url), dq(&url, "jobs q --group g --json").json());
    for count in [4, 7, 1] {
        let file = dq(&url, "export q").ok();
        let line = format!("import q --partitions {count}");
        assert!(dq_with_input(&url, &line, file.as_bytes()).notes.contains("q has 80 jobs"));
        dq(&url, "purge q --yes").ok();
        dq_with_input(&url, &line, file.as_bytes()).ok();
        assert_eq!(
            (read_jobs(&url), dq(&url, "jobs q --group g --json").json()),
            (jobs.clone(), order.clone())
        );
        assert_eq!(
            c.get::<Vec<String>>("KEYS q*dq*").len(),
            if count == 1 { 1 } else { count + 1 }
        );
        assert_eq!(dq(&url, "config q --json").json()[0]["attempts"], 7);
        assert_eq!(dq(&url, "config q --group g --json").json()[0]["maxlen"], 50);
        assert!(dq(&url, "push q y --id plain:3 --nx").ok().starts_with("Kept"));
    }
}

#[test]
fn a_new_queue_gets_the_partitions_of_its_file_and_no_queue_wide_limit() {
    let (server, mut c) = start();
    let url = server.url();
    dq(&url, "config q partitions 3").ok();
    assert_eq!(dq(&url, "config q rate 5/s").code, 2);
    dq(&url, "config q:p1 rate 5/s").ok();
    dq_with_input(&url, "import copy", dq(&url, "export q").ok().as_bytes()).ok();
    assert_eq!(c.field::<String>("DQ.CONFIG copy:p1", "rate"), "5/1s");
    dq(&url, "config limited maxlen 5").ok();
    assert!(dq(&url, "config limited partitions 2").notes.contains("maxlen"));
    assert_eq!(c.field::<u64>("DQ.CONFIG limited", "maxlen"), 5);
}

#[test]
fn it_shows_as_one_queue_with_its_partitions_one_step_away() {
    let cluster = Cluster::start(3);
    let url = cluster.url();
    let connect = |key: &str| cluster.nodes[cluster.owner(key)].conn();
    dq(&url, "config q partitions 4").ok();
    for index in 0..12 {
        dq(&url, &format!("push q x --id {index} --group g{index}")).ok();
    }
    for key in (0..4).map(|index| format!("q:p{index}")) {
        let mut c = connect(&key);
        c.pop(format!("{key} COUNT 99"))
            .iter()
            .for_each(|job| _ = c.run(format!("DQ.NACK {key} {} DEAD ERROR boom", job.receipt)));
    }
    dq(&url, "pause q:p2").ok();
    connect("q:p9").run("DQ.PUSH q:p9 x");
    let [row] = &dq(&url, "ls --json").json()[..] else { panic!() };
    assert_eq!(
        row["problems"],
        serde_json::json!(["1 job in q:p9, which no worker pops", "12 dead jobs", "q:p2: paused"])
    );
    let partitions = dq(&url, "partitions q --json").json();
    assert_eq!(partitions[3]["node"], cluster.nodes[cluster.owner("q:p3")].address());

    let dashboard = Dashboard::start(&url, &[]);
    let page = dashboard.get("queue?queue=q");
    assert!(
        page.contains("which no worker pops") && find_links(&page, "partitions").len() == 4,
        "{page}"
    );
    assert!(dashboard.get("job?queue=q&id=5").contains("boom"));
    let metrics = dashboard.get("metrics");
    assert!(
        metrics.contains("dq_jobs{queue=\"q\",state=\"dead\"} 12")
            && !metrics.contains("queue=\"q:p"),
        "{metrics}"
    );

    assert_eq!(dq(&url, "errors q --json").json()[0]["count"], 12);
    assert_eq!(dq(&url, "redrive q --limit 5").ok(), "Redrove 5 jobs.\n");
    assert_eq!(dq(&url, "redrive q").ok(), "Redrove 7 jobs.\n");
    assert_eq!(dq(&url, "purge q --id '1*' --yes").ok(), "Removed 3 jobs.\n");
    connect("q:p9").run("DQ.DROP q:p9");
    connect("q").run("ZADD q 0 member");
    assert!(dq(&url, "ls").ok().contains("1 job in q, which no worker pops"));
}

#[test]
fn a_change_of_count_that_would_harm_something_is_refused_and_changes_nothing() {
    let (server, mut c) = start();
    let url = server.url();
    dq(&url, "config q partitions 2").ok();
    dq(&url, "config q lease 77s").ok();
    let assert_refused = |url: &str, line: &str, expected: &str| {
        let notes = dq(url, line).notes;
        assert!(notes.contains(expected), "{line}: {notes}");
        let settings = &dq(&server.url(), "config q --json").json()[0];
        assert_eq!((&settings["lease"], &settings["partitions"]), (&77_000.into(), &2.into()));
        assert!(server.conn().field::<Option<u64>>("DQ.CONFIG q:p1", "maxlen").is_none());
    };
    for line in ["SET q:p2 x", "DQ.PUSH q:p2 x", "DQ.CONFIG q:p2 attempts 2"] {
        c.run(line);
        assert_refused(&url, "config q partitions 4", "q:p2");
        c.run("DEL q:p2");
        c.run("DQ.DROP q:p2");
    }
    assert_refused(&url, "config q:p1 partitions 2", "is a partition");
    let waiter = server.waiter("q:p1 BLOCK 0");
    assert_refused(&url, "config q partitions 4", "stop its workers");
    drop(waiter);
    wait_until("the consumer has left", || c.field::<u64>("DQ.STATS q:p1", "waiters") == 0);
    c.run("ACL SETUSER limited on >secret ~* +@all -dq.drop");
    assert_refused(&url.replace("//", "//limited:secret@"), "config q partitions 4", "dq import");
}

#[test]
fn the_settings_of_one_partition_are_exported_as_its_own() {
    let (server, mut c) = start();
    let url = server.url();
    for line in ["q partitions 3", "q attempts 5", "q:p0 attempts 1", "q:p1 paused yes"] {
        dq(&url, &format!("config {line}")).ok();
    }
    dq_with_input(&url, "import copy", dq(&url, "export q").ok().as_bytes()).ok();
    for index in 0..3 {
        assert_eq!(
            c.run(format!("DQ.CONFIG copy:p{index}")),
            c.run(format!("DQ.CONFIG q:p{index}"))
        );
    }
    assert!(dq(&url, "config q partitions 4").notes.contains("partition 0 has attempts"));
}

#[test]
fn export_and_purge_reach_the_members_that_zadd_put_on_its_name() {
    let (server, mut c) = start();
    let url = server.url();
    dq(&url, "config q partitions 3").ok();
    c.run("ZADD q 1 member");
    let file = dq(&url, "export q").ok();
    assert_eq!(dq(&url, "purge q --yes").ok(), "Removed 1 job.\n");
    dq_with_input(&url, "import q", file.as_bytes()).ok();
    c.expect("EXISTS q", "0");
    dq(&url, "show q member").ok();
}

#[test]
fn a_queue_with_unreadable_partitions_names_them_and_has_no_partial_metrics() {
    let (server, mut c) = start();
    let url = server.url();
    dq(&url, "config q partitions 3").ok();
    c.run("DQ.PUSH q:p0 x");
    c.run("MSET q:p1 x q:p2 x");
    assert!(dq(&url, "ls").printed.contains("q:p1 and 1 more: cannot be read"));
    let metrics = Dashboard::start(&url, &[]).get("metrics");
    assert!(
        metrics.contains("dq_readable{queue=\"q\"} 0") && !metrics.contains("dq_jobs{queue=\"q\""),
        "{metrics}"
    );
}

#[test]
fn an_import_that_could_lose_jobs_by_merging_partitions_is_rejected() {
    let (server, mut c) = start();
    let url = server.url();
    dq(&url, "config q partitions 4").ok();
    dq(&url, "config q maxdead 1").ok();
    // The CRC-32 of `d` modulo 4 is 0, and that of `e` is 2.
    for (index, group) in [(0, "d"), (2, "e")] {
        c.run(format!(
            "DQ.RESTORE q:p{index} JOBS 5 id {group} payload x state dead due 1700000000 group {group}"
        ));
    }
    let file = dq(&url, "export q").ok();
    let notes = dq_with_input(&url, "import copy --partitions 2", file.as_bytes()).notes;
    assert!(notes.contains("maxdead could delete"), "{notes}");

    c.run("DQ.PUSH q:p0 x ID same GROUP d");
    c.run("DQ.PUSH q:p2 x ID same GROUP e");
    let file = dq(&url, "export q --state due").ok();
    let notes = dq_with_input(&url, "import copy", file.as_bytes()).notes;
    assert!(notes.contains("in another group"), "{notes}");
    c.expect("KEYS copy*", "");
}
