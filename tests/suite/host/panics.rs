//! A panic fails one command or waiter. The feature `panic-probe` provides the panics.

use harness::{Server, workspace_root};

use crate::support::*;

fn start_with_panic_probe() -> Server {
    let _guard = heavy();
    let build = ["build", "--quiet", "-p", "redis-dq-module", "--features", "panic-probe"];
    output_of(harness::cargo().args(build));
    let library = format!("target/debug/libdq{}", std::env::consts::DLL_SUFFIX);
    Server::builder().module(&workspace_root().join(library)).start()
}

#[test]
fn a_panic_in_a_command_or_the_timer_is_logged_and_the_server_lives() {
    let server = start_with_panic_probe();
    let mut c = server.conn();

    push(&mut c, "q x ID a DELAY 1h");
    c.run("HSET q:dq{q} a panic");
    assert!(c.error("DQ.GET q a").contains("internal error"));
    let mut waiter = server.waiter("q BLOCK 0");
    c.run("ZADD q 1 a");
    assert!(waiter.receive().unwrap_err().contains("internal error"));
    wait_for_maintenance(&server);
    assert_eq!(server.log().matches("the probe was hit").count(), 2);

    push(&mut c, "other x DELAY 20");
    c.pop_one("other BLOCK 10s");
}

#[test]
fn a_panic_in_save_writes_nothing_of_that_job() {
    let primary = start_with_panic_probe();
    let replica = primary.replica(Server::builder());
    let mut c = primary.conn();
    c.run("DQ.MPUSH q GROUP g JOBS a 0 x b 0 x");
    let receipt = c.pop_one("q").receipt;

    let digest = c.digest();
    let large_payload = "x".repeat(1000);
    for line in [
        format!("DQ.PUSH q {large_payload} ID c GROUP panic"),
        format!("DQ.NACK q {receipt} ERROR panic"),
    ] {
        assert!(c.error(&line).contains("internal error"));
        assert_eq!(c.digest(), digest);
    }

    c.error("DQ.MPUSH q GROUPS JOBS c 0 x g d 0 x panic");
    wait_for_maintenance(&primary);
    c.expect(format!("DQ.ACK q {receipt}"), "1");
    assert_eq!(drain(&mut c, "q"), ["b", "c"]);
    replica.wait_in_step_with(&primary);
    assert_eq!(replica.conn().digest(), c.digest());
}
