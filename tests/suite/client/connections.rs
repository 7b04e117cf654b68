use harness::Server;
use redis_dq::{Client, Error};

use super::{Log, assert_works, connect, ms};
use crate::support::start_with;

#[tokio::test(flavor = "multi_thread")]
async fn a_url_can_name_a_password_a_user_a_database_or_a_socket() {
    let (server, mut c) = start_with(&["unixsocket dq.sock"]);
    c.run("ACL SETUSER app on >p@ss ~q +dq.push +dq.pop +dq.ack");
    c.run("CONFIG SET requirepass secret");
    let address = server.address();
    assert_works(format!("redis://app:p%40ss@{address}")).await;
    assert_works(format!("redis+unix://{}/dq.sock?pass=secret", server.dir().display())).await;
    assert_works(redis::Client::open(format!("redis://:secret@{address}")).unwrap()).await;

    connect(format!("REDIS://:secret@{address}/3")).await.push(&1).await.unwrap();
    c.run("SELECT 3");
    c.expect("ZCARD q", "1");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_without_the_module_is_an_error_that_says_how_to_load_it() {
    let server = Server::builder().without_module().start();
    let error = Client::connect(server.url()).await.unwrap_err();
    assert!(matches!(error, Error::NoModule) && error.to_string().contains("loadmodule"));
}

#[tokio::test]
async fn no_error_log_or_debug_output_shows_a_password() {
    let log = Log::capture(tracing::Level::TRACE);
    let (mut server, _) = start_with(&["requirepass hunter2"]);
    let (address, mut shown) = (server.address(), String::new());

    for (url, cause) in [
        (format!("redis://{address}"), "denied"),
        (format!("redis://:hunter2x@{address}"), "denied"),
        (format!("redis://:hunter2x@{address}?protocol=resp3"), "denied"),
        (format!("redis+cluster://:hunter2x@{address}"), "denied"),
        (format!("redis+sentinel://:hunter2@{address}"), "name the service"),
        (format!("redis://:hunter2@{address}/first"), "database"),
        (format!("redis://:hunter2@{address},{address}"), "several hosts"),
        (format!("hunter2@{address}"), "write it as"),
    ] {
        let builder = Client::builder(&url);
        shown += &format!("{builder:?}");
        let error = builder.connect().await.unwrap_err();
        assert!(error.to_string().contains(cause), "{url}: {error}");
        shown += &format!("{error} {error:?}");
    }
    let builder = Client::builder(format!("redis://:hunter2@{address}")).retry_for(ms(100));
    let client = builder.connect().await.unwrap();
    let q = client.queue::<u64>("q");
    server.kill();
    shown += &format!("{client:?} {q:?} {:?}", q.push(&1).await.unwrap_err());
    shown += &log.text();
    assert!(shown.contains("trying again") && !shown.contains("hunter2"), "{shown}");
}
