use harness::now_ms;

use crate::support::*;

#[test]
fn a_waiter_gets_the_job_when_its_holders_lease_ends() {
    let (server, mut c) = start();
    c.run("DQ.MPUSH q JOBS a 0 x later 1h x");
    c.pop_one("q LEASE 1s");
    let end: i64 = c.field("DQ.GET q a", "due");
    let again = server.conn().pop_one("q BLOCK 0");
    assert_on_time(end);
    assert_eq!((&*again.id, again.attempt, again.due), ("a", 2, end));
}

#[test]
fn a_delay_longer_than_the_lease_gives_one_delivery() {
    let (server, mut c) = start();
    let mut waiters: Vec<_> = (0..4).map(|_| server.waiter("q BLOCK 0 LEASE 1s NAME w")).collect();
    push(&mut c, "q x DELAY 2s");
    let job = waiters[0].receive_jobs().remove(0);
    c.expect(format!("DQ.ACK q {}", job.receipt), "1");
    assert_eq!((job.attempt, c.info("dq_delivered"), c.info("dq_waiters")), (1, 1, 3));
}

#[test]
fn a_receipt_goes_stale_once_the_job_is_delivered_again() {
    let (_server, mut c) = start();
    push(&mut c, "q x");
    let old = c.pop_one("q LEASE 1").receipt;
    let new = c.pop_one("q BLOCK 0").receipt;
    let digest = c.digest();
    c.expect(format!("DQ.ACK q {old}"), "0");
    c.expect(format!("DQ.NACK q {old}"), "nil");
    c.expect(format!("DQ.EXTEND q 1s {old}"), "0");
    c.expect(format!("DQ.ACK other {new}"), "0");
    assert_eq!(c.digest(), digest);
    c.expect(format!("DQ.ACK q {new}"), "1");
}

#[test]
fn a_late_ack_counts_until_then() {
    let (_server, mut c) = start();
    c.run("DQ.MPUSH q JOBS a 0 x b 0 x c 0 x");
    let jobs = c.pop("q COUNT 3 LEASE 10");
    outlive_lease(&mut c, &jobs[0]);
    assert_eq!(c.field::<String>("DQ.GET q b", "state"), "due");
    // This resolves all three ended leases, and delivers one.
    assert_eq!(c.pop_one("q").id, "a");
    c.expect(format!("DQ.ACK q {}", receipts(&jobs[..2])), "0 1");
    c.expect("DQ.CANCEL q c", "leased");
}

#[test]
fn a_receipt_never_settles_a_later_job_with_its_id() {
    let (_server, mut c) = start();
    let old = lease(&mut c, "q", "a", "AT 1700000000");
    c.run("DQ.CANCEL q a");
    lease(&mut c, "q", "a", "AT 1700000000");
    c.expect(format!("DQ.ACK q {}", old.receipt), "0");
}

#[test]
fn extend_moves_the_end_either_way_and_keeps_the_receipt() {
    let (server, mut c) = start();
    let receipt = lease(&mut c, "q", "a", "").receipt;
    let before = now_ms();
    c.expect(format!("DQ.EXTEND q 1h {receipt}"), "1");
    assert!(c.field::<i64>("DQ.GET q a", "due") >= before + 3_600_000);
    let mut waiter = server.waiter("q BLOCK 10s");
    c.expect(format!("DQ.EXTEND q 50 {receipt}"), "1");
    assert_eq!(waiter.receive_jobs()[0].attempt, 2);
}

#[test]
fn noack_settles_at_once() {
    let (_server, mut c) = start();
    push(&mut c, "q x ID a");
    c.expect("DQ.POP q NOACK", "a x nil 1 * q");
    c.expect("DBSIZE", "0");
}

#[test]
fn an_id_in_place_of_a_receipt_is_an_error_that_settles_nothing() {
    let (_server, mut c) = start();
    let receipt = lease(&mut c, "q", "a", "").receipt;
    assert!(c.error(format!("DQ.ACK q {receipt} a")).contains("not a receipt"));
    c.expect(format!("DQ.ACK q {receipt}"), "1");
}
