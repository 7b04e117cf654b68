use std::process::Command;

use harness::{Conn, cli_program, words};
use redis::Value;

use crate::support::*;

#[test]
fn redis_cli_has_help_for_every_command() {
    let (server, mut c) = start();
    let names: Vec<String> = c.get("COMMAND LIST FILTERBY MODULE dq");
    assert_eq!(names.len(), 21);
    for name in names {
        let docs = words(&c.run(format!("COMMAND DOCS {name}"))).join(" ");
        assert!(["summary", "complexity", "arguments"].iter().all(|part| docs.contains(part)));
    }
    let port = server.port().to_string();
    let help = output_of(Command::new(cli_program()).args(["-p", &port, "help", "dq.pop"]));
    assert!(help.contains("[COUNT count] [PREFETCH count] [BLOCK duration]"), "{help}");
}

#[test]
fn pop_declares_every_key() {
    let (_server, mut c) = start();
    c.expect("COMMAND GETKEYS DQ.POP a COUNT 5 or b c", "a b c");
    c.expect("COMMAND GETKEYS DQ.POP OR BLOCK 0", "OR");
    c.expect("COMMAND GETKEYS DQ.PUSH a OR", "a");
}

#[test]
fn resp3_gets_maps_and_states_are_simple_strings() {
    let (server, _) = start();
    let mut c = Conn::open(&format!("{}?protocol=resp3", server.url())).unwrap();
    push(&mut c, "q x ID a");
    for line in ["DQ.GET q a", "DQ.STATS q", "DQ.CONFIG q"] {
        assert!(matches!(c.run(line), Value::Map(_)), "{line}");
    }
    assert_eq!(c.pop_one("q").id, "a");
    assert_eq!(c.run("DQ.POP q BLOCK 1"), Value::Nil);
    let states = vec![Value::SimpleString("leased".into()), Value::Nil];
    assert_eq!(c.run("DQ.CANCEL q a b"), Value::Array(states));
}

#[test]
fn watch_sees_a_change_and_only_a_change() {
    let (server, mut c) = start();
    lease(&mut c, "q", "a", "");
    for (line, aborts) in [
        ("DQ.PUSH q next ID a", true),
        ("DQ.CONFIG q attempts 3", true),
        ("DQ.POP q", false),
        ("DQ.PUSH q x ID a NX", false),
        ("DQ.CANCEL q b", false),
        ("DQ.CANCEL q a", true),
    ] {
        c.run("WATCH q");
        server.conn().run(line);
        c.run("MULTI");
        assert_eq!(c.run("EXEC") == Value::Nil, aborts, "{line}");
    }
}

#[test]
fn time_dependent_reads_have_the_nondeterministic_output_tip() {
    let (_server, mut c) = start();
    for name in ["get", "list", "scan", "stats", "queues"] {
        let info = words(&c.run(format!("COMMAND INFO dq.{name}")));
        assert!(info.contains(&"nondeterministic_output".into()), "{name}");
    }
}
