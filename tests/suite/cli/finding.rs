//! Finding jobs and errors on the dashboard, and with `dq errors`.

use harness::Dashboard;

use super::*;
use crate::support::*;

#[test]
fn an_exact_id_is_found_without_a_search() {
    let (server, mut c) = start();
    c.fill("q", 5000, "", "1h");
    push(&mut c, "q x ID user[42]");
    push(&mut c, r"q x ID 'App\Jobs\Mail:7'");
    let dashboard = Dashboard::start(&server.url(), &[]);
    for (typed, id) in [
        ("4321+", "4321"),
        ("user%5B42%5D", "user[42]"),
        ("App%5CJobs%5CMail:7", r"App\Jobs\Mail:7"),
    ] {
        assert_eq!(
            find_listed_ids(&dashboard.browse("GET", &format!("queue?queue=q&id={typed}")).body),
            [id]
        );
    }
    assert!(dashboard.get("queue?queue=q&id=432*").contains("of 11 jobs"));
}

#[test]
fn lists_have_pages_a_count_and_an_order() {
    let (server, mut c) = start();
    add_dead_jobs(&mut c, 0, (0..180).map(|_| "boom".into()));
    for index in 0..80 {
        push(&mut c, format!("q x ID job:series{} EVERY 1d DELAY {}m", 79 - index, index + 9));
    }
    let series = Vec::from_iter((0..80).rev().map(|index| format!("job:series{index}")));
    let dead = Vec::from_iter((0..180).rev().map(|id| format!("job:{id:06}")));
    let (dashboard, all) = (Dashboard::start(&server.url(), &[]), [&series[..], &dead].concat());
    for (filter, expected) in [
        ("", &all),
        ("id=job:*", &all),
        ("state=dead", &dead),
        ("error=b*", &dead),
        ("series=1", &series),
    ] {
        let mut page = dashboard.get(&format!("queue?queue=q&{filter}"));
        assert!(page.contains(&format!("1 to 50 of {} jobs", expected.len())), "{filter}: {page}");
        let mut ids = find_listed_ids(&page);
        while page.contains(">Next<") {
            page = dashboard.get(&find_list_link(&page, "Next"));
            ids.extend(find_listed_ids(&page));
        }
        assert_eq!(&ids, expected, "{filter}");
    }
}

#[test]
fn a_groups_job_in_backoff_comes_first() {
    let (server, mut c) = start();
    let first = lease(&mut c, "q", "first", "GROUP g");
    c.fill("q", 99, "GROUP g", "0");
    c.run(format!("DQ.NACK q {} DELAY 1h", first.receipt));
    let page = Dashboard::start(&server.url(), &[]).get("queue?queue=q&group=g");
    assert!(page.contains("of 100 jobs"));
    assert_eq!(find_listed_ids(&page)[..3], ["first", "0", "1"]);
    assert!(
        dq(&server.url(), "jobs q --group g").ok().lines().nth(1).unwrap().starts_with("first")
    );
}

#[test]
fn all_of_130_000_dead_jobs_are_counted() {
    let _turn = heavy();
    let (server, mut c) = start();
    add_dead_jobs(&mut c, 0, (0..130_000).map(|id| if id < 60_000 { "old" } else { "new" }.into()));
    let page = Dashboard::start(&server.url(), &[]).get("queue?queue=q");
    let texts = Vec::from_iter(find_links(&page, "errors").into_iter().map(|link| link.1));
    assert_eq!(texts, ["new", "70,000", "old", "60,000"]);
    assert_eq!(find_listed_ids(&page)[0], "job:129999");
}

#[test]
fn each_row_of_errors_lists_exactly_its_jobs() {
    let (server, mut c) = start();
    let long = "x".repeat(2000);
    let others = [
        ("HTTP 503", 8),
        ("HTTP 410", 7),
        (&format!("{long}a"), 6),
        (&format!("{long}b"), 5),
        ("two\nlines", 4),
        ("", 3),
        ("[*]", 2),
    ];
    let orders = (48_001..48_098).map(|number| format!("order {number} not found"));
    add_dead_jobs(
        &mut c,
        0,
        orders.chain(others.iter().flat_map(|(error, count)| vec![error.to_string(); *count])),
    );
    let retry = lease(&mut c, "q", "retry", "");
    c.run(format!("DQ.NACK q {} DELAY 1h ERROR 'order 1 not found'", retry.receipt));

    let rows = dq(&server.url(), "errors q --json").json();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row["count"].as_u64().unwrap())),
        [97, 8, 7, 6, 5, 4, 3, 2]
    );
    assert_eq!((&rows[0]["error"], &rows[0]["retrying"]), (&"order * not found".into(), &1.into()));
    for row in rows.iter().filter(|row| !row["glob"].is_null()) {
        let glob = shlex::try_quote(row["glob"].as_str().unwrap()).unwrap();
        assert_eq!(
            dq(&server.url(), &format!("jobs q --json --state dead --error {glob}")).json().len(),
            row["count"]
        );
    }

    let dashboard = Dashboard::start(&server.url(), &[]);
    let mut links = find_links(&dashboard.get("queue?queue=q"), "errors");
    links.retain(|(_, text)| text.parse::<u64>().is_ok());
    assert_eq!(links.len(), 9);
    for (url, count) in links {
        assert!(dashboard.get(&url).contains(&format!(" of {count} job")), "{url}");
    }
}

#[test]
fn a_general_error_hides_no_specific_one() {
    let (server, mut c) = start();
    let templates = ["order #", "order # returned 503", "order # returned 410", "用户#不存在"];
    let errors = (1000..1080).map(|id| templates[id % 4].replace('#', &id.to_string()));
    add_dead_jobs(&mut c, 0, errors);
    let rows = dq(&server.url(), "errors q --json").json();
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row["glob"].as_str().unwrap())),
        ["order *", "order * returned 410", "order * returned 503", "用户*不存在"]
    );
}

#[test]
fn an_error_that_is_not_utf8_lists_only_its_jobs() {
    let (server, mut c) = start();
    add_dead_jobs(&mut c, 0, ["other".into()]);
    let receipt = lease(&mut c, "q", "binary", "").receipt;
    redis::cmd("DQ.NACK").arg(("q", receipt, "DEAD", "ERROR", b"\xff")).exec(&mut c.0).unwrap();
    assert_eq!(dq(&server.url(), "errors q --json").json()[1]["glob"], Value::Null);
    let dashboard = Dashboard::start(&server.url(), &[]);
    let (url, _) = find_links(&dashboard.get("queue?queue=q"), "errors").pop().unwrap();
    assert_eq!(find_listed_ids(&dashboard.get(&url)), ["binary"]);
}
