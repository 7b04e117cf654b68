//! PROMOTE, etags and conditional writes.

use harness::{Conn, Server};

use crate::support::{drain, lease, push, start};

fn get_etag(conn: &mut Conn, id: &str) -> String {
    conn.field(format!("DQ.GET q {id} PAYLOAD 0"), "etag")
}

#[test]
fn promoting_the_first_job_of_a_group_keeps_the_order() {
    let (_server, mut c) = start();
    let created = lease(&mut c, "q", "created", "GROUP g");
    c.run("DQ.MPUSH q GROUP g JOBS paid 0 x shipped 0 x");
    c.run(format!("DQ.NACK q {} DELAY 1h ERROR boom", created.receipt));
    c.expect("DQ.PROMOTE q paid", "held");
    c.expect("DQ.PROMOTE q created", "delayed");
    let retry = c.pop_one("q");
    assert_eq!((&*retry.id, retry.attempt), ("created", 2));

    c.expect("DQ.PROMOTE q created", "leased");
    c.expect("DQ.PROMOTE q created force", "leased");
    c.expect(format!("DQ.ACK q {}", retry.receipt), "0");
    assert_eq!(c.field::<u64>("DQ.GET q created", "attempts"), 1);
    assert_eq!(drain(&mut c, "q"), ["created", "paid", "shipped"]);
    c.expect("DQ.PROMOTE q created", "nil");
}

#[test]
fn an_etag_survives_time_and_renewal_but_no_run_or_new_payload() {
    const START: i64 = 1_800_000_000;
    let server = Server::builder().fake_clock().start();
    server.stop_clock(START);
    let mut c = server.conn();
    push(&mut c, "q x ID a DELAY 1s GROUP g");
    let waiting = get_etag(&mut c, "a");
    server.stop_clock(START + 2);
    assert_eq!(get_etag(&mut c, "a"), waiting);
    let receipt = c.pop_one("q").receipt;
    let leased = get_etag(&mut c, "a");
    c.run(format!("DQ.EXTEND q 1h {receipt}"));
    c.run("DEBUG RELOAD");
    assert!(leased != waiting && get_etag(&mut c, "a") == leased);

    push(&mut c, "q x ID series EVERY 30d");
    let planned = get_etag(&mut c, "series");
    c.expect(format!("DQ.PROMOTE q series IFMATCH {planned}"), "delayed");
    c.pop_one("q NOACK");
    assert_eq!(c.field::<i64>("DQ.GET q series", "due"), (START + 2 + 30 * 86_400) * 1000);
    assert_ne!(get_etag(&mut c, "series"), planned);

    let etags = ["x", "y", "z"].map(|letter| {
        push(&mut c, format!("q {} ID large DELAY 1h", letter.repeat(1000)));
        get_etag(&mut c, "large")
    });
    assert!(etags[0] != etags[1] && etags[1] != etags[2] && etags[0] != etags[2]);
}

#[test]
fn a_write_with_another_etag_changes_nothing() {
    let (_server, mut c) = start();
    for (write, reply) in [
        ("DQ.PROMOTE q a IFMATCH $", "delayed"),
        ("DQ.RESCHEDULE q a ifmatch $ DELAY 2h", "delayed"),
        ("DQ.PURGE q ALL IFMATCH $ IDS a", "1 0"),
        ("DQ.PURGE q delayed IFMATCH $ IDS a", "1 0"),
    ] {
        push(&mut c, "q old ID a DELAY 1h");
        let old = get_etag(&mut c, "a");
        push(&mut c, "q new ID a DELAY 1h");
        let (new, digest) = (get_etag(&mut c, "a"), c.digest());
        assert!(c.error(write.replace('$', &old)).starts_with("CONFLICT"), "{write}");
        assert_eq!(c.digest(), digest);
        c.expect(write.replace('$', &new), reply);
        assert!(c.error(write.replace('$', &new)).starts_with("CONFLICT"), "{write}");
    }
    for write in ["DQ.PURGE q ALL IFMATCH x", "DQ.PURGE q ALL IFMATCH x IDS a b"] {
        assert!(c.error(write).contains("exactly 1 id"));
    }
}
