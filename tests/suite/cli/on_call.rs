//! `dq push`, `cancel`, `config` and `promote`, and mistakes on the command line.

use super::*;
use crate::support::*;

#[test]
fn push_cancel_and_config_take_what_the_commands_take() {
    let (server, mut c) = start();
    let url = server.url();
    assert!(
        dq(&url, "push q hello --id a --delay 1h30m --group g --attempts 2")
            .ok()
            .starts_with("Created a, due 20")
    );
    c.expect("DQ.GET q a", "id a state delayed payload hello due * attempts 0 error nil max_attempts 2 size 5 group g ...");
    assert_eq!(
        dq_with_input(&url, "push q --id b --at 1898557200 --json", b"line\n").json()[0]["due"],
        1_898_557_200_000_u64
    );
    assert_eq!(c.field::<String>("DQ.GET q b", "payload"), "line\n");

    let cancelled = dq(&url, "cancel q a missing");
    assert_eq!((cancelled.code, &*cancelled.printed), (4, "Cancelled a, which was delayed.\n"));
    assert!(dq(&url, "config q ATTEMPTS 5 rate=100/s").ok().contains("100/1s"));
    assert_eq!(dq(&url, "config q --json").json()[0]["attempts"], 5);
    assert!(dq(&url, "completions bash").ok().contains("promote"));
}

#[test]
fn promote_runs_retries_at_once_and_asks_before_anything_runs_early() {
    let (server, mut c) = start();
    let url = server.url();
    c.fill("q", 600, "", "0");
    for job in c.pop("q COUNT 600") {
        c.run(format!("DQ.NACK q {} DELAY 1h ERROR timeout", job.receipt));
    }
    c.run(format!("DQ.MPUSH q AT GROUP g JOBS z {FAR} x y {FAR} x x {FAR} x"));
    assert_eq!(dq(&url, "errors q --state delayed --json").json()[0]["retrying"], 600);
    assert_eq!(dq(&url, "jobs q --json --limit 7").json().len(), 7);
    assert_eq!(dq(&url, "promote q --error timeout --limit 100").ok(), "Promoted 100 jobs.\n");
    assert_eq!(dq(&url, "promote q").code, 1);
    assert_eq!(dq(&url, "promote q --error '*'").ok(), "Promoted 500 jobs.\n");
    assert!(c.pop("q COUNT 1000").iter().map(|job| job.attempt).eq([2; 600]));
    dq(&url, "promote q --yes").ok();
    assert_eq!(drain(&mut c, "q"), ["z", "y", "x"]);
}

#[test]
fn a_mistake_is_named_and_changes_nothing() {
    let (server, mut c) = start();
    kill(&mut c, "a", "GROUP t1:a", "read timeout");
    let digest = c.digest();
    for (line, code, expected) in [
        ("-h 127.0.0.1 -p 1 pause q", 2, "--url"),
        ("pause qq", 4, "no queue qq"),
        ("pause 'q*'", 4, "exact name"),
        ("pause q no", 2, "with a unit"),
        ("pause q 1year", 2, "duration"),
        ("push q x --delay soon", 2, "DELAY takes a duration"),
        ("config q attempts", 2, "needs a value"),
        ("config q atempts 5", 2, "unknown option"),
        ("jobs q --error timeout", 0, "'*timeout*'"),
        ("redrive q --group 't1:*'", 0, "not a glob"),
    ] {
        let ran = dq(&server.url(), line);
        assert!(
            ran.code == code && ran.notes.contains(expected),
            "{line}: {} {}",
            ran.code,
            ran.notes
        );
    }
    assert_eq!(c.digest(), digest);
    assert!(dq(&server.url(), "pause -h").ok().contains("Usage"));
}
