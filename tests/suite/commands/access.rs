use harness::{Conn, Server};

use crate::support::*;

const EVERY_COMMAND: [&str; 20] = [
    "PUSH $ x ID a",
    "MPUSH $ JOBS b 0 x",
    "GET $ a",
    "LIST $ due",
    "SCAN $ 0",
    "STATS $",
    "CONFIG $ attempts 3",
    "POP $",
    "UNBLOCK $ name",
    "EXTEND $ 1s r000000000000000000000000000.a",
    "NACK $ r000000000000000000000000000.a",
    "ACK $ r000000000000000000000000000.a",
    "RESCHEDULE $ b DELAY 0",
    "PROMOTE $ b",
    "GROUPS $ 0",
    "RESTORE $ JOBS 2 id c payload x",
    "CANCEL $ a",
    "REDRIVE $",
    "PURGE $ ALL",
    "DROP $",
];

fn user(server: &Server, rules: &str) -> Conn {
    let mut conn = server.conn();
    conn.run(format!("ACL SETUSER app reset on >secret {rules}"));
    conn.run("AUTH app secret");
    conn
}

fn dq_commands() -> String {
    EVERY_COMMAND.map(|line| format!("+dq.{}", line.split(' ').next().unwrap())).join(" ")
}

#[test]
fn rights_on_the_command_and_the_queues_key_suffice_and_are_needed() {
    let (server, mut admin) = start();
    push(&mut admin, "theirs secret ID a");
    let mut app = user(&server, &format!("~mine {}", dq_commands()));
    for line in EVERY_COMMAND {
        app.run(format!("DQ.{}", line.replace('$', "mine")));
        assert!(app.error(format!("DQ.{}", line.replace('$', "theirs"))).starts_with("NOPERM"));
    }
    for line in ["mine OR theirs", "mine count 2 or mine theirs", "mine NAME OR OR theirs"] {
        assert!(app.error(format!("DQ.POP {line}")).starts_with("NOPERM"), "{line}");
    }
    assert!(app.error("DQ.GET mine:dq{mine} a").starts_with("NOPERM"));
    let due = push(&mut app, "mine x DELAY 50");
    assert_eq!(app.pop_one("mine BLOCK 0").due, due);
}

#[test]
fn a_write_only_user_reads_no_payload_and_a_read_only_user_changes_nothing() {
    let (server, _) = start();
    let mut producer = user(&server, &format!("%W~q {}", dq_commands()));
    push(&mut producer, "q x ID a");
    for line in ["DQ.POP q", "DQ.GET q a", "DQ.LIST q due", "DQ.SCAN q 0"] {
        assert!(producer.error(line).starts_with("NOPERM"), "{line}");
    }
    let mut reader = user(&server, &format!("%R~q {}", dq_commands()));
    for line in EVERY_COMMAND.map(|line| format!("DQ.{}", line.replace('$', "q"))) {
        let reads = ["DQ.GET", "DQ.LIST", "DQ.SCAN", "DQ.STATS", "DQ.GROUPS"]
            .iter()
            .any(|name| line.starts_with(name));
        assert_eq!(reader.try_get::<()>(&line).is_ok(), reads, "{line}");
    }
}

#[test]
fn a_waiter_that_loses_a_permission_gets_noperm() {
    let (server, mut admin) = start();
    for rules in ["resetkeys", "-dq.pop", "resetkeys ~q", "resetkeys %R~*", "-dq.pop (~* +get)"] {
        let mut app = user(&server, "~q ~other +dq.pop");
        app.send("DQ.POP q BLOCK 0 OR other");
        server.wait_for_blocked(1);
        admin.run(format!("ACL SETUSER app {rules}"));
        push(&mut admin, "q secret");
        assert!(app.receive().unwrap_err().starts_with("NOPERM"), "{rules}");
        assert_eq!(admin.pop_one("q").attempt, 1);
    }
}

#[test]
fn a_waiter_that_keeps_its_permissions_gets_the_job() {
    let (server, mut admin) = start();
    // Valkey 9.1 can limit a user to some databases.
    let has_database_rules = admin.try_get::<()>("ACL SETUSER probe db=0").is_ok();
    let database_rule = if has_database_rules { "db=0" } else { "" };
    let mut app = user(&server, &format!("'(~q +dq.pop {database_rule})'"));
    push(&mut admin, "q x DELAY 50");
    app.pop_one("q BLOCK 10s");
}

#[test]
fn acl_categories_cover_the_commands_from_redis_7_2_on() {
    let (server, mut admin) = start();
    let mut app = user(&server, "~* +@write");
    assert_eq!(app.try_get::<()>("DQ.PUSH q x").is_ok(), !is_redis_7_0(&mut admin));
    assert!(app.error("DQ.STATS q").starts_with("NOPERM"));
}
