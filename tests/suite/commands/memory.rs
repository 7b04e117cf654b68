use harness::{Conn, wait_until};

use crate::support::*;

#[test]
fn at_maxmemory_a_push_is_refused_and_the_queue_drains() {
    let (_server, mut c) = start();
    let limit = c.info::<u64>("used_memory") + (4 << 20);
    c.run(format!("CONFIG SET maxmemory {limit}"));
    let push = format!("DQ.PUSH q {}", "x".repeat(10_000));
    let pushed = (0..10_000).take_while(|_| c.try_get::<()>(&push).is_ok()).count();
    c.run(format!("CONFIG SET maxmemory {}", limit - (1 << 20)));

    let digest = c.digest();
    assert!(c.error(&push).starts_with("OOM"));
    assert!(c.error("DQ.MPUSH q JOBS a 0 x").starts_with("OOM"));
    assert_eq!(c.digest(), digest);
    for _ in 0..pushed {
        let receipt = c.pop_one("q").receipt;
        c.expect(format!("DQ.ACK q {receipt}"), "1");
    }
    c.run(&push);
}

#[test]
fn a_push_is_refused_where_the_queue_could_be_evicted() {
    let (_server, mut c) = start();
    for (setting, refused) in [
        ("maxmemory-policy allkeys-lru", false),
        ("maxmemory 1gb", true),
        ("maxmemory-policy volatile-lru", false),
        ("maxmemory-policy allkeys-random", true),
        ("dq.allow-eviction yes", false),
    ] {
        c.run(format!("CONFIG SET {setting}"));
        for line in ["DQ.PUSH q x", "DQ.MPUSH q JOBS a 0 x"] {
            let error = c.try_get::<()>(line).err().map(|error| error.to_string());
            assert_eq!(
                error.is_some_and(|error| error.contains("may evict")),
                refused,
                "{setting}"
            );
        }
    }
}

fn each_batch(c: &mut Conn, pop: &str, mut settle: impl FnMut(&mut Conn, Vec<harness::Job>)) {
    for _ in 0..10 {
        let jobs = c.pop(format!("q COUNT 1000 {pop}"));
        settle(c, jobs);
    }
}

#[test]
fn however_ten_thousand_jobs_end_keys_and_memory_return() {
    let _turn = heavy();
    let (_server, mut c) = start_with(&["slowlog-max-len 0", "latency-tracking no"]);
    let endings: [fn(&mut Conn); 7] = [
        |c| each_batch(c, "", |c, jobs| drop(c.run(format!("DQ.ACK q {}", receipts(&jobs))))),
        |c| {
            each_batch(c, "", |c, jobs| {
                drop(c.run(format!("DQ.CANCEL q {}", ids(&jobs).join(" "))))
            })
        },
        |c| each_batch(c, "", |c, jobs| drop(c.run(format!("ZREM q {}", ids(&jobs).join(" "))))),
        |c| each_batch(c, "", |c, _| drop(c.run("DQ.PURGE q leased"))),
        |c| each_batch(c, "NOACK", |_, _| {}),
        |c| drop(c.run("DQ.PURGE q ALL")),
        |c| {
            c.run("DQ.CONFIG q maxdead 0 attempts 1");
            wait_until("all are dropped", || {
                c.pop("q COUNT 1000 LEASE 1").is_empty() && !c.get::<bool>("EXISTS q")
            });
            c.run("DQ.CONFIG q maxdead DEFAULT attempts DEFAULT");
        },
    ];
    let mut at_start = None;
    for end in endings {
        c.fill("q", 10_000, "", "0");
        end(&mut c);
        c.expect("DBSIZE", "0");
        // The first round also makes what is made once, such as the histogram.
        let at_start = *at_start.get_or_insert_with(|| c.info::<u64>("used_memory"));
        wait_until("memory is back", || c.info::<u64>("used_memory") < at_start + 100_000);
    }
}

#[test]
fn a_waiting_job_of_100_bytes_takes_at_most_270() {
    let (_server, mut c) = start();
    let before: u64 = c.info("used_memory");
    c.fill("q", 100_000, "", "1h");
    let bytes = (c.info::<u64>("used_memory") - before) / 100_000;
    assert!(bytes <= 270, "{bytes}");
}
