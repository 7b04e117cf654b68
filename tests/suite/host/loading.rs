//! MODULE LOAD, LOADEX and UNLOAD.

use std::collections::HashMap;

use harness::{Conn, Server, module_path, words};
use redis::Value;

use crate::support::*;

fn is_loaded(c: &mut Conn) -> bool {
    words(&c.run("MODULE LIST")).contains(&"dq".into())
}

#[test]
fn the_module_loads_at_run_time_with_the_packages_version() {
    let server = Server::builder().without_module().start();
    let mut c = server.conn();
    c.run(format!("MODULE LOAD {:?}", module_path()));
    let modules: Vec<HashMap<String, Value>> = c.get("MODULE LIST");
    let dq = modules.iter().find(|module| words(&module["name"]) == ["dq"]).unwrap();
    let version = words(&dq["ver"])[0].parse::<u32>().unwrap();
    let version = format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100);
    assert_eq!(version, env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_module_refuses_a_server_that_would_drop_its_writes() {
    let log = Server::builder().config("rename-command ZADD hidden").try_start().err().unwrap();
    assert!(log.contains("needs the command \"ZADD\""), "{log}");
}

#[test]
fn unload_is_always_rejected() {
    for io_threads in [1, 4] {
        let server = Server::builder().io_threads(io_threads).start();
        let mut c = server.conn();
        wait_for_maintenance(&server);
        let mut unload_then_push = redis::pipe();
        unload_then_push.add_command(harness::command("MODULE UNLOAD dq"));
        unload_then_push.add_command(harness::command("DQ.PUSH q x"));
        unload_then_push.exec(&mut c.0).unwrap_err();
        assert!(is_loaded(&mut c));
        assert!(server.log().contains("DQ: not unloaded"));
        assert_eq!(c.pop_one("q").payload, "x");
    }
}

#[test]
fn loadex_with_an_invalid_setting_loads_nothing() {
    for setting in ["dq.max_payload 1mb", "dq.lease soon"] {
        let server = Server::builder().without_module().start();
        let mut c = server.conn();
        c.error(format!("MODULE LOADEX {:?} CONFIG {setting}", module_path()));
        assert!(!is_loaded(&mut c), "{setting}");

        c.run(format!("MODULE LOADEX {:?} CONFIG dq.max-payload 1", module_path()));
        assert!(c.error("DQ.PUSH q xx").contains("dq.max-payload"));
        push(&mut c, "q x DELAY 20");
        c.pop_one("q BLOCK 10s");
        // Servers before 7.4 have no such category, and ACL CAT on 7.4 lists no command of a module.
        if c.try_get::<()>("ACL SETUSER member ~* +@dq").is_ok() {
            c.expect("ACL DRYRUN member DQ.PUSH q x", "OK");
        }
    }
}
