//! A driver for each queue that is measured, DQ included.

mod beanstalkd;
mod dq_client;
mod dq_raw;
mod external;
mod lua;
mod polling;
mod streams;

use harness::{Conn, Server};
use redis::{Cmd, Value};

pub use beanstalkd::Beanstalkd;
pub use dq_client::DqClient;
pub use dq_raw::DqRaw;
pub use external::ExternalQueue;
pub use lua::Lua;
pub use polling::Polling;
pub use streams::Streams;

use crate::load::{BATCH, Handler, Load};

/// Handlers at once, in each queue's worker.
pub const CONCURRENCY: usize = 300;

pub trait Contender {
    /// The server's process.
    fn pid(&self) -> u32;

    fn push(&mut self, load: &Load);

    /// Pops and acks so many due jobs.
    fn drain(&mut self, jobs: usize);

    /// Waits for the worker of the last drain to shut down, which is not part of the work.
    fn wait_until_stopped(&mut self) {}

    /// The delay that it really uses.
    fn rounded(&self, delay: u64) -> u64 {
        delay
    }
}

/// A client library, used as a service uses it.
pub trait Service {
    /// Each task pushes a job, waits for the answer, and pushes the next.
    fn push_each(&mut self, jobs: usize, tasks: usize, delay: u64);

    /// Runs a worker until so many jobs have succeeded.
    fn drain_with(&mut self, jobs: usize, slots: usize, handler: Handler);
}

/// A connection that sends [`BATCH`] jobs a round trip, `per_command` of them in each command.
pub struct Wire {
    pub conn: Conn,
    pid: u32,
    per_command: usize,
}

impl Wire {
    pub fn new(server: &Server, per_command: usize) -> Self {
        Self { conn: server.conn(), pid: server.pid(), per_command }
    }

    /// Returns every command's reply.
    pub fn send<T>(&mut self, items: &[T], mut command: impl FnMut(&[T]) -> Cmd) -> Vec<Value> {
        let mut replies = Vec::new();
        for round in items.chunks(BATCH) {
            let mut pipeline = redis::pipe();
            round
                .chunks(self.per_command)
                .for_each(|items| _ = pipeline.add_command(command(items)));
            replies.append(&mut pipeline.query(&mut self.conn.0).unwrap());
        }
        replies
    }

    /// Pops with the command that `pop` makes for a count, and acks what `receipts` finds in its
    /// reply, until so many jobs are done.
    pub fn drain(
        &mut self,
        mut jobs: usize,
        pop: impl Fn(usize) -> Cmd,
        receipts: impl Fn(Value) -> Vec<Vec<u8>>,
        ack: impl Fn(&[Vec<u8>]) -> Cmd,
    ) {
        while jobs > 0 {
            let popped = self.send(&[(); BATCH][..jobs.min(BATCH)], |slots| pop(slots.len()));
            let receipts: Vec<_> = popped.into_iter().flat_map(&receipts).collect();
            let acks = self.send(&receipts, &ack);
            let acked =
                acks.into_iter().flat_map(items).filter(|ack| *ack == Value::Int(1)).count();
            assert!(acked == receipts.len() && acked > 0, "{acked} of {} acked", receipts.len());
            jobs -= acked;
        }
    }
}

pub fn items(array: Value) -> Vec<Value> {
    array.into_sequence().unwrap()
}

pub fn bytes(string: Value) -> Vec<u8> {
    redis::from_redis_value(string).unwrap()
}

/// From a reply in the shape of DQ.POP's.
pub fn receipts(popped: Value) -> Vec<Vec<u8>> {
    items(popped).into_iter().map(|job| bytes(items(job).swap_remove(2))).collect()
}

pub fn command(args: impl redis::ToRedisArgs) -> Cmd {
    Cmd::new().arg(args).take()
}
