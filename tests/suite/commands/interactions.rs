//! Cases in which two features meet.

use std::thread::sleep;
use std::time::Duration;

use harness::now_ms;

use crate::support::*;

#[test]
fn a_group_timer_of_an_empty_queue_does_not_spin_a_blocked_pop() {
    let (_server, mut c) = start();
    c.run("DQ.CONFIG q grouprate 1/20ms");
    let start_cpu: f64 = c.info("used_cpu_user_main_thread");
    for _ in 0..10 {
        push(&mut c, "q x GROUP g");
        c.pop_one("q NOACK BLOCK 0");
        assert!(c.pop("q BLOCK 200").is_empty());
    }
    // A spin lasts 100 ms each time.
    let seconds = c.info::<f64>("used_cpu_user_main_thread") - start_cpu;
    assert!(seconds < 0.25, "{seconds}");
}

#[test]
fn a_cron_series_keeps_its_start_after_an_extra_run() {
    let (_server, mut c) = start();
    push(&mut c, format!("q x ID a CRON @hourly AT {FAR}"));
    c.run("DQ.PROMOTE q a");
    c.pop_one("q NOACK");
    assert_eq!(c.field::<String>("DQ.GET q a", "due"), FAR.to_string());
}

#[test]
fn a_longer_ttl_does_not_bring_a_series_retry_forward() {
    let (_server, mut c) = start();
    for (key, is_paused) in [("active", "no"), ("paused", "yes")] {
        let job = lease(&mut c, key, "a", "GROUP g EVERY 1d DELAY 0 TTL 1m");
        c.run(format!("DQ.NACK {key} {} DELAY 1h", job.receipt));
        c.run(format!("DQ.CONFIG {key} GROUP g paused {is_paused}"));
        push(&mut c, format!("{key} x ID a GROUP g EVERY 1d TTL 2h"));
        assert!(c.field::<i64>(format!("DQ.GET {key} a"), "due") > now_ms() + 3_000_000, "{key}");
        assert_eq!(c.field::<u64>(format!("DQ.STATS {key}"), "died"), 1);
    }
}

#[test]
fn promote_does_not_restart_the_ttl_of_a_released_job() {
    let (_server, mut c) = start();
    for id in ["before", "after"] {
        let job = lease(&mut c, "q", id, "TTL 2s");
        c.run(format!("DQ.NACK q {} RELEASE DELAY 1h", job.receipt));
    }
    sleep(Duration::from_millis(600));
    c.run("DQ.PROMOTE q before");
    sleep(Duration::from_millis(1500));
    c.run("DQ.PROMOTE q after");
    assert!(c.pop("q").is_empty());
}

#[test]
fn a_costly_pattern_ends_a_page_of_groups_early() {
    let (_server, mut c) = start();
    for index in 0..100 {
        push(&mut c, format!("q x GROUP {}{index}", "a".repeat(1018)));
    }
    let line = format!("DQ.GROUPS q 0 COUNT 1000 MATCH *{}b", "a".repeat(500));
    assert_ne!(c.get::<(String, Vec<String>)>(line).0, "0");
}

#[test]
fn restore_and_cron_reject_what_could_not_be_served() {
    let (_server, mut c) = start();
    let id = "a".repeat(2000);
    let fields = format!("id {id} payload {id} state leased due {FAR} next x group g");
    assert!(c.error(format!("DQ.RESTORE q JOBS 6 {fields}")).contains("1024"));
    assert!(
        c.error("DQ.PUSH q x ID a CRON '0 0 0 1 1 ? 1-5000,1-5000,1-5000,1-5000'").contains("year")
    );
    push(&mut c, "q x ID b CRON '0 0 0 1 1 ? 2090-2091,2093-2094,2096-2097,2099-2100'");
    c.run("DQ.RESTORE q JOBS 4 id a payload p state due cron '0 0 0 1 1 ? 2020'");
    c.expect("DQ.GET q a", "id a state due ...");
}

#[test]
fn a_drop_frees_all_records_beside_one_that_is_unreadable() {
    let (server, mut c) = start();
    c.fill("q", 300, "", "0");
    let (_, fields): (String, Vec<Vec<u8>>) = c.get("HSCAN q:dq{q} 0");
    let name = fields.iter().step_by(2).find(|name| !name.starts_with(b"~")).unwrap();
    redis::cmd("HSET").arg(("q:dq{q}", name, "\x09x")).exec(&mut c.0).unwrap();
    wait_for_maintenance(&server);
    c.run("DQ.DROP q");
    wait_for_maintenance(&server);
    assert!(c.get::<u64>("HLEN q:dq{q}") <= 1);
}
