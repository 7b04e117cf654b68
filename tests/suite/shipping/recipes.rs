//! The code of `docs/recipes.md`, with a check of what each recipe says.

use std::time::{Duration, SystemTime};

use anyhow::Context;
use harness::{Conn, Server, now_ms, workspace_root};
use redis_dq::{Client, Failure, FailureKind, Job, Outcome, Queue, State};
use serde::{Deserialize, Serialize};

use crate::client::{reports, soon};

async fn start() -> (Server, Conn, Client) {
    let (server, conn) = crate::support::start();
    let client = Client::connect(server.url()).await.unwrap();
    (server, conn, client)
}

fn minutes_until(c: &mut Conn, job: &str) -> i64 {
    (c.field::<i64>(format!("DQ.GET {job}"), "due") - now_ms() + 30_000) / 60_000
}

#[test]
fn the_page_shows_only_code_that_is_here() {
    let read = |path| std::fs::read_to_string(workspace_root().join(path)).unwrap();
    let without_spaces = |text: &str| text.split_whitespace().collect::<String>();
    let (page, code) =
        (read("docs/recipes.md"), without_spaces(&read("tests/suite/shipping/recipes.rs")));
    for recipe in page.split("\n## ").skip(1) {
        assert!(recipe.contains("```rust"), "{recipe}");
        for block in recipe.split("```rust").skip(1) {
            let block = block.split_once("```").unwrap().0;
            assert!(code.contains(&without_spaces(block)), "{block}");
        }
    }
}

#[tokio::test]
async fn an_order_timeout_with_reminders() -> anyhow::Result<()> {
    let (_server, mut c, client) = start().await;
    #[derive(Serialize, Deserialize)]
    enum Step {
        Remind(u64),
        Close(u64),
    }

    let orders = client.queue::<Step>("orders");
    orders.configure().unlimited_group_concurrency().await?;

    let steps = [(Step::Remind(42), 10), (Step::Remind(42), 25), (Step::Close(42), 30)];
    let pushes = steps.iter().map(|(step, minutes)| {
        let push = orders.push(step).id(format!("order:42:{minutes}")).group("order:42");
        push.delay(Duration::from_mins(*minutes))
    });
    orders.push_all(pushes).await?;
    for minutes in [10, 25, 30] {
        assert_eq!(minutes_until(&mut c, &format!("orders order:42:{minutes}")), minutes);
    }
    let worker = orders.worker(async |job| match job.payload {
        Step::Remind(_) => Err("the mail server is down".into()),
        Step::Close(_) => Ok(()),
    });

    orders.advance(Duration::from_mins(30)).await?;
    worker.run_due().await?;
    assert!(orders.get("order:42:30").await?.is_none(), "a failing reminder does not hold it");
    assert_eq!(orders.stats().await?.delayed, 2);
    orders.cancel_group("order:42").await?;
    assert_eq!(c.get::<u64>("ZCARD orders"), 0);
    Ok(())
}

#[tokio::test]
async fn a_debounced_follow_up() -> anyhow::Result<()> {
    let (_server, mut c, client) = start().await;
    let followups = client.queue::<String>("followups");
    for text in ["hello", "are you there?"].map(String::from) {
        let push = followups.push(&text).id("user:7").delay(Duration::from_mins(5));
        push.max_wait(Duration::from_mins(30)).await?;
    }
    assert_eq!(followups.stats().await?.delayed, 1);
    assert_eq!(followups.get("user:7").await?.unwrap().payload?, "are you there?");
    assert_eq!(minutes_until(&mut c, "followups user:7"), 5);
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct Event {
    id: String,
    endpoint: String,
}

#[tokio::test]
async fn ordered_webhooks() -> anyhow::Result<()> {
    let (_server, _, client) = start().await;
    let hooks = client.queue::<Event>("hooks");
    for (id, endpoint) in [("a2", "a"), ("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b")] {
        let event = Event { id: id.into(), endpoint: endpoint.into() };
        let push = hooks.push(&event).id(&event.id).group(&event.endpoint);
        push.unique(Duration::from_hours(24)).await?;
    }
    let (report, mut posted) = reports();
    let post = async move |event: &Event| -> anyhow::Result<u16> {
        report.send(event.id.clone())?;
        Ok(if event.id == "b1" { 429 } else { 200 })
    };
    let worker = hooks.worker(async move |job| match post(&job.payload).await? {
        200..300 => Ok(()),
        429 => Err(Failure::postpone(Duration::from_secs(30)).with_reason("429")),
        410 => Err(Failure::permanent("410 Gone")),
        status => Err(format!("the site answered {status}").into()),
    });
    let mut order = Vec::new();
    let three_are_posted = async {
        for _ in 0..3 {
            order.push(posted.next().await);
        }
    };
    worker.concurrency(8).run_until(three_are_posted).await?;
    order.retain(|id| id != "b1");
    assert_eq!(order, ["a2", "a1"]);
    assert_eq!(hooks.get("b1").await?.unwrap().attempts, 0);
    assert_eq!(hooks.get("b2").await?.unwrap().state, State::Held);
    Ok(())
}

#[tokio::test]
async fn a_daily_report() -> anyhow::Result<()> {
    let (_server, _, client) = start().await;
    let reports = client.queue::<String>("reports");
    let mut times = Vec::new();
    for _instance in 0..2 {
        reports.push(&"sales".into()).id("sales").cron_in("30 9 * * *", "Europe/Paris").await?;
        times.push(reports.get("sales").await?.unwrap().due.unwrap());
    }
    assert_eq!(times[0], times[1]);
    let minute_in_utc = times[0].duration_since(SystemTime::UNIX_EPOCH)?.as_secs() / 60 % 1440;
    assert!([7 * 60 + 30, 8 * 60 + 30].contains(&minute_in_utc));
    Ok(())
}

#[tokio::test]
async fn several_job_types_in_one_queue() -> anyhow::Result<()> {
    let (_server, mut c, client) = start().await;
    let (report, mut handled) = reports();
    let also_report = report.clone();
    let send_welcome = async move |user: u64| Ok(report.send(format!("welcome {user}"))?);
    let resize = async move |path: String| Ok(also_report.send(format!("resize {path}"))?);
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type", rename_all = "snake_case")]
    enum Task {
        Welcome { user: u64 },
        Resize { path: String },
    }

    let tasks = client.queue::<Task>("tasks");
    tasks.push(&Task::Welcome { user: 7 }).await?;

    let worker = tasks.worker(async move |job| match job.payload {
        Task::Welcome { user } => send_welcome(user).await,
        Task::Resize { path } => resize(path).await,
    });
    c.run(r#"DQ.PUSH tasks '{"type":"resize","path":"a.png"}' DELAY 1"#);
    soon(worker.run_until_idle()).await?;
    assert_eq!([handled.next().await, handled.next().await], ["welcome 7", "resize a.png"]);
    Ok(())
}

#[tokio::test]
async fn a_handler_that_returns_an_anyhow_result() -> anyhow::Result<()> {
    let (_server, _, client) = start().await;
    let imports = client.queue::<String>("imports");
    imports.push(&"/no/such/file".into()).id("a").attempts(1).await?;
    async fn import(path: &str) -> anyhow::Result<()> {
        let text = tokio::fs::read_to_string(path).await.context("reading the upload")?;
        anyhow::ensure!(!text.is_empty(), "the upload is empty");
        Ok(())
    }

    let worker = imports.worker(async |job| Ok(import(&job.payload).await?));
    soon(worker.run_until_idle()).await?;
    let error = imports.get("a").await?.unwrap().error.unwrap();
    assert!(error.starts_with("reading the upload: No such file"), "{error}");
    Ok(())
}

#[tokio::test]
async fn changing_a_payloads_type() -> anyhow::Result<()> {
    let (_server, mut c, client) = start().await;
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type", rename_all = "snake_case")]
    enum Mail {
        Welcome {
            user: u64,
            // A new field: old jobs lack it, and old workers pass over it.
            #[serde(default)]
            language: Option<String>,
        },
        // A new variant: old workers leave it to new ones.
        Receipt {
            order: u64,
        },
    }
    #[derive(Serialize, Deserialize)]
    #[serde(tag = "type", rename_all = "snake_case")]
    enum OldMail {
        Welcome { user: u64 },
    }
    let (old, new) = (client.queue::<OldMail>("mail"), client.queue::<Mail>("mail"));
    new.push(&Mail::Receipt { order: 1 }).id("receipt").await?;
    new.push(&Mail::Welcome { user: 2, language: Some("fr".into()) })
        .delay(Duration::from_millis(1))
        .await?;
    assert!(matches!(soon(old.pop()).await?.payload, OldMail::Welcome { user: 2 }));
    assert_eq!(c.field::<u64>("DQ.GET mail receipt", "attempts"), 1);
    assert!(matches!(soon(new.pop()).await?.payload, Mail::Receipt { order: 1 }));
    old.push(&OldMail::Welcome { user: 3 }).await?;
    assert!(matches!(soon(new.pop()).await?.payload, Mail::Welcome { user: 3, language: None }));
    Ok(())
}

#[tokio::test]
async fn pushing_from_a_web_handler() {
    async fn sign_up(mails: &Queue<u64>, user: u64) -> u16 {
        let push = mails.push(&user).id(format!("welcome:{user}")).unique(Duration::from_hours(1));
        match tokio::time::timeout(Duration::from_secs(2), push).await {
            Ok(Ok(_)) => 202,
            Ok(Err(_)) | Err(_) => 503,
        }
    }
    let (server, mut c, client) = start().await;
    let mails = client.queue("mails");
    assert_eq!(sign_up(&mails, 1).await, 202);
    server.freeze();
    let expected_by = now_ms() + 2000;
    assert_eq!(sign_up(&mails, 2).await, 503);
    crate::support::assert_on_time(expected_by);
    server.thaw();
    assert_eq!(sign_up(&mails, 2).await, 202);
    assert_eq!(c.field::<u64>("DQ.STATS mails", "pushed"), 2);
}

#[tokio::test]
async fn pushing_in_one_multi_with_your_own_writes() -> anyhow::Result<()> {
    let (server, mut c, client) = start().await;
    let (url, orders) = (server.url(), client.queue::<u64>("orders"));
    use redis_dq::{Pushed, redis};

    let mut connection = redis::Client::open(url)?.get_multiplexed_async_connection().await?;
    let push = orders.push(&42).id("order:42").delay(Duration::from_mins(30));
    let mut transaction = redis::pipe();
    transaction.atomic().set("order:42:status", "unpaid").ignore();
    transaction.add_command(push.into_command()?);
    let (pushed,): (Pushed,) = transaction.query_async(&mut connection).await?;
    assert_eq!(pushed.outcome, Outcome::Created);
    c.expect("GET order:42:status", "unpaid");
    assert_eq!(minutes_until(&mut c, "orders order:42"), 30);
    assert_eq!(crate::support::calls(&mut c, "exec"), 1);
    Ok(())
}

#[tokio::test]
async fn testing_a_handler() -> anyhow::Result<()> {
    async fn send(job: Job<String>) -> Result<(), Failure> {
        if job.payload.contains('@') { Ok(()) } else { Err(Failure::permanent("no address")) }
    }

    let failure = send(Job::new("mail:1", "nobody".into())).await.unwrap_err();
    assert_eq!(failure.kind(), FailureKind::Permanent);
    let (_server, _, client) = start().await;
    let mails = client.queue::<String>("test:mails");
    mails.push(&"nobody".into()).await?;
    mails.worker(send).run_until_idle().await?;
    assert_eq!(mails.stats().await?.dead, 1);
    Ok(())
}
