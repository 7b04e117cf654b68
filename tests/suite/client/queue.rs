use std::time::{Duration, SystemTime};

use redis_dq::{Client, Codec, Error, Failure, Outcome, Pushed, Schedule, State};

use super::{HOUR, connect, ms, soon, start};
use crate::support::{FAR, bury, calls};

pub(super) fn far() -> SystemTime {
    SystemTime::UNIX_EPOCH + ms(FAR as u64)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_push_has_its_outcome_in_resp2_and_resp3() {
    let (server, ..) = start().await;
    for protocol in ["resp2", "resp3"] {
        let q = connect(format!("{}?protocol={protocol}", server.url())).await;
        assert_eq!(q.push(&0).id("a").if_present().await.unwrap().outcome, Outcome::Absent);
        let created = q.push(&1).id("a").at(far()).await.unwrap();
        assert_eq!((created.outcome, created.due), (Outcome::Created, Some(far())));
        assert_eq!(q.push(&2).id("a").if_absent().await.unwrap().outcome, Outcome::Kept);
        assert_eq!(q.push(&3).id("a").await.unwrap().outcome, Outcome::Replaced);

        let lease = soon(q.pop()).await.unwrap();
        assert_eq!((lease.payload, lease.attempt, &*lease.queue), (3, 1, "q"));
        assert_eq!(q.push(&4).id("a").at(far()).await.unwrap().outcome, Outcome::Deferred);
        let next = q.get("a").await.unwrap().unwrap().next.unwrap();
        assert_eq!((next.payload.unwrap(), next.due), (4, far()));
        assert!(lease.ack().await.unwrap());
        assert_eq!(q.stats().await.unwrap().next_due, Some(far()));
        assert_eq!(q.cancel_all(&["a", "b"]).await.unwrap(), [Some(State::Delayed), None]);
        assert!(q.get("a").await.unwrap().is_none());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn times_are_rounded_up_and_an_ancient_one_is_due_now() {
    let (_server, _, q) = start().await;
    let due = q.push(&1).at(far() - Duration::from_micros(999)).await.unwrap().due;
    assert_eq!(due, Some(far()));
    // As a number of milliseconds, this would read as seconds in the year 2096.
    q.push(&2).at(SystemTime::UNIX_EPOCH + ms(4_000_000_000)).await.unwrap();
    assert_eq!(q.stats().await.unwrap().due, 1);
    assert!(matches!(q.push(&3).delay(Duration::MAX).await, Err(Error::Refused(_))));
}

#[tokio::test(flavor = "multi_thread")]
async fn options_and_schedules_come_back_as_they_were_pushed() {
    let (_server, _, q) = start().await;
    let push = q.push(&1).id("a").attempts(3).backoff(ms(1)).max_backoff(ms(2));
    push.max_wait(ms(3)).ttl(ms(4)).every(HOUR).await.unwrap();
    let own = q.get("a").await.unwrap().unwrap().options;
    assert_eq!(
        [own.backoff, own.max_backoff, own.max_wait, own.ttl],
        [1, 2, 3, 4].map(ms).map(Some)
    );
    assert_eq!((own.attempts, own.schedule), (Some(3), Some(Schedule::Every(HOUR))));

    q.push(&1).id("b").cron_in("30 9 * * MON", "Asia/Tokyo").await.unwrap();
    let (expression, zone) = ("30 9 * * MON".into(), "Asia/Tokyo".into());
    let schedule = q.get("b").await.unwrap().unwrap().options.schedule;
    assert_eq!(schedule, Some(Schedule::Cron { expression, zone }));
    assert!(q.push(&1).cron("@daily").await.unwrap_err().to_string().contains("need an ID"));
    assert!(q.push(&1).if_present().await.unwrap_err().to_string().contains("needs an ID"));
    assert!(q.push(&1).id("").await.unwrap_err().to_string().contains("1 to 1024 bytes"));
}

#[tokio::test(flavor = "multi_thread")]
async fn settings_are_set_read_and_cleared() {
    let (_server, _, q) = start().await;
    let defaults = q.configure().await.unwrap();
    let set = q.configure().lease(ms(1)).backoff(ms(2)).max_backoff(ms(3)).attempts(4).paused(true);
    let set = set.max_len(0).max_dead(5).concurrency(6).rate((7, HOUR)).await.unwrap();
    assert_eq!([set.lease, set.backoff, set.max_backoff], [1, 2, 3].map(ms));
    assert_eq!([set.max_len, set.max_dead, set.concurrency], [0, 5, 6].map(Some));
    assert_eq!((set.attempts, set.paused, set.rate.as_deref()), (4, true, Some("7/1h")));
    assert_eq!(q.stats().await.unwrap().settings, set);
    assert!(matches!(q.push(&1).await, Err(Error::Full)));

    let clear = q.configure().lease(None).backoff(None).max_backoff(None).attempts(None);
    let clear = clear.paused(false).max_len(None).max_dead(None).concurrency(None).rate(None);
    assert_eq!(clear.await.unwrap(), defaults);
}

#[tokio::test(flavor = "multi_thread")]
async fn dead_jobs_are_listed_redriven_rescheduled_and_purged() {
    let (_server, mut c, q) = start().await;
    bury(&mut c, "q", "not-json");
    let dead = q.list(State::Dead, 0, 9).await.unwrap().remove(0);
    assert_eq!((dead.state, dead.attempts, dead.error.as_deref()), (State::Dead, 1, Some("boom")));
    assert!(matches!(dead.payload, Err(Error::Decode { id, .. }) if id == "not-json"));
    assert_eq!(q.reschedule(&dead.id, HOUR).await.unwrap(), Some(State::Dead));
    assert_eq!(q.reschedule_at(&dead.id, far()).await.unwrap(), Some(State::Delayed));

    c.fill("q", 2500, "AT TTL 1h", "1700000000");
    assert!(q.consumer().pop_batch(1, Duration::ZERO).await.unwrap().is_empty());
    assert_eq!(q.redrive(1200).await.unwrap(), 1200);
    assert_eq!(q.redrive_all().await.unwrap(), 1300);
    assert_eq!(q.purge(State::Due).await.unwrap(), 2500);
    assert_eq!(q.purge_all().await.unwrap(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bulk_push_of_any_size_keeps_its_order_in_few_commands() {
    let (_server, mut c, q) = start().await;
    let payloads: Vec<u64> = (0..2500).collect();
    let bulk = tokio::spawn({
        let q = q.clone();
        async move { q.push_all(payloads.iter().map(|n| q.push(n).at(SystemTime::UNIX_EPOCH))).await }
    });
    let pushed = bulk.await.unwrap().unwrap();
    assert_eq!(pushed.iter().filter(|(_, outcome)| *outcome == Outcome::Created).count(), 2500);
    assert_eq!(calls(&mut c, "dq.mpush"), 3);
    let first = q.consumer().pop_settled(usize::MAX, Duration::ZERO).await.unwrap();
    assert!(first.into_iter().map(|job| job.unwrap().payload).eq(0..1000));

    let mixed = [
        q.push(&1).id("a").delay(HOUR),
        q.push(&2).id("a"),
        q.push(&3).id("b").if_present(),
        q.push(&4).id("c").every(HOUR),
        q.push(&5).id("d").every(HOUR),
    ];
    let outcomes: Vec<_> = q.push_all(mixed).await.unwrap().into_iter().map(|job| job.1).collect();
    use Outcome::{Absent, Created, Replaced};
    assert_eq!(outcomes, [Created, Replaced, Absent, Created, Created]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bulk_push_that_stops_says_how_far_it_got() {
    let (_server, mut c, q) = start().await;
    q.configure().max_len(1500).await.unwrap();
    let error = q.push_all((0..3000).map(|n| q.push(&n))).await.unwrap_err();
    assert!(
        matches!(error, Error::Partial { pushed: 1000, cause } if matches!(*cause, Error::Full))
    );
    c.expect("ZCARD q", "1000");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_schedule_in_a_bulk_push_is_partial_if_any_other_was_pushed() {
    let (_server, mut c, q) = start().await;
    for (expressions, before) in
        [(["@daily", "never", "@daily"], Some(1)), (["never", "@daily", "never"], Some(0))]
            .into_iter()
            .chain([(["never"; 3], None)])
    {
        let pushes = (0..3).map(|n| q.push(&0).id(n.to_string()).cron(expressions[n]));
        match q.push_all(pushes).await.unwrap_err() {
            Error::Partial { pushed, .. } => assert_eq!(Some(pushed), before),
            error => assert!(before.is_none() && c.get::<u64>("ZCARD q") == 0, "{error}"),
        }
        c.run("FLUSHALL");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_push_joins_the_users_own_transaction() {
    let (_server, mut c, q) = start().await;
    let mut transaction = redis::pipe();
    transaction.atomic().set("order", "unpaid").ignore();
    transaction.add_command(q.push(&7).into_command().unwrap());
    let (pushed,): (Pushed,) = transaction.query(&mut c.0).unwrap();
    assert_eq!(soon(q.pop()).await.unwrap().id, pushed.id);
    c.expect("GET order", "unpaid");
}

#[tokio::test(flavor = "multi_thread")]
async fn members_from_zadd_read_as_text_or_bytes() {
    let (server, mut c, _) = start().await;
    let client = Client::connect(server.url()).await.unwrap();
    redis::cmd("ZADD").arg(("q", 1, "order:1", 2, b"\xff\0")).exec(&mut c.0).unwrap();
    assert_eq!(client.queue_with("q", Codec::text()).pop().await.unwrap().payload, "order:1");
    let lease = soon(client.queue_with("q", Codec::bytes()).pop()).await.unwrap();
    assert_eq!([lease.id.as_ref(), &lease.payload], [b"\xff\0"; 2]);
    assert_eq!(lease.nack(Failure::permanent("no")).await.unwrap(), Some(State::Dead));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_series_keeps_its_end_and_one_that_is_over_is_no_error() {
    let (_server, _, q) = start().await;
    q.push(&1).id("a").cron("CRON_TZ=Asia/Tokyo @daily").until(far()).await.unwrap();
    assert_eq!(q.get("a").await.unwrap().unwrap().options.until, Some(far()));
    let over = q.push(&1).id("a").every(HOUR).until(SystemTime::now()).await.unwrap();
    assert_eq!(over.outcome, Outcome::Absent);
    assert!(q.get("a").await.unwrap().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_unique_push_is_kept_after_its_job_has_run() {
    let (_server, _, q) = start().await;
    let push = |id| q.push(&1).id(id).unique(HOUR);
    push("a").await.unwrap();
    assert_eq!(q.get("a").await.unwrap().unwrap().options.unique, Some(HOUR));
    assert!(soon(q.pop()).await.unwrap().ack().await.unwrap());
    let outcomes = q.push_all(["a", "b", "b"].map(push)).await.unwrap();
    let outcomes: Vec<_> = outcomes.into_iter().map(|(_, outcome)| outcome).collect();
    assert_eq!(outcomes, [Outcome::Kept, Outcome::Created, Outcome::Kept]);
    assert_eq!(q.get("a").await.unwrap().unwrap().state, State::Done);
    assert_eq!(q.stats().await.unwrap().done, 1);
    assert!(q.push(&1).unique(HOUR).await.unwrap_err().to_string().contains("needs an ID"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_goes_one_job_at_a_time_and_is_cancelled_whole() {
    let (_server, _, q) = start().await;
    q.push(&0).id("first").group(b"\xff").attempts(2).await.unwrap();
    let pushes = (1..=2500).map(|n| q.push(&n).group(b"\xff"));
    q.push_all(pushes.chain([q.push(&0).id("plain").delay(HOUR)])).await.unwrap();
    assert_eq!(q.get("plain").await.unwrap().unwrap().group, None);
    for is_last in [false, true] {
        let [lease] = q.consumer().pop_batch(9, HOUR).await.unwrap().try_into().unwrap();
        assert_eq!((lease.payload, lease.is_last_attempt()), (0, is_last));
        assert_eq!(lease.group.as_ref().unwrap().as_bytes(), b"\xff");
        assert_eq!(q.stats().await.unwrap().held, 2500);
        lease.nack(redis_dq::Failure::retry_after(ms(1), "boom")).await.unwrap();
    }
    let next = &q.list(State::Held, 0, 1).await.unwrap()[0];
    assert_eq!((next.state, next.group.as_ref().unwrap().as_bytes()), (State::Held, &b"\xff"[..]));
    assert_eq!(soon(q.pop()).await.unwrap().payload, 1);
    assert_eq!(q.purge_group(b"\xff", State::Dead).await.unwrap(), 1);
    assert_eq!(q.cancel_group(b"\xff").await.unwrap(), 2500);
    assert_eq!(q.purge_all().await.unwrap(), 1);
    assert_eq!(q.configure().unlimited_group_concurrency().await.unwrap().group_concurrency, None);
    assert_eq!(q.configure().group_concurrency(3).await.unwrap().group_concurrency, Some(3));
}
