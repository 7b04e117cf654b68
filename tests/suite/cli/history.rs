//! A job's timeline, headers and retention, in `dq` and on the dashboard.

use harness::Dashboard;

use super::*;
use crate::support::*;

#[test]
fn a_retained_job_shows_its_timeline_moves_whole_and_runs_again() {
    let (server, mut c) = start();
    let url = server.url();
    dq(&url, "config q retention 1h retrydelays 0s,5m").ok();
    dq(&url, "push q hello --id a --header state=open --header 'Trace: 7'").ok();
    let receipt = c.pop_one("q NAME first").receipt;
    c.run(format!("DQ.NACK q {receipt} ERROR 'HTTP 500'"));
    drain(&mut c, "q");

    let dashboard = Dashboard::start(&url, &["--allow-writes"]);
    for text in [dq(&url, "show q a").ok(), dashboard.get("job?queue=q&id=a")] {
        let expected = ["attempt 1 on first: HTTP 500", "acked after 2 attempts", "Trace", "hello"];
        assert!(expected.iter().all(|part| text.contains(part)), "{text}");
    }
    dq_with_input(&url, "import copy", dq(&url, "export q").ok().as_bytes()).ok();
    assert_eq!(dq(&url, "show copy a --json").json(), dq(&url, "show q a --json").json());
    assert_eq!(dq(&url, "config copy").ok(), dq(&url, "config q").ok());

    assert_ne!(dq(&url, "redrive copy --state done").code, 0);
    assert_eq!(dq(&url, "redrive copy --state done --error '*500' --yes").ok(), "Redrove 1 job.\n");
    assert_eq!(c.pop_one("copy").payload, "hello");
    let etag: String = c.field("DQ.GET q a", "etag");
    dashboard.browse("POST", &format!("write?action=rerun&queue=q&id=a&etag={etag}"));
    assert_eq!(c.pop_one("q").attempt, 1);
}

#[test]
fn purging_a_group_counts_its_retained_jobs() {
    let (server, mut c) = start();
    c.run("DQ.CONFIG q retention 1h");
    c.fill("q", 3, "GROUP g", "0");
    c.pop("q COUNT 2 NOACK");
    assert!(dq(&server.url(), "errors q --state done").notes.contains("dq jobs"));
    assert_eq!(dq(&server.url(), "purge q --group g --yes").ok(), "Removed 3 jobs.\n");
}
