use harness::now_ms;
use redis::Value;

use crate::support::*;

#[test]
fn durations_and_times_are_read_as_people_type_them() {
    let (_server, mut c) = start();
    for (typed, millis) in
        [("1500", 1500), ("1.5s", 1500), ("1h30m", 5_400_000), ("30M", 1_800_000)]
    {
        let before = now_ms();
        let due = push(&mut c, format!("q x delay {typed} Id a"));
        assert!((before + millis..=now_ms() + 1 + millis).contains(&due), "{typed}");
    }
    for typed in [
        "4102444800",
        "4102444800000",
        "4102444799.9995",
        "2100-01-01T08:00:00+08:00",
        "'2100-01-01 00:00:00z'",
    ] {
        assert_eq!(push(&mut c, format!("q x at {typed}")), FAR, "{typed}");
    }
}

#[test]
fn bad_input_names_its_argument_and_changes_nothing() {
    let (_server, mut c) = start_with(&["dq.max-payload 100"]);
    let receipt = lease(&mut c, "q", "a", "").receipt;
    push(&mut c, "q x ID b");
    c.run("SET text x");
    c.run("SET taken:dq{taken} x");
    let digest = c.digest();
    for (line, hint) in [
        ("PUSH q x DELAY soon", "ERR DELAY takes a duration such as 1500, 30s or 2h"),
        ("PUSH q x TTL -1", "negative"),
        ("PUSH q x DELAY 1mo", "months"),
        ("PUSH q x DELAY 1798909200000", "use AT"),
        ("PUSH q x DELAY", "DELAY needs a value"),
        ("PUSH q x AT 30", "use DELAY"),
        ("PUSH q x AT 2027-03-01T09:00:00", "offset"),
        ("PUSH q x AT 1798909200000000", "microseconds"),
        ("PUSH q x DELAY 1 AT 1798909200", "DELAY and AT conflict"),
        ("PUSH q x DELAY 1 delay 1", "DELAY is repeated"),
        ("PUSH q x ID a NX XX", "NX and XX conflict"),
        ("PUSH q x XX", "XX needs an ID"),
        ("PUSH q x ID ''", "ID takes 1 to 1024 bytes"),
        (&format!("PUSH q x ID {}", "i".repeat(1025)), "ID takes 1 to 1024 bytes"),
        (&format!("PUSH q {}", "x".repeat(101)), "dq.max-payload"),
        ("PUSH q x LATER 5", "unknown option 'LATER'"),
        ("PUSH q x ATTEMPTS 0", "ATTEMPTS"),
        ("PUSH q x TTL 0", "TTL"),
        ("PUSH q x EVERY 1s", "need an ID"),
        ("PUSH q x ID s EVERY 0", "EVERY"),
        ("PUSH q x ID s EVERY 1s CRON @daily", "conflict"),
        ("PUSH q x ID s CRON '61 * * * *'", "minute field"),
        ("PUSH q x ID s CRON '0 0 30 2 *'", "never comes"),
        ("PUSH q x ID s CRON @daily TZ Mars/Olympus", "TZ takes"),
        ("PUSH q x ID s UNTIL 4102444800", "UNTIL needs EVERY or CRON"),
        ("PUSH q x ID s EVERY 1s UNTIL tomorrow", "UNTIL takes"),
        ("PUSH q x UNIQUE 1h", "UNIQUE needs an ID"),
        ("PUSH q x ID s UNIQUE 0", "UNIQUE takes"),
        ("PUSH q x ID s UNIQUE 1h EVERY 1s", "UNIQUE and EVERY"),
        ("MPUSH q XX UNIQUE 1h JOBS s 0 x", "UNIQUE and XX"),
        ("PUSH q x ID s TZ UTC", "TZ needs CRON"),
        ("PUSH '' x", "key must not be empty"),
        ("PUSH {}q x", "hash tag"),
        ("PUSH text x", "WRONGTYPE"),
        ("PUSH taken x", "WRONGTYPE"),
        ("MPUSH q JOBS a 0", "an id, a when and a payload"),
        ("MPUSH q EVERY 1s JOBS a 0 x", "needs DQ.PUSH"),
        ("POP q COUNT -1", "COUNT"),
        ("POP q PREFETCH many", "PREFETCH"),
        ("POP q PREFETCH 1 NOACK", "PREFETCH"),
        ("POP q COUNT 0 NOACK", "COUNT"),
        ("POP q MAP WITHINFO", "MAP"),
        ("POP q LEASE 0", "LEASE"),
        ("POP q LEASE 1s NOACK", "conflict"),
        ("POP q OR", "OR takes"),
        ("POP q OR text", "WRONGTYPE"),
        (&format!("POP q OR{}", " k".repeat(1001)), "OR takes 1 to 1000"),
        (&format!("NACK q {receipt} DEAD DELAY 1"), "conflict"),
        (&format!("NACK q {receipt} DEAD RELEASE"), "conflict"),
        (&format!("EXTEND q 0 {receipt}"), "lease"),
        ("RESCHEDULE q b", "DELAY or AT"),
        ("LIST q waiting", "delayed, due, held, leased, dead, parked or done"),
        ("LIST q due LIMIT -1 5", "offset"),
        ("PURGE q everything", "ALL"),
        ("REDRIVE q COUNT 0", "COUNT"),
        ("CONFIG q rate 100", "100/1s"),
        ("CONFIG q paused maybe", "yes, no"),
        ("CONFIG q speed 1", "unknown option 'speed'"),
    ] {
        let error = c.error(format!("DQ.{line}"));
        assert!(error.contains(hint), "{line}: {error}");
        assert_eq!(c.digest(), digest, "{line}");
    }
}

#[test]
fn an_error_quotes_the_rejected_value() {
    let (_server, mut c) = start();
    let receipt = lease(&mut c, "q", "a", "").receipt;
    for line in [
        "DQ.PUSH q x DELAY $",
        "DQ.PUSH q x AT $",
        "DQ.PUSH q x ID a CRON $",
        "DQ.PUSH q x ID a CRON @daily TZ $",
        "DQ.PUSH q x ATTEMPTS $",
        "DQ.MPUSH q JOBS a $ x",
        "DQ.MPUSH q AT JOBS a $ x",
        "DQ.ACK q $",
        &format!("DQ.EXTEND q $ {receipt}"),
        "DQ.LIST q $",
        "DQ.LIST q due LIMIT 0 $",
        "DQ.SCAN q $",
        "DQ.SCAN q 0 STATE $",
        "DQ.QUEUES $",
        "DQ.PURGE q $",
        "DQ.STATS q WITHIN $",
        "DQ.CONFIG q rate $",
        "CONFIG SET dq.lease $",
    ] {
        let error = c.error(line.replace('$', "bad!"));
        assert!(error.contains("'bad!'"), "{line}: {error}");
    }
    assert!(c.error(format!("DQ.PUSH q x AT {}", "9".repeat(100_000))).len() < 300);
    assert_eq!(c.error("DQ.STATS q FOO"), "ERR unknown option 'FOO': use GROUP or WITHIN");
}

#[test]
fn any_bytes_make_the_round_trip() {
    let (_server, mut c) = start_with(&["loglevel debug", "notify-keyspace-events KEA"]);
    let mut call = |args: &[&[u8]]| redis::Cmd::new().arg(args).query::<Value>(&mut c.0).unwrap();
    let odd: &[u8] = b"a\0b\xff\xfe\r\n%s%n";
    for (id, payload) in [(odd, odd), (&[0; 1024], &[]), (b"large", &odd.repeat(100_000))] {
        call(&[b"DQ.PUSH", odd, payload, b"ID", id]);
        type Popped = (Vec<u8>, Vec<u8>, Vec<u8>, u64, u64, Vec<u8>);
        let (job,): (Popped,) = redis::from_redis_value(call(&[b"DQ.POP", odd])).unwrap();
        assert!((&*job.0, &*job.1, &*job.5) == (id, payload, odd));

        call(&[b"DQ.NACK", odd, &job.2, b"DEAD", b"ERROR", odd]);
        let shown = call(&[b"DQ.GET", odd, id]).into_sequence().unwrap();
        assert!(
            [&shown[5], &shown[11]]
                == [payload, odd].map(|b| Value::BulkString(b.into())).each_ref()
        );
    }
    let refused = redis::cmd("DQ.PUSH").arg(("q", "x", odd)).exec(&mut c.0).unwrap_err();
    assert!(refused.detail().unwrap().contains(r"a\x00b\xff\xfe\r\n%s%n"));
    c.expect("PING", "PONG");
}
