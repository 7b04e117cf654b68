//! Pushes that wait together share a command.

use std::time::Duration;

use redis_dq::Outcome;

use super::queue::far;
use super::{HOUR, connect, ms, start};
use crate::support::calls;

/// The client's tasks then run only when `test` yields, so the pushes of one poll wait together.
fn run_on_one_worker(test: impl Future<Output = ()> + Send + 'static) {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(1).enable_all().build().unwrap();
    runtime.block_on(runtime.spawn(test)).unwrap();
}

#[test]
fn pushes_that_wait_together_share_a_command_and_each_gets_its_own_answer() {
    run_on_one_worker(async {
        let (server, mut c, _) = start().await;
        c.run("ACL SETUSER single on >secret ~* +dq.push +dq.config +dq.purge");
        for (login, merges) in [("", true), ("single:secret@", false)] {
            let q = connect(format!("redis://{login}{}", server.address())).await;
            q.purge_all().await.unwrap();
            q.push(&0).id("series").every(HOUR).await.unwrap();
            q.configure().max_len(4).await.unwrap();
            c.run("CONFIG RESETSTAT");
            let long = "x".repeat(1025);
            let ids = ["a", "series", &long, "b", "a", "c", "d"];
            let start = harness::now_ms();
            let pushes = (1..)
                .zip(ids)
                .map(|(n, id)| q.push(&n).id(id).group(id).delay(ms(n * 60_000)).into_future());
            let answers = futures_util::future::join_all(pushes).await;
            let shown = answers.iter().map(|answer| match answer {
                Ok(pushed) => {
                    let due = pushed.due.unwrap().duration_since(std::time::UNIX_EPOCH).unwrap();
                    format!(
                        "{} {:?} {}",
                        pushed.id,
                        pushed.outcome,
                        (due.as_millis() as i64 - start) / 60_000
                    )
                }
                Err(error) => format!("{error:?}").split('(').next().unwrap().into(),
            });
            let expected = [
                "a Created 1",
                "Refused",
                "Refused",
                "b Created 4",
                "a Replaced 5",
                "c Created 6",
                "Full",
            ];
            assert_eq!(shown.collect::<Vec<_>>(), expected, "{login}");
            assert_eq!(calls(&mut c, "dq.mpush"), u64::from(merges));
            assert_eq!(c.field::<String>("DQ.GET q b", "group"), "b");
        }
    });
}

#[test]
fn a_user_who_may_not_mpush_has_each_push_sent_once_and_in_order() {
    run_on_one_worker(async {
        let (server, mut c, _) = start().await;
        c.run("ACL SETUSER single on >secret ~* +dq.push");
        let q = connect(format!("redis://single:secret@{}", server.address())).await;
        let pushes = [
            q.push(&1).id("a"),
            q.push(&2).id("b"),
            q.push(&3).id("a").if_absent(),
            q.push(&4).id("c").attempts(3),
            q.push(&5).id("d").unique(HOUR),
        ];
        let answers = futures_util::future::join_all(pushes.map(IntoFuture::into_future)).await;
        let outcomes: Vec<_> = answers.into_iter().map(|answer| answer.unwrap().outcome).collect();
        use Outcome::{Created, Kept};
        assert_eq!(outcomes, [Created, Created, Kept, Created, Created]);
        assert_eq!(calls(&mut c, "dq.push"), 5);
    });
}

#[test]
fn a_bad_push_gets_the_same_error_alone_and_among_others() {
    run_on_one_worker(async {
        let (_server, _, q) = start().await;
        let long = "x".repeat(1025);
        let good = || q.push(&1).group("g");
        let bad = |kind| match kind {
            0 => good().id(&long),
            1 => good().group(&long),
            2 => good().delay(Duration::MAX),
            _ => good().at(far() + HOUR * 1_000_000),
        };
        for kind in 0..4 {
            let alone = bad(kind).await.unwrap_err().to_string();
            assert!(alone.starts_with(["ID ", "GROUP ", "DELAY ", "AT "][kind]), "{alone}");
            let neighbour = if kind == 3 { good().at(far()) } else { good() };
            let (pushed, merged) =
                tokio::join!(biased; neighbour.into_future(), bad(kind).into_future());
            assert_eq!(pushed.unwrap().outcome, Outcome::Created);
            assert_eq!(merged.unwrap_err().to_string(), alone);
        }
    });
}
