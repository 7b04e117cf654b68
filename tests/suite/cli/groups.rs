//! Groups in `dq` and on the dashboard.

use harness::Dashboard;

use super::*;
use crate::support::*;

fn add_groups(c: &mut Conn) {
    let first = lease(c, "q", "first", "GROUP old");
    c.run(format!("DQ.NACK q {} DELAY 1h ERROR 'HTTP 429'", first.receipt));
    push(c, "q x GROUP old AT 1700000000");
    c.fill("q", 5, "GROUP large", "0");
}

#[test]
fn groups_are_listed_configured_paused_and_moved() {
    let (server, mut c) = start();
    let url = server.url();
    add_groups(&mut c);
    assert!(dq(&url, "config q --group large rate 1/h burst 2 maxlen 1").ok().contains("1/1h"));
    assert_eq!(drain(&mut c, "q").len(), 2);
    assert!(dq(&url, "pause q 1h --group typo").notes.contains("is its name right?"));
    dq_with_input(&url, "import copy", dq(&url, "export q").ok().as_bytes()).ok();
    c.expect("DQ.POP copy", "nil");
    for (options, expected) in [
        ("", ["large limited 3", "old retrying 2", "typo paused 0"]),
        ("--sort lag", ["old retrying 2", "large limited 3", "typo paused 0"]),
    ] {
        let table = dq(&url, &format!("groups copy {options}")).ok();
        let rows = table
            .lines()
            .skip(1)
            .map(|row| Vec::from_iter(row.split_whitespace().take(3)).join(" "));
        assert_eq!(Vec::from_iter(rows), expected);
    }
    assert_eq!(dq(&url, "groups copy --status Retrying --json").json()[0]["name"], "old");
    dq(&url, "config merged --group typo burst 3").ok();
    let merged = dq_with_input(&url, "import merged", dq(&url, "export q").ok().as_bytes());
    assert!(
        merged.notes.contains("group typo") && merged.notes.contains("paused"),
        "{}",
        merged.notes
    );
    assert_eq!(dq(&url, "config copy --group large --json").json()[0]["maxlen"], 1);
    assert_eq!(dq(&url, "resume q --group typo").ok(), "The group typo of q is running.\n");
    assert_eq!(dq(&url, "groups q --json").json().len(), 2);
    lease(&mut c, "q", "running", "GROUP leaving");
    assert!(dq(&url, "purge q --group leaving --yes").notes.contains("1 job may still be running"));
}

#[test]
fn a_group_has_a_page_with_its_first_job_and_a_pause_button() {
    let (server, mut c) = start();
    add_groups(&mut c);
    let dashboard = Dashboard::start(&server.url(), &["--allow-writes"]);
    let links = find_links(&dashboard.get("queue?queue=q"), "groups");
    assert_eq!([&links[2].1, &links[3].1], ["large", "old"]);
    let page = dashboard.get(&links[3].0);
    assert!(
        ["retrying", ">first<", "HTTP 429", "concurrency"].iter().all(|text| page.contains(text)),
        "{page}"
    );
    let paused = dashboard.browse("POST", "write?action=pause&queue=q&group=old").body;
    assert!(paused.contains("The group old of q is paused"), "{paused}");
    assert!(!dq(&server.url(), "ls").ok().contains("group old"));
}
