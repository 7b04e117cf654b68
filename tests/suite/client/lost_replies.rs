//! A command takes effect, and its reply is lost or cut short.

use harness::{Conn, Relay, Server};
use redis_dq::{Error, Outcome, Queue, State};

use super::{HOUR, Running, connect, ms, soon};
use crate::support::{bury, calls, start};

async fn start_behind_relay() -> (Server, Conn, Relay, Queue<u64>) {
    let (server, conn) = start();
    let relay = Relay::start(&server);
    let queue = connect(relay.url()).await;
    (server, conn, relay, queue)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_push_whose_reply_is_lost_or_cut_makes_one_job() {
    for reply_bytes in [0, 7] {
        let (_server, mut c, relay, q) = start_behind_relay().await;
        relay.cut_reply_to("DQ.PUSH", reply_bytes);
        assert_eq!(q.push(&1).await.unwrap().outcome, Outcome::Created);
        relay.cut_reply_to("DQ.MPUSH", reply_bytes);
        let pushed = q.push_all([q.push(&2), q.push(&3)]).await.unwrap();
        assert!(pushed.iter().all(|(_, outcome)| *outcome == Outcome::Created));
        assert_eq!(["dq.push", "dq.mpush"].map(|command| calls(&mut c, command)), [2, 2]);
        c.expect("ZCARD q", "3");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_outlives_a_cut_reply_to_each_of_its_commands() {
    let (_server, mut c, relay, q) = start_behind_relay().await;
    q.configure().lease(ms(1500)).await.unwrap();
    for (payload, command) in (0..).zip(["DQ.STATS", "DQ.POP", "DQ.ACK"]) {
        q.push(&payload).await.unwrap();
        relay.cut_reply_to(command, 6);
        let (worker, mut jobs) = Running::reporting(&q);
        jobs.wait_for(&[payload]).await;
        worker.stop().await;
        c.expect("ZCARD q", "0");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_whose_reply_is_lost_says_that_the_job_is_gone_and_its_state_unknown() {
    let (_server, mut c, relay, q) = start_behind_relay().await;
    q.push(&1).id("a").delay(HOUR).await.unwrap();
    relay.lose_reply_to("DQ.CANCEL");
    let error = q.cancel("a").await.unwrap_err().to_string();
    assert!(error.contains("gone") && error.contains("unknown"), "{error}");

    c.fill("q", 2500, "", "1h");
    relay.lose_reply_to("DQ.CANCEL");
    let ids: Vec<_> = (0..2500).map(|id| id.to_string()).collect();
    assert!(q.cancel_all(&ids).await.unwrap_err().to_string().contains("gone"));
    c.expect("DBSIZE", "0");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cancel_that_was_only_refused_or_never_sent_gives_its_plain_answer() {
    let (mut server, _) = start();
    let q = connect(server.url()).await;
    q.push(&1).id("a").delay(HOUR).await.unwrap();
    server.kill();
    // Lets the client see that its connection is closed.
    tokio::time::sleep(ms(1000)).await;
    let cancel = super::start_call(async move { q.cancel("a").await }).await;
    server.restart();
    assert_eq!(soon(cancel).await.unwrap().unwrap(), None::<State>);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redrive_whose_reply_is_lost_moves_no_more_than_its_limit() {
    let (_server, mut c, relay, q) = start_behind_relay().await;
    for id in ["a", "b", "c", "d"] {
        bury(&mut c, "q", id);
    }
    relay.lose_reply_to("DQ.REDRIVE");
    assert!(matches!(q.redrive(1).await, Err(Error::Unavailable(_))));
    assert_eq!(q.stats().await.unwrap().dead, 3);
    relay.lose_reply_to("DQ.REDRIVE");
    q.redrive_all().await.unwrap();
    assert_eq!(q.stats().await.unwrap().dead, 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_push_that_took_effect_is_not_called_refused_when_its_second_sending_is() {
    let (_server, mut c, relay, q) = start_behind_relay().await;
    q.push(&0).await.unwrap();
    // Slow enough for the limit to fall between the two sendings.
    relay.throttle(100);
    relay.lose_reply_to("DQ.PUSH");
    let push = tokio::spawn(async move { q.push(&1).await });
    harness::wait_until("the push has taken effect", || c.get::<u64>("ZCARD q") == 2);
    c.run("CONFIG SET maxmemory 1");
    relay.throttle(0);
    let error = soon(push).await.unwrap().unwrap_err();
    assert!(matches!(error, Error::Unavailable(_)) && error.to_string().contains("OOM"), "{error}");
}
