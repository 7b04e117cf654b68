//! Headers, hooks, failures and the calls for users' own tests.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use anyhow::Context;
use redis_dq::{Failure, FailureKind, SettlementOutcome, State};

use super::*;

type Seen = Arc<Mutex<Vec<(String, SettlementOutcome, Option<Failure>)>>>;

async fn connect_with_hook(server: &Server) -> (Queue<u64>, Seen) {
    let seen = Seen::default();
    let sink = seen.clone();
    let builder = Client::builder(server.url())
        .on_push(|_| panic!("on purpose"))
        .job_span(|_| panic!("on purpose"))
        .on_settlement(|_| panic!("on purpose"))
        .on_settlement(move |it| {
            sink.lock().unwrap().push((it.job.id.to_string(), it.outcome, it.failure.clone()))
        });
    (builder.connect().await.unwrap().queue("q"), seen)
}

#[tokio::test]
async fn the_hook_sees_each_outcome_once_and_hooks_that_panic_harm_no_job() {
    let (server, mut c) = crate::support::start();
    let (q, seen) = connect_with_hook(&server).await;
    for id in ["ok", "own", "retry", "postpone", "cancelled"] {
        q.push(&0).id(id).await.unwrap();
    }
    for id in ["last", "permanent", "timeout", "panic"] {
        q.push(&0).id(id).attempts(if id == "permanent" { 9 } else { 1 }).await.unwrap();
    }
    c.run("DQ.PUSH q text ID undecodable ATTEMPTS 1");
    q.configure().retry_delays([HOUR]).await.unwrap();
    let (queue, url) = (q.clone(), server.url());
    let worker = q.worker(async move |job| match job.id.as_str().unwrap() {
        "ok" => Ok(()),
        "own" => Ok(job.ack_command().unwrap().exec(&mut Conn::open(&url)?.0)?),
        "cancelled" => Ok(queue.cancel(&job.id).await.map(drop)?),
        "postpone" => Err(Failure::postpone(HOUR).with_reason("HTTP 429")),
        "permanent" => Err(Failure::permanent(io::Error::other("gone"))),
        "timeout" => std::future::pending().await,
        "panic" => panic!("on purpose"),
        _ => Err(io::Error::other("refused").into()),
    });
    soon(worker.timeout(ms(1500)).concurrency(4).run_due()).await.unwrap();

    let seen = seen.lock().unwrap().clone();
    let mut outcomes =
        Vec::from_iter(seen.iter().map(|(id, outcome, _)| format!("{id} {outcome}")));
    outcomes.sort();
    assert_eq!(
        outcomes.join(", "),
        "cancelled lost, last dead, ok acked, own acked, panic dead, permanent dead, \
         postpone postponed, retry retried, timeout dead, undecodable dead"
    );
    let failures = BTreeMap::from_iter(seen.into_iter().filter_map(|(id, _, it)| Some((id, it?))));
    assert!(
        ["retry", "permanent"].iter().all(|id| failures[*id].source().unwrap().is::<io::Error>())
    );
    assert!(failures["timeout"].text().contains("timed out"));
    let postponed = q.get("postpone").await.unwrap().unwrap();
    assert_eq!((postponed.attempts, postponed.error.as_deref()), (0, Some("HTTP 429")));
}

#[tokio::test(flavor = "multi_thread")]
async fn each_of_many_jobs_is_reported_once_and_so_is_one_that_shutdown_drops() {
    let server = Server::start();
    let (q, seen) = connect_with_hook(&server).await;
    q.push_all((0..300).map(|number| q.push(&number))).await.unwrap();
    soon(q.batch_worker(7, ms(1), async |_| Ok(())).concurrency(3).run_due()).await.unwrap();
    let outcomes = BTreeMap::from_iter(seen.lock().unwrap().iter().map(|it| (it.0.clone(), it.1)));
    assert_eq!((outcomes.len(), seen.lock().unwrap().drain(..).count()), (300, 300));
    assert!(outcomes.values().all(|&outcome| outcome == SettlementOutcome::Acked));

    q.push(&0).await.unwrap();
    let (report, mut started) = reports();
    let worker = q.worker(async move |_| {
        report.send(())?;
        std::future::pending().await
    });
    soon(worker.grace(ms(1)).run_until(started.next())).await.unwrap();
    until("it is reported", || !seen.lock().unwrap().is_empty()).await;
    assert_eq!(seen.lock().unwrap()[0].1, SettlementOutcome::Lost);
}

#[tokio::test]
async fn pushes_with_different_headers_share_a_command_and_fail_by_themselves() {
    let (server, mut c) = crate::support::start();
    let builder = Client::builder(server.url())
        .on_push(|headers| headers.extend([("app", "shop"), ("trace", "none")]));
    let q = builder.connect().await.unwrap().queue::<u64>("q");
    let push = |number: u64| {
        q.push(&number)
            .header(if number == 7 { "" } else { "trace" }, number.to_string())
            .into_future()
    };
    let results = futures_util::future::join_all((0..50).map(push)).await;
    assert!(results.iter().enumerate().all(|(index, result)| result.is_err() == (index == 7)));
    assert!(
        crate::support::calls(&mut c, "dq.push") + crate::support::calls(&mut c, "dq.mpush") < 25
    );
    for job in q.consumer().pop_batch(50, HOUR).await.unwrap() {
        assert_eq!(
            ["app", "trace"].map(|name| job.headers.get(name)),
            [Some("shop"), Some(&*job.payload.to_string())]
        );
    }
}

#[test]
fn a_failure_keeps_its_kind_and_its_source_through_anyhow() {
    let find_user = || -> anyhow::Result<()> {
        anyhow::bail!(Failure::permanent(io::Error::other("no such user")))
    };
    let failure = Failure::from(find_user().context("cannot send").unwrap_err());
    assert_eq!(
        (failure.kind(), &*failure.to_string()),
        (FailureKind::Permanent, "cannot send: no such user")
    );
    assert!(failure.source().unwrap().is::<io::Error>());
    assert_eq!(Failure::from(anyhow::anyhow!("{failure}")).kind(), FailureKind::Retry);
}

#[tokio::test]
async fn advance_keeps_the_order_of_jobs_and_the_attempts_of_a_retry() {
    let (_server, _c, q) = start().await;
    let settings = q.configure().retry_delays([HOUR, 2 * HOUR]).retention(HOUR).await.unwrap();
    assert_eq!((settings.retry_delays.len(), settings.retention), (2, Some(HOUR)));
    for (number, id) in (1..).zip(["z", "y", "later"]) {
        q.push(&number).id(id).delay(HOUR * number as u32).await.unwrap();
    }
    q.push_all(
        [(4, "c"), (5, "b")].map(|(number, id)| q.push(&number).id(id).group("g").delay(HOUR)),
    )
    .await
    .unwrap();
    let (report, mut seen) = reports();
    let worker = q.worker(async move |job| {
        report.send((job.payload, job.attempt))?;
        if (job.payload, job.attempt) == (4, 1) { Err("refused".into()) } else { Ok(()) }
    });
    for (duration, expected) in
        [(2 * HOUR, &[(1, 1), (4, 1), (2, 1)][..]), (HOUR + ms(1), &[(4, 2), (5, 1)])]
    {
        q.advance(duration).await.unwrap();
        soon(worker.run_due()).await.unwrap();
        for job in expected {
            assert_eq!(seen.next().await, *job);
        }
        assert!(seen.is_empty());
    }
    let done = q.get("c").await.unwrap().unwrap();
    assert_eq!(
        (done.state, done.attempts, done.errors.len(), done.payload.unwrap()),
        (State::Done, 2, 1, 4)
    );
}

#[tokio::test]
async fn a_worker_that_fails_shuts_the_others_of_its_set_down() {
    let (server, mut c, q) = start().await;
    c.run("SET text x");
    let broken = Client::connect(server.url()).await.unwrap().queue::<String>("text");
    let workers = q.worker(async |_| Ok(())).and(broken.worker(async |_| Ok(())));
    let error = soon(workers.run_until(std::future::pending::<()>())).await.unwrap_err();
    assert!(error.to_string().contains("WRONGTYPE"), "{error}");
}

#[test]
fn an_error_that_only_mentions_a_failure_is_retried() {
    #[derive(Debug)]
    struct Summary(Failure);
    impl std::fmt::Display for Summary {
        fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            write!(f, "2 of 3 failed, such as: {}", self.0)
        }
    }
    impl std::error::Error for Summary {}
    assert_eq!(
        Failure::from(Summary(Failure::permanent("bad address"))).kind(),
        FailureKind::Retry
    );
}

#[tokio::test]
async fn a_run_that_its_series_gives_up_is_reported_as_dead() {
    let server = Server::start();
    let (q, seen) = connect_with_hook(&server).await;
    q.push(&0).id("series").every(HOUR).delay(ms(0)).backoff(9 * HOUR).await.unwrap();
    soon(q.worker(async |_| Err("refused".into())).run_due()).await.unwrap();
    assert_eq!(seen.lock().unwrap()[0].1, SettlementOutcome::Dead);
}

#[tokio::test]
async fn advance_orders_jobs_of_every_kind_and_takes_a_large_group_whole() {
    let (_server, _c, q) = start().await;
    q.push(&0).id("z").await.unwrap();
    q.push(&1).id("y").delay(HOUR).group("g").await.unwrap();
    q.push(&2).id("x").delay(2 * HOUR).ttl(HOUR).await.unwrap();
    q.push(&3).id("w").delay(3 * HOUR).await.unwrap();
    assert_eq!(q.advance(4 * HOUR).await.unwrap(), 3);
    let jobs = q.consumer().pop_settled(9, HOUR).await.unwrap();
    assert_eq!(Vec::from_iter(jobs.into_iter().map(|job| job.unwrap().payload)), [0, 1, 2, 3]);
    q.push_all((0..1500).map(|number| q.push(&number).group("g").delay(HOUR + ms(number))))
        .await
        .unwrap();
    assert_eq!(q.advance(2 * HOUR).await.unwrap(), 1500);
}
