//! An async client for DQ, the delay queue for Redis. The server needs the DQ module.
//!
//! ```no_run
//! use std::time::Duration;
//! use redis_dq::Client;
//!
//! # #[derive(serde::Serialize, serde::Deserialize)] struct Order { number: u64 }
//! # async fn close_unpaid(_: &Order) -> std::io::Result<()> { Ok(()) }
//! # async fn run(order: Order) -> redis_dq::Result<()> {
//! let orders = Client::connect("redis://127.0.0.1").await?.queue::<Order>("orders");
//!
//! orders.push(&order).id("order:42").delay(Duration::from_mins(30)).await?;
//! orders.cancel("order:42").await?; // says which state it was in
//!
//! orders
//!     .worker(async |job| {
//!         close_unpaid(&job.payload).await?;
//!         Ok(())
//!     })
//!     .concurrency(32)
//!     .run() // until SIGTERM or Ctrl-C
//!     .await?;
//! # Ok(()) }
//! ```
//!
//! Delivery is at least once, so handlers should be idempotent.
//!
//! | to | use |
//! |---|---|
//! | connect to a server, Sentinel or a cluster | [`Client`], [`Endpoint`] |
//! | push, cancel, inspect and configure | [`Queue`], [`Push`], [`Scan`], [`Group`] |
//! | spread a queue over a cluster, or serve many fairly | [`Client::partitioned_queue`], [`Consumer::fair`] |
//! | run a handler for each job, or for each batch | [`Worker`] |
//! | trace and measure jobs | [`ClientBuilder::on_push`], [`ClientBuilder::job_span`], [`ClientBuilder::on_settlement`] |
//! | pop and settle jobs yourself | [`Consumer`], [`Lease`] |
//!
//! The feature `tls` adds `rediss://` URLs, through rustls. An application that has a provider of
//! cryptography for rustls already can take `tls-no-provider`, which compiles no second one in.

#![deny(missing_docs, missing_debug_implementations)]

// Each part uses only those after it: worker, consumer, queue, client, protocol, transport.
// The rest are plain values and helpers.
mod builder;
mod client;
mod codec;
mod consumer;
mod error;
mod failure;
mod headers;
mod hooks;
mod job;
mod name;
mod protocol;
mod queue;
mod report;
mod task;
mod transport;
mod worker;

pub use builder::ClientBuilder;
pub use client::Client;
pub use codec::Codec;
pub use consumer::{Consumer, Jobs, Lease};
pub use error::{BoxError, Error, Result};
pub use failure::{Failure, FailureKind};
pub use headers::Headers;
pub use hooks::{Settlement, SettlementOutcome};
pub use job::Job;
pub use name::{JobId, Name};
pub use protocol::JobFields;
pub use queue::{Configure, ConfigureGroup, Group, IfMatch, Push, Queue, Scan};
pub use report::{
    Counters, FailedAttempt, FinalOutcome, GroupCancellation, GroupSettings, GroupStats,
    GroupStatus, JobInfo, JobOptions, NextRun, Outcome, Pushed, RecentFailures, Schedule, Settings,
    State, Stats,
};
pub use transport::Endpoint;
pub use worker::{BatchHandler, BatchOutput, Handler, Worker, WorkerSet, termination};

// What the API takes from other crates, in the versions that it uses.
pub use futures_util::future::BoxFuture;
pub use futures_util::stream::BoxStream;
pub use futures_util::{Stream, StreamExt};
pub use redis;
#[cfg(feature = "tls-no-provider")]
pub use rustls;
pub use tokio_util::sync::CancellationToken;
