//! The users that the manual sets up, in every topology.

use harness::{Cluster, Migration, Sentinel, Server, wait_until, workspace_root};
use redis_dq::{Client, Error, Queue, State};
use tokio::time::sleep;

use super::{HOUR, Reports, Running, ms, reports, soon};

/// A producer and a worker, each as its user in the manual.
struct Shop {
    orders: Queue<u64>,
    worker: Running,
    done: Reports<u64>,
}

impl Shop {
    async fn open<'a>(url: &str, servers: impl IntoIterator<Item = &'a Server>) -> Self {
        let manual = std::fs::read_to_string(workspace_root().join("docs/operations.md")).unwrap();
        for server in servers {
            for line in manual.lines().filter(|line| line.starts_with("> ACL SETUSER")) {
                server.conn().run(&line[2..]);
            }
        }
        let connect = async |user: &str| {
            let url = url.replace("://", &format!("://{user}:change-me@"));
            Client::connect(url).await.unwrap().queue::<u64>("orders")
        };
        let (report, done) = reports();
        let worker = connect("worker").await.worker(async move |job| {
            if job.attempt == 1 {
                return Err(redis_dq::Failure::retry_after(ms(0), "once more"));
            }
            Ok(report.send(job.payload)?)
        });
        Self { orders: connect("shop").await, worker: Running::new(worker), done }
    }

    async fn trade(&mut self, number: u64) {
        let orders = &self.orders;
        let pushes = ["a", "b"].map(|id| orders.push(&0).id(id).delay(HOUR));
        soon(orders.push_all(pushes)).await.unwrap();
        assert_eq!(orders.cancel("a").await.unwrap(), Some(State::Delayed));
        orders.push(&number).await.unwrap();
        assert_eq!(self.done.next().await, number);
    }

    async fn close<'a>(self, servers: impl IntoIterator<Item = &'a Server>) {
        self.worker.stop().await;
        for server in servers {
            server.conn().expect("ACL LOG", "");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn on_one_server_in_another_database() {
    let server = Server::start();
    let mut shop = Shop::open(&format!("{}/1", server.url()), [&server]).await;
    shop.trade(1).await;
    shop.close([&server]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn under_sentinel_across_a_failover() {
    let group = Sentinel::start();
    let mut shop = Shop::open(&group.url(), &group.servers).await;
    shop.trade(1).await;
    group.fail_over();
    sleep(ms(1000)).await;
    shop.trade(2).await;
    shop.close(&group.servers).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_cluster_across_a_reshard() {
    let cluster = Cluster::start(2);
    let mut shop = Shop::open(&cluster.url(), &cluster.nodes).await;
    shop.trade(1).await;
    let owner = cluster.owner("orders");
    let (from, to) = (&cluster.nodes[owner], &cluster.nodes[1 - owner]);
    wait_until("the job is acked", || from.conn().info::<u64>("dq_acked") == 1);

    let moving = Migration::begin(from, to, "orders");
    moving.migrate("orders");
    moving.migrate("orders:dq{orders}");
    shop.trade(2).await;
    moving.end();
    shop.trade(3).await;
    shop.close(&cluster.nodes).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_user_without_a_password_logs_in_as_that_user() {
    let server = Server::builder().config("user viewer on nopass ~* +dq.stats").start();
    let q = super::connect(format!("redis://viewer@{}", server.address())).await;
    q.stats().await.unwrap();
    assert!(matches!(q.push(&1).await, Err(Error::Denied(_))));

    let error = Client::connect(format!("redis://secret@{}", server.address())).await.unwrap_err();
    let text = error.to_string();
    assert!(text.contains("redis://:password@host") && !text.contains("secret"), "{text}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_url_with_an_unknown_query_name_sends_no_password() {
    let server = Server::builder().config("user app on >secret ~* +@all").start();
    let url = format!("redis://app:secret@{}?ssl=true", server.address());
    let error = Client::connect(url).await.unwrap_err();
    assert!(error.to_string().contains("rediss://"), "{error}");
    assert_eq!(crate::support::calls(&mut server.conn(), "auth"), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_may_lack_hello_and_no_error_quotes_the_password() {
    let server =
        Server::builder().config("rename-command HELLO ''\nrename-command AUTH ''").start();
    super::assert_works(server.url()).await;
    Client::connect(server.url()).await.unwrap().queues().await.unwrap();
    let error = Client::connect(format!("redis://:secret@{}", server.address())).await.unwrap_err();
    assert!(!format!("{error} {error:?}").contains("secret"), "{error}");
}
