//! Starts real servers with the module loaded, and talks to them.
//!
//! `DQ_SERVER` names the server program (default: `redis-server` on the PATH), and `DQ_MODULE`
//! the library to load (default: the release build, made on first use). `DQ_IO_THREADS` sets
//! `io-threads` on every server.

mod clock;
mod cluster;
mod connection;
mod dashboard;
mod migration;
mod port;
mod programs;
mod progress;
mod relay;
mod sentinel;
mod server;
mod uninterrupted;
mod valgrind;
mod wait;

pub use cluster::Cluster;
pub use connection::{Conn, Job, command, words};
pub use dashboard::Dashboard;
pub use migration::Migration;
pub use port::Port;
pub use programs::{cargo, cli_program, dq, module_path, server_program, workspace_root};
pub use progress::progress_bar;
pub use relay::Relay;
pub use sentinel::Sentinel;
pub use server::{Builder, Server};
pub use wait::{SLACK_MS, WAIT_TIMEOUT, now_ms, wait_until};
