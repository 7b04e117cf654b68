//! Export and import.

use harness::words;

use super::*;
use crate::support::*;

#[test]
fn with_as_due_every_job_is_pushed_afresh() {
    let (server, mut c) = start();
    let url = server.url();
    kill(&mut c, "dead", "ATTEMPTS 3", "boom");
    lease(&mut c, "q", "leased", "");
    lease(&mut c, "q", "running-series", "DELAY 0 EVERY 1h");
    lease(&mut c, "q", "deferred", "");
    push(&mut c, format!("q latest ID deferred AT {FAR}"));
    push(&mut c, "q x ID done UNIQUE 1h");
    c.pop_one("q NOACK");
    c.run("ZADD q +inf parked");
    let binary: Vec<u8> = (0..=255).collect();
    redis::cmd("DQ.PUSH")
        .arg(("q", binary.repeat(9), "ID", &binary, "GROUP", &binary, "AT", FAR))
        .exec(&mut c.0)
        .unwrap();
    push(
        &mut c,
        "q '' ID options DELAY 1h ATTEMPTS 2 BACKOFF 1s MAXBACKOFF 2s MAXWAIT 3h TTL 4h UNIQUE 5h",
    );
    push(&mut c, format!("q x ID cron CRON '0 9 * * *' TZ Asia/Tokyo UNTIL {FAR}"));
    push(&mut c, "q x ID every EVERY 90m");

    let exported = dq(&url, "export q").ok();
    let imported = dq_with_input(&url, "import copy --as-due", exported.as_bytes());
    assert!(
        imported.notes.contains("arrive as due: 3") && imported.notes.contains("Skipped 2 lines"),
        "{}",
        imported.notes
    );
    assert_eq!(imported.ok(), "Imported 8 jobs, and kept 0 that the queue had.\n");
    for id in [&binary[..], b"options", b"cron", b"every"] {
        let [from, to] = ["q", "copy"].map(|key| {
            let mut job: std::collections::HashMap<String, redis::Value> =
                redis::cmd("DQ.GET").arg((key, id)).query(&mut c.0).unwrap();
            job.remove("etag").unwrap();
            job
        });
        assert_eq!(from, to);
    }
    assert_eq!(words(&c.run("DQ.GET copy deferred"))[5..8], ["latest", "due", &FAR.to_string()]);
    assert_eq!(c.field::<u64>("DQ.GET copy dead", "max_attempts"), 3);
    assert_eq!(c.field::<u64>("DQ.STATS copy", "due"), 3);

    let before = c.digest();
    assert_eq!(
        dq_with_input(&url, "import copy --as-due --json", exported.as_bytes()).json()[0]["kept"],
        8
    );
    assert_eq!(c.digest(), before);
    assert_eq!(dq(&url, "export q --state dead --error 'b*'").json().len(), 1);
}

#[test]
fn groups_keep_their_order() {
    let (server, mut c) = start();
    c.fill("q", 2500, "GROUP g", "0");
    c.run("DQ.MPUSH q GROUPS JOBS z 0 x h y 0 x h w 0 x i");
    let exported = dq(&server.url(), "export q").ok();
    assert_eq!(exported.lines().count(), 2503);
    dq_with_input(&server.url(), "import copy", exported.as_bytes()).ok();
    let mut order: Vec<_> =
        (0..3).flat_map(|_| c.pop("copy COUNT 1000 NOACK")).map(|job| job.id).collect();
    let others: Vec<_> =
        order.extract_if(.., |id| id.parse::<u64>().is_err()).filter(|id| id != "w").collect();
    assert_eq!(others, ["z", "y"]);
    assert_eq!(order, (0..2500).map(|id| id.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_series_keeps_its_place_in_its_group() {
    let (server, mut c) = start();
    for job in ["first", "series EVERY 1h", "last"] {
        c.run(format!("DQ.PUSH q x GROUP g AT 1700000000 ID {job}"));
    }
    let exported = dq(&server.url(), "export q").ok();
    dq_with_input(&server.url(), "import copy", exported.as_bytes()).ok();
    assert_eq!(ids(&c.pop("copy COUNT 9 NOACK")), ["first", "series", "last"]);
}

#[test]
fn files_as_windows_saves_them_import_the_same() {
    let (server, mut c) = start();
    let text = "\u{feff}{\"id\":\"a\",\"payload\":\"é\"}\r\n\r\n{\"id\":\"b\",\"payload\":\"🙂\"}";
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for file in [text.as_bytes(), &utf16] {
        dq_with_input(&server.url(), "import q", file).ok();
        c.expect("DQ.POP q COUNT 9 NOACK", "a é nil 1 * q b 🙂 nil 1 * q");
    }
}

#[test]
fn a_bad_line_is_named_by_its_number() {
    let (server, mut c) = start();
    let good = |id| format!("{{\"id\":\"{id}\",\"payload\":\"x\"}}\n");
    let import = |bad: &[u8]| {
        let before: String = (0..1500).map(good).collect();
        dq_with_input(
            &server.url(),
            "import q",
            &[before.as_bytes(), b"\n", bad, b"\n", good(9999).as_bytes()].concat(),
        )
    };
    for (bad, reason) in [
        (&br#"{"id":"a","payload":"#[..], "EOF"),
        (br#"{"id":"a"}"#, "no payload"),
        (br#"{"payload":"x"}"#, "no id"),
        (br#"{"id":"","payload":"x"}"#, "id takes 1 to 1024"),
        (br#"{"id":["a"],"payload":"x"}"#, "id must be a string"),
        (br#"{"id":"a","payload":"x","dew":1}"#, "'dew'"),
        (br#"{"id":"a","payload":"x","due":1898557200000000}"#, "due is over 100 years"),
        (br#"{"id":"a","payload":"x","ttl":"soon"}"#, "TTL takes a duration"),
        (br#"{"id":"a","payload":"x","cron":"never"}"#, "CRON"),
        (br#"{"id":"a","payload":"x","attempts":1}"#, "max_attempts"),
        (br#"{"id":"a","payload":"x","state":"faild"}"#, "invalid state"),
        (br#"{"id":7,"payload":"x"}"#, "duplicate of that of line 8"),
        (b"{\"id\":\"a\",\"payload\":\"\xe9\"}", "UTF-8"),
        (b"id,payload,due", "CSV"),
        (br#"[{"id":"a","payload":"x"},"#, "JSON array"),
        (b"{", "jq -c"),
    ] {
        let ran = import(bad);
        assert!(
            ran.code == 2 && ran.notes.contains("line 1502: ") && ran.notes.contains(reason),
            "{}",
            ran.notes
        );
        c.expect("DBSIZE", "0");
    }
}

#[test]
fn a_series_last_run_arrives_and_a_member_that_no_push_can_name_stops_nothing() {
    let (server, mut c) = start();
    let until = harness::now_ms() + 1000;
    push(&mut c, format!("q x ID last DELAY 0 EVERY 500ms UNTIL {until}"));
    c.run("ZADD q 1 ''");
    wait_for_time(until);
    let exported = dq(&server.url(), "export q").ok();
    let counts =
        &dq_with_input(&server.url(), "import copy --as-due --json", exported.as_bytes()).json()[0];
    assert_eq!([&counts["imported"], &counts["skipped"]], [1, 1]);
    assert_eq!(c.pop_one("copy").id, "last");
}

#[test]
fn values_are_taken_as_people_write_them() {
    let (server, mut c) = start();
    let file = server.dir().join("jobs.jsonl");
    let (large, mail) =
        (r#"{"order":1843012345678901249123, "note":"é"}"#, r#"{"to":"a","base64":"aGk="}"#);
    let lines = [
        format!(
            r#"{{"id":1843012345678901249,"group":7,"payload":{large},"due":"2030-03-01 09:00:00+08"}}"#
        ),
        format!(
            r#"{{"ID":"mail","payload":{mail},"due":1898557200,"ttl":"1h30m","backoff":"1500","group":null}}"#
        ),
        r#"{"id":"bytes","payload":{"base64":"aGk="},"delay":"1h"}"#.into(),
    ];
    std::fs::write(&file, lines.join("\n")).unwrap();
    dq(&server.url(), &format!("import q {}", file.display())).ok();
    for (id, field, expected) in [
        ("1843012345678901249", "payload", large),
        ("1843012345678901249", "group", "7"),
        ("1843012345678901249", "due", "1898557200000"),
        ("mail", "payload", mail),
        ("mail", "due", "1898557200000"),
        ("mail", "ttl", "5400000"),
        ("bytes", "payload", "hi"),
        ("bytes", "state", "delayed"),
    ] {
        assert_eq!(c.field::<String>(format!("DQ.GET q {id}"), field), expected);
    }
    assert!(dq(&server.url(), "export q").ok().is_ascii());
}

#[test]
fn members_from_zadd_keep_their_length_and_score() {
    let (server, mut c) = start();
    let scores = [
        "-inf",
        "0",
        "5.5",
        "1700000000.123",
        "1700000000000.5",
        "99999999999",
        "9e12",
        "200000000000005",
        "1.7e15",
        "inf",
    ];
    for (index, score) in scores.iter().enumerate() {
        c.run(format!("ZADD q {score} '{}'", "x".repeat(index * 500)));
    }
    redis::cmd("DQ.NACK")
        .arg(("q", c.pop_one("q").receipt, "DELAY", "1h", "ERROR", b"\xff"))
        .exec(&mut c.0)
        .unwrap();
    dq_with_input(&server.url(), "import copy", dq(&server.url(), "export q").ok().as_bytes()).ok();
    for read in ["ZRANGE $ 0 -1 WITHSCORES", "DQ.GET $ ''"] {
        assert_eq!(c.run(read.replace('$', "q")), c.run(read.replace('$', "copy")));
    }
}

#[test]
fn settings_are_applied_unless_the_target_has_its_own() {
    let (server, mut c) = start();
    c.fill("q", 5, "", "0");
    c.run("DQ.CONFIG q paused 1h maxlen 2 rate 5/1s groupconcurrency unlimited");
    let file = dq(&server.url(), "export q").ok();
    assert_eq!(dq(&server.url(), "export q --state due").json().len(), 5);
    for _ in 0..2 {
        assert!(
            !dq_with_input(&server.url(), "import copy", file.as_bytes())
                .notes
                .contains("of its own")
        );
        c.expect(
            "DQ.CONFIG copy",
            "* * * * * * * * paused yes maxlen 2 * * rate 5/1s * * groupconcurrency unlimited ...",
        );
        let [from, to] =
            ["q", "copy"].map(|key| c.field::<i64>(format!("DQ.STATS {key}"), "resumes"));
        assert!((from..from + harness::SLACK_MS).contains(&to));
    }
    c.run("DQ.CONFIG other attempts 2");
    let ran = dq_with_input(&server.url(), "import other", file.as_bytes());
    assert!(ran.notes.contains("settings of its own") && ran.ok().starts_with("Imported 5"));
    assert_eq!(c.field::<String>("DQ.STATS other", "paused"), "no");
}

#[test]
fn as_due_runs_a_fixed_dead_job_that_is_unique() {
    let (server, mut c) = start();
    kill(&mut c, "a", "UNIQUE 1h", "boom");
    let file =
        dq(&server.url(), "export q --state dead").ok().replace(":\"payload\"", ":\"fixed\"");
    dq_with_input(&server.url(), "import q --as-due", file.as_bytes()).ok();
    assert_eq!(c.pop_one("q").payload, "fixed");
}

#[test]
fn a_file_from_0_2_imports() {
    let (server, mut c) = start();
    let file = format!(
        r#"{{"id":"retry","state":"delayed","payload":"x","due":{FAR},"attempts":1,"error":"boom","size":1,"group":"g"}}
        {{"id":"held","state":"held","payload":"x","due":1700000000000,"attempts":0,"size":1,"group":"g"}}
        {{"id":"dead","state":"dead","payload":"x","due":1700000000000,"attempts":2,"ttl":1000,"size":1}}
        {{"id":"parked","state":"parked","payload":"parked","attempts":0,"size":6}}
        {{"id":"leased","state":"leased","payload":"x","due":{FAR},"attempts":1,"size":1,"holder":"w","leased_at":1700000000000}}"#
    );
    dq_with_input(&server.url(), "import q", file.as_bytes()).ok();
    c.expect("DQ.POP q COUNT 9", "leased x * 1 1700000000000 q");
    for state in ["held", "dead", "parked"] {
        assert_eq!(c.field::<String>(format!("DQ.GET q {state}"), "state"), state);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_client_and_dq_give_a_job_the_same_json() {
    let (server, mut c) = start();
    redis::cmd("DQ.PUSH")
        .arg(("q", "x", "ID", b"\xff", "CRON", "@daily", "TTL", "1s"))
        .exec(&mut c.0)
        .unwrap();
    let queue = redis_dq::Client::connect(server.url())
        .await
        .unwrap()
        .queue_with("q", redis_dq::Codec::text());
    let job = serde_json::json!(queue.get(b"\xff").await.unwrap());
    assert_eq!(dq(&server.url(), "jobs q --json").json(), std::slice::from_ref(&job));
    assert!(job["ttl"] == 1000 && job["options"]["ttl"] == 1000 && job["cron"] == "@daily");
}

#[test]
fn an_imported_retry_waits_for_its_groups_running_job() {
    let (server, mut c) = start();
    let old = lease(&mut c, "source", "old", "GROUP g");
    c.run(format!("DQ.NACK source {} DELAY 0", old.receipt));
    let new = lease(&mut c, "q", "new", "GROUP g");
    dq_with_input(&server.url(), "import q", dq(&server.url(), "export source").ok().as_bytes())
        .ok();
    c.expect("DQ.POP q", "nil");
    c.run(format!("DQ.ACK q {}", new.receipt));
    assert_eq!(c.pop_one("q").attempt, 2);
}

#[test]
fn a_line_that_contradicts_itself_or_a_limit_imports_nothing() {
    let (server, mut c) = start_with(&["dq.max-payload 2000"]);
    let (long, longer) = ("x".repeat(3000), "x".repeat(4000));
    for (line, expected) in [
        (r#""id":"a","payload":"x","state":"dead","details":{"score":"5"}"#.into(), "score"),
        (format!(r#""id":"{long}","payload":"{long}","state":"due","group":"g""#), "id"),
        (format!(r#""id":"a","payload":"{longer}","state":"done","due":{FAR}"#), "payload"),
        (format!(r#""settings":{{"maxlen":{}}}"#, u64::MAX), "maxlen"),
    ] {
        let file = format!("{{\"id\":\"valid\",\"payload\":\"x\"}}\n{{{line}}}");
        let output = dq_with_input(&server.url(), "import q", file.as_bytes());
        assert!(
            output.code == 2 && output.notes.contains(expected),
            "{expected}: {}",
            output.notes
        );
        c.expect("DBSIZE", "0");
    }
}

#[test]
fn dead_jobs_beyond_maxdead_go_only_with_a_warning() {
    let (server, mut c) = start();
    add_dead_jobs(&mut c, 0, (0..5).map(|_| "gone".into()));
    assert_eq!(dq(&server.url(), "config q maxdead 0").code, 1);
    c.run("DQ.CONFIG copy maxdead 2");
    let file = dq(&server.url(), "export q").ok();
    assert!(dq_with_input(&server.url(), "import copy", file.as_bytes()).notes.contains("maxdead"));
    dq(&server.url(), "config q maxdead 1 --yes").ok();
    assert_eq!(["q", "copy"].map(|key| c.get::<u64>(format!("ZCARD {key}"))), [1, 2]);
}
