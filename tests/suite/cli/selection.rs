//! Bulk writes change exactly the jobs that were meant.

use std::io::Read;

use super::*;
use crate::support::*;

fn start_partitioned() -> (harness::Server, Conn, String) {
    let (server, c) = start();
    let url = server.url();
    dq(&url, "config q partitions 4").ok();
    (server, c, url)
}

fn list_field(url: &str, line: &str, field: &str) -> Vec<String> {
    let jobs = dq(url, &format!("{line} --json")).json();
    jobs.iter().map(|job| job[field].as_str().unwrap().into()).collect()
}

#[test]
fn promote_keeps_a_groups_order_in_a_partition() {
    let (_server, _c, url) = start_partitioned();
    let expected = Vec::from_iter((0..10).map(|index| format!("e{index}")));
    for (id, hours) in expected.iter().zip(1..) {
        dq(&url, &format!("push q x --id {id} --group g --delay {hours}h")).ok();
    }
    assert_eq!(dq(&url, "promote q --yes").ok(), "Promoted 10 jobs.\n");
    assert_eq!(list_field(&url, "jobs q --group g", "id"), expected);
}

#[test]
fn one_id_in_several_partitions_is_several_jobs() {
    let (_server, _c, url) = start_partitioned();
    for shop in 16..20 {
        dq(&url, &format!("push q x --id sync --group shop:{shop} --delay 1h")).ok();
    }
    let file = dq(&url, "export q").ok();
    let ran = dq_with_input(&url, "import fewer --partitions 2", file.as_bytes());
    assert!(ran.code == 2 && ran.notes.contains("another group"), "{}", ran.notes);
    assert!(!dq_with_input(&url, "import copy", file.as_bytes()).notes.contains("duplicate"));

    dq_with_input(&url, "purge q --group shop:17", b"y\n").ok();
    let mut groups = list_field(&url, "jobs q", "group");
    groups.sort();
    assert_eq!(groups, ["shop:16", "shop:18", "shop:19"]);
}

#[test]
fn a_purge_of_due_jobs_leaves_those_that_were_held() {
    let (server, mut c) = start();
    for index in 0..6 {
        push(&mut c, format!("q x GROUP g{}", index % 2));
    }
    assert_eq!(dq(&server.url(), "purge q --state due --yes").ok(), "Removed 2 jobs.\n");
}

#[test]
fn a_purge_leaves_a_job_that_was_pushed_anew_during_its_question() {
    let (server, mut c) = start();
    kill(&mut c, "a", "", "timeout");
    let mut command = harness::dq();
    command.args(["--url", &server.url(), "purge", "q", "--error", "timeout"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = command.spawn().unwrap();
    process.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    push(&mut c, "q new ID a");
    process.stdin.take().unwrap().write_all(b"y\n").unwrap();
    assert_eq!(process.wait_with_output().unwrap().stdout, b"Removed 0 jobs.\n");
    c.expect("ZCARD q", "1");
}

#[test]
fn no_dead_job_is_dropped_unasked_for_a_lower_maxdead() {
    let (server, mut c) = start();
    let url = server.url();
    ["a", "b", "c"].iter().for_each(|id| kill(&mut c, id, "", "boom"));
    let ran = dq_with_input(&url, "import q", br#"{"settings":{"maxdead":2}}"#);
    assert!(ran.code == 2 && ran.notes.contains("maxdead"), "{}", ran.notes);
    assert_eq!(dq(&url, "config q maxdead ' 1'").code, 1);
    assert_eq!(c.field::<u64>("DQ.STATS q", "dead"), 3);
}

#[test]
fn a_group_beyond_its_maxlen_survives_a_change_of_partitions() {
    let (server, mut c) = start();
    let url = server.url();
    c.fill("q", 3, "GROUP g", "0");
    dq(&url, "config q groupmaxlen 2").ok();
    let file = dq(&url, "export q").ok();
    dq(&url, "purge q --yes").ok();
    dq_with_input(&url, "import q --partitions 4", file.as_bytes()).ok();
    assert_eq!(list_field(&url, "jobs q", "id").len(), 3);
    assert_eq!(c.field::<u64>("DQ.CONFIG q:p0", "groupmaxlen"), 2);
    assert_eq!(dq(&url, "config other partitions 2 lease default").code, 2);
}

#[test]
fn a_paused_partition_is_not_behind_and_a_stranded_member_can_be_purged() {
    let (_server, mut c, url) = start_partitioned();
    dq(&url, "pause q:p1").ok();
    push(&mut c, "q:p1 x AT 1700000000");
    assert_eq!(dq(&url, "ls --json").json()[0]["problems"], serde_json::json!(["q:p1: paused"]));
    c.run("ZADD q 1 member");
    assert_eq!(dq_with_input(&url, "purge q --id member", b"y\n").ok(), "Removed 1 job.\n");

    c.run("ACL SETUSER limited on >secret ~* +@all -dq.stats");
    assert_eq!(dq(&url.replace("//", "//limited:secret@"), "jobs q").code, 3);
}
