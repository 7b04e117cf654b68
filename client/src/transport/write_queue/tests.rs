use std::io;

use redis::RedisResult;
use tokio::sync::oneshot::Receiver;

use super::sender::finish_batch;
use super::*;
use crate::Error;

/// Writes merge if their names start with `push`. One that starts with `once` cannot repeat.
impl Write for &'static str {
    fn can_repeat(&self) -> bool {
        !self.starts_with("once")
    }

    fn can_merge(&self, next: &Self) -> bool {
        self.starts_with("push") && next.starts_with("push")
    }

    fn encode(key: &str, writes: &[&Self]) -> Cmd {
        redis::cmd(key).arg(writes).take()
    }
}

type TestQueue = Queue<&'static str>;

fn push_all(queue: &mut TestQueue, names: &'static str) -> Vec<Receiver<Result<Reply>>> {
    names.split(' ').map(|name| queue.push(name, None)).collect()
}

/// The commands that may be sent now, with `+` between merged writes.
fn drain(queue: &mut TestQueue, may_merge: bool) -> String {
    let batches = std::iter::repeat_with(|| queue.take_batch(may_merge));
    let join = |batch: Vec<queue::Pending<&str>>| {
        Vec::from_iter(batch.iter().map(|it| it.write)).join("+")
    };
    Vec::from_iter(batches.take_while(|batch| !batch.is_empty()).map(join)).join(" ")
}

fn parse_reply(text: &str) -> RedisResult<Value> {
    match redis::parse_redis_value(text.as_bytes()).unwrap() {
        Value::ServerError(error) => Err(error.into()),
        value => Ok(value),
    }
}

fn lose_reply() -> RedisResult<Value> {
    Err(io::Error::from(io::ErrorKind::ConnectionReset).into())
}

#[test]
fn only_adjacent_writes_merge_and_abandoned_ones_are_skipped() {
    for (may_merge, expected) in
        [(true, "push1+push3 cancel push4"), (false, "push1 push3 cancel push4")]
    {
        let mut queue = Queue::new();
        let mut replies = push_all(&mut queue, "push1 push2 push3 cancel push4");
        replies.remove(1);
        assert_eq!(drain(&mut queue, may_merge), expected);
        assert!(queue.is_empty());
    }
}

#[test]
fn a_reservation_keeps_its_position_until_it_is_released() {
    let mut queue = Queue::new();
    let mut replies = push_all(&mut queue, "a");
    let [first, second] = [queue.reserve(), queue.reserve()];
    replies.extend(push_all(&mut queue, "z"));
    replies.push(queue.push("second", Some(second)));
    replies.push(queue.push("first1", Some(first)));
    assert_eq!(drain(&mut queue, true), "a first1");
    replies.push(queue.push("first2", Some(first)));
    queue.release(second);
    assert_eq!(drain(&mut queue, true), "first2");
    queue.release(first);
    assert_eq!(drain(&mut queue, true), "second z");
}

#[test]
fn requeued_writes_keep_their_order_and_know_whether_they_may_have_run() {
    let mut queue = Queue::new();
    let replies = push_all(&mut queue, "rejected accepted lost unsent");
    let sent = [parse_reply("-TRYAGAIN x\r\n"), Ok(Value::Okay), lose_reply()];
    for (batch, reply) in sent.map(|reply| (queue.take_batch(true), reply)).into_iter().rev() {
        queue.requeue(batch, &reply);
    }
    for (mut reply, is_repeated) in replies.into_iter().zip([false, true, true, false]) {
        finish_batch(queue.take_batch(true), Ok(Value::Okay));
        assert_eq!(reply.try_recv().unwrap().unwrap().is_repeated, is_repeated);
    }
}

#[test]
fn a_write_that_may_have_run_is_never_reported_as_rejected() {
    let mut queue = Queue::new();
    let mut replies = push_all(&mut queue, "once push");
    for batch in [queue.take_batch(true), queue.take_batch(true)] {
        queue.requeue(batch, &lose_reply());
    }
    finish_batch(queue.take_batch(true), parse_reply("-OOM x\r\n"));
    assert!(queue.is_empty());
    assert!(replies.iter_mut().all(|it| matches!(it.try_recv(), Ok(Err(Error::Unavailable(_))))));
}

#[test]
fn each_merged_write_gets_its_own_reply() {
    let mut queue = Queue::new();
    let mut replies = push_all(&mut queue, "push1 push2");
    finish_batch(queue.take_batch(true), parse_reply("*2\r\n:7\r\n-FULL x\r\n"));
    assert_eq!(replies[0].try_recv().unwrap().unwrap().parse::<u8>().unwrap(), 7);
    assert!(matches!(replies[1].try_recv(), Ok(Err(Error::Full))));
}
