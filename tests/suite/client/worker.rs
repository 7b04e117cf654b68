use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use harness::{now_ms, wait_until};
use redis_dq::{Error, Failure};
use tokio::sync::Semaphore;
use tokio::time::sleep;

use super::{HOUR, Running, connect, ms, reports, soon, start};
use crate::support::{assert_on_time, calls, push};

#[tokio::test(flavor = "multi_thread")]
async fn each_way_a_handler_ends_settles_its_own_job() {
    let (_server, mut c, q) = start().await;
    q.configure().backoff(HOUR).await.unwrap();
    q.push_all((0..8).map(|n| q.push(&n).id(n.to_string()))).await.unwrap();
    push(&mut c, "q not-json ID 8");
    let worker = q.worker(async |job| match job.payload {
        1 => Ok("x".parse::<u8>().map(drop)?),
        2 => Err(Failure::permanent("gone")),
        3 => Err(Failure::retry_after(24 * HOUR, "later")),
        4 => panic!("at job {}", job.id),
        5 => pending().await,
        6 => Err(Failure::retry_after(Duration::MAX, "never")),
        _ => Ok(()),
    });
    let worker = Running::new(worker.timeout(ms(300)));
    wait_until("the last is settled", || {
        c.field::<Option<String>>("DQ.GET q 8", "error").is_some()
    });
    worker.stop().await;

    c.expect("ZMSCORE q 0 7", "nil nil");
    for (id, state, error) in [
        (1, "delayed", "invalid digit found in string"),
        (2, "dead", "gone"),
        (3, "delayed", "later"),
        (4, "delayed", "the handler panicked: at job 4"),
        (5, "delayed", "the handler timed out after 300ms"),
        (6, "delayed", "never"),
        (8, "delayed", "the payload does not decode: expected"),
    ] {
        assert_eq!(c.field::<String>(format!("DQ.GET q {id}"), "state"), state);
        assert!(c.field::<String>(format!("DQ.GET q {id}"), "error").starts_with(error), "{id}");
    }
    assert!(c.field::<i64>("DQ.GET q 3", "due") > now_ms() + 23 * 3_600_000);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_prefetch_a_worker_fetches_only_for_free_slots_and_in_batches() {
    let (_server, mut c, q) = start().await;
    q.push_all((0..5000).map(|n| q.push(&n))).await.unwrap();
    let (gate, (started, mut starts)) = (Arc::new(Semaphore::new(0)), reports());
    let handler_gate = gate.clone();
    let worker = q.worker(async move |_| {
        started.send(())?;
        handler_gate.acquire().await?.forget();
        Ok(())
    });
    let worker = Running::new(worker.concurrency(100).prefetch(0));
    for _ in 0..100 {
        starts.next().await;
    }
    gate.add_permits(1);
    starts.next().await;
    wait_until("the lone ack is sent", || c.info::<u64>("dq_acked") == 1);
    assert_eq!(c.info::<u64>("dq_delivered"), 101);

    gate.add_permits(5000);
    wait_until("all are done", || c.info::<u64>("dq_acked") == 5000);
    assert!(calls(&mut c, "dq.pop") < 2500 && calls(&mut c, "dq.ack") < 2500);
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_serves_several_queues() {
    let (_server, mut c, q) = start().await;
    c.run("DQ.CONFIG low lease 2s");
    push(&mut c, "low 2");
    push(&mut c, "q 1");
    let worker = q.consumer().or("low").worker(async |_| {
        sleep(ms(3500)).await;
        Ok(())
    });
    let worker = Running::new(worker.concurrency(3));
    wait_until("both are done", || c.info::<u64>("dq_acked") == 2);
    assert_eq!(c.info::<u64>("dq_delivered"), 2);
    worker.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_worker_only_renews_its_pop_and_stops_at_once() {
    let (server, mut c, q) = start().await;
    let worker = Running::reporting(&q).0;
    server.wait_for_blocked(1);
    let mut monitor = server.conn();
    monitor.run("MONITOR");
    let start = now_ms();
    let next = harness::words(&monitor.receive().unwrap()).remove(0);
    assert!(next.contains("DQ.POP") && now_ms() - start >= 4000, "{next}");

    let stopping = now_ms();
    worker.stop().await;
    assert_on_time(stopping);
    assert_eq!(c.info::<u64>("blocked_clients"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_can_never_succeed_ends_a_worker_with_its_cause() {
    let (server, mut c, _) = start().await;
    let url = format!("redis://app:secret@{}", server.address());
    type IsCause = fn(&Error) -> bool;
    let causes: [(&[&str], IsCause); 3] = [
        (&["SET q text"], |error| error.to_string().contains("WRONGTYPE")),
        (&["ACL SETUSER app resetkeys"], |error| matches!(error, Error::Denied(_))),
        (&["ACL SETUSER app resetpass >new", "CLIENT KILL USER app"], |error| {
            matches!(error, Error::Denied(_))
        }),
    ];
    for (changes, is_cause) in causes {
        c.run("FLUSHALL");
        c.run("ACL SETUSER app reset on >secret ~q +@all");
        let q = connect(&url).await;
        changes.iter().for_each(|line| drop(c.run(line)));
        for consumer in [q.consumer(), q.consumer().lease(HOUR)] {
            let worker = consumer.worker(async |_| Ok(())).run_until(pending::<()>());
            let error = soon(worker).await.unwrap_err();
            assert!(is_cause(&error), "{changes:?}: {error}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_worker_ends_if_its_server_restarts_without_the_module() {
    let mut server = harness::Server::builder().without_module().start();
    server.conn().run(format!("MODULE LOAD {:?}", harness::module_path()));
    let q = connect(server.url()).await;
    server.restart();
    for consumer in [q.consumer(), q.consumer().lease(HOUR)] {
        let worker = consumer.worker(async |_| Ok(())).run_until(pending::<()>());
        assert!(matches!(soon(worker).await, Err(Error::NoModule)));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_worker_runs_no_more_jobs_than_it_has_slots_and_acks_each_once() {
    for slots in [1, 10, 100] {
        let (_server, mut c, q) = start().await;
        q.push_all((0..5000).map(|n| q.push(&n))).await.unwrap();
        let running = std::sync::Arc::new(std::sync::atomic::AtomicU64::new(0));
        let worker = q.worker(async move |_| {
            use std::sync::atomic::Ordering::SeqCst;
            let is_within_slots = running.fetch_add(1, SeqCst) < slots;
            tokio::task::yield_now().await;
            running.fetch_sub(1, SeqCst);
            if is_within_slots { Ok(()) } else { Err(Failure::permanent("over its slots")) }
        });
        worker.concurrency(slots as usize).run_until_idle().await.unwrap();
        assert_eq!(c.info::<u64>("dq_acked"), 5000);
        assert_eq!(c.info::<u64>("dq_delivered"), 5000 + calls(&mut c, "dq.nack"));
    }
}
