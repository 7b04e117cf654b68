//! POP and UNBLOCK, and what a holder says: ACK, NACK and EXTEND.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher, RandomState};
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use futures_util::future::try_join_all;
use redis::{Cmd, FromRedisValue};

use super::values::{Parsed, millis, time};
use super::{Key, MAX_JOBS};
use crate::transport::{ConnectionClass, ReplyReader, parse_number};
use crate::{Failure, FailureKind, Headers, JobId, Name, Result, State};

/// The server keeps no more, and closes the connection on a command that is too large.
const MAX_ERROR_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Hold {
    /// For this long, or else the queue's `lease`.
    Lease(Option<Duration>),
    NoAck,
}

/// What one POP asks for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct PopRequest {
    pub count: usize,
    pub prefetch: usize,
    pub wait: Duration,
    pub hold: Hold,
}

pub(crate) struct Delivery {
    pub receipt: Receipt,
    pub payload: Vec<u8>,
    pub due: SystemTime,
    pub group: Option<Name>,
    pub headers: Headers,
}

impl Delivery {
    /// Of its payload and headers.
    pub fn count_bytes(&self) -> usize {
        self.payload.len() + self.headers.count_bytes()
    }
}

/// All that it takes to settle a delivery, or to name it in a log. It is cheap to clone.
#[derive(Clone)]
pub(crate) struct Receipt(Arc<ReceiptFields>);

pub(crate) struct ReceiptFields {
    pub key: Key,
    pub id: JobId,
    pub attempt: u64,
    pub max_attempts: u64,
    /// The duration that the lease was given. Zero with NOACK.
    pub lease: Duration,
    /// Empty with NOACK.
    text: Vec<u8>,
    /// The application has taken the ack, to send it itself.
    has_ack_command: AtomicBool,
}

impl Deref for Receipt {
    type Target = ReceiptFields;

    fn deref(&self) -> &ReceiptFields {
        &self.0
    }
}

impl PartialEq for Receipt {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Receipt {}

impl Hash for Receipt {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.text.hash(hasher);
    }
}

impl fmt::Debug for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "\"{}\"", self.text.escape_ascii())
    }
}

/// A name for one POP, which is also the holder of its jobs. The host and the process id lead an
/// operator to it. Containers can share both, so the rest starts at random.
pub(crate) fn pop_name() -> String {
    static PROCESS: LazyLock<(String, AtomicU32)> = LazyLock::new(|| {
        let name = format!("{}:{}", gethostname::gethostname().display(), std::process::id());
        (name, AtomicU32::new(RandomState::new().hash_one(()) as u32))
    });
    let (process, count) = &*PROCESS;
    format!("{process}:{:08x}", count.fetch_add(1, Relaxed))
}

impl PopRequest {
    /// `name` is what [`Key::unblock`] knows the POP by.
    pub fn command(self, keys: &[Key], name: &str) -> Cmd {
        let mut command = keys[0].command("DQ.POP");
        command.arg(("NAME", name, "MAP", "COUNT", self.count.min(MAX_JOBS)));
        if self.prefetch > 0 {
            command.arg(("PREFETCH", self.prefetch));
        }
        if !self.wait.is_zero() {
            command.arg(("BLOCK", millis(self.wait)));
        }
        match self.hold {
            Hold::Lease(lease) => command.arg(lease.map(|lease| ("LEASE", millis(lease)))),
            Hold::NoAck => command.arg("NOACK"),
        };
        if keys.len() > 1 {
            command.arg("OR");
        }
        for key in &keys[1..] {
            command.arg(&*key.name);
        }
        command
    }
}

/// Parses a POP's reply. `None` if the queues have nothing; no jobs if the caller should pop again.
pub(crate) fn parse_deliveries(reply: &[u8], keys: &[Key]) -> Parsed<Option<Vec<Delivery>>> {
    let mut reader = ReplyReader(reply);
    let Some(job_count) = reader.read_length() else { return Ok(None) };
    let mut deliveries = Vec::with_capacity(job_count);
    for _ in 0..job_count {
        let delivery = parse_delivery(&mut reader, keys);
        deliveries.push(delivery.ok_or("DQ.POP replied with an invalid job")?);
    }
    Ok(Some(deliveries))
}

fn parse_delivery(reader: &mut ReplyReader, keys: &[Key]) -> Option<Delivery> {
    let [mut id, mut payload, mut receipt, mut queue, mut group] = [None; _];
    let [mut attempt, mut max_attempts, mut due, mut lease] = [None; _];
    let mut headers = Headers::default();
    for _ in 0..reader.read_length()? / 2 {
        let name = reader.read_bytes()?;
        if name == b"headers" {
            headers = Headers::from_redis_value(reader.read_value()?).ok()?;
            continue;
        }
        let value = reader.read_bytes();
        match name {
            b"id" => id = value,
            b"payload" => payload = value,
            b"receipt" => receipt = value,
            b"queue" => queue = value,
            b"group" => group = value,
            b"attempt" => attempt = value.and_then(parse_number),
            b"max_attempts" => max_attempts = value.and_then(parse_number),
            b"due" => due = value.and_then(parse_number),
            b"lease" => lease = value.and_then(parse_number),
            _ => {}
        }
    }
    let receipt = ReceiptFields {
        key: keys.iter().find(|key| Some(key.name.as_bytes()) == queue)?.clone(),
        id: Name::new(id?),
        attempt: attempt?,
        max_attempts: max_attempts?,
        lease: Duration::from_millis(lease.unwrap_or_default()),
        text: receipt.unwrap_or_default().into(),
        has_ack_command: AtomicBool::new(false),
    };
    Some(Delivery {
        receipt: Receipt(Arc::new(receipt)),
        payload: payload?.into(),
        due: time(due?),
        group: group.map(Name::new),
        headers,
    })
}

impl Key {
    /// Whether a POP of that name was blocked.
    pub async fn unblock(&self, name: &str) -> Result<bool> {
        self.call(ConnectionClass::Urgent, self.command("DQ.UNBLOCK").arg(name).take()).await
    }
}

impl Receipt {
    pub fn ack_command(&self) -> Cmd {
        self.has_ack_command.store(true, Relaxed);
        self.key.command("DQ.ACK").arg(&self.text).take()
    }

    pub fn has_ack_command(&self) -> bool {
        self.has_ack_command.load(Relaxed)
    }

    /// Returns the job's new state, and whether its run has failed for good.
    pub async fn nack(&self, failure: &Failure) -> Result<Option<(State, bool)>> {
        let mut command = self.key.command("DQ.NACK");
        command.arg(&self.text).arg("WITHOUTCOME");
        let text = failure.text();
        let error = ("ERROR", &text[..text.floor_char_boundary(MAX_ERROR_BYTES)]);
        match failure.kind() {
            FailureKind::Retry => command.arg(error),
            FailureKind::RetryAfter(delay) => command.arg(error).arg(("DELAY", millis(delay))),
            FailureKind::Postpone(delay) => command.arg(failure.source().map(|_| error)).arg((
                "RELEASE",
                "DELAY",
                millis(delay),
            )),
            FailureKind::Permanent => command.arg(error).arg("DEAD"),
        };
        let reply: Option<(State, String)> =
            self.key.call(ConnectionClass::Urgent, command).await?;
        Ok(reply.map(|(state, outcome)| (state, outcome == "dead")))
    }
}

/// `None` unless one command can ack them all.
pub(crate) fn ack_command(receipts: &[Receipt]) -> Option<Cmd> {
    let key = &receipts.first()?.key;
    if receipts.len() > MAX_JOBS || receipts.iter().any(|receipt| receipt.key.name != key.name) {
        return None;
    }
    let mut command = key.command("DQ.ACK");
    for receipt in receipts {
        command.arg(&receipt.text);
    }
    Some(command)
}

/// Says of each receipt whether it still worked.
pub(crate) async fn ack(receipts: &[Receipt]) -> Result<Vec<bool>> {
    call_with_receipts("DQ.ACK", |_| None, receipts).await
}

/// Extends each lease by `lease`, or else by its own duration. Returns whether each receipt worked.
pub(crate) async fn extend(lease: Option<Duration>, receipts: &[Receipt]) -> Result<Vec<bool>> {
    let get_lease = |receipt: &Receipt| Some(millis(lease.unwrap_or(receipt.lease)));
    call_with_receipts("DQ.EXTEND", get_lease, receipts).await
}

/// One command for each queue and argument, and for each thousand, so that none stalls the server.
async fn call_with_receipts(
    name: &str,
    get_argument: impl Fn(&Receipt) -> Option<u64>,
    receipts: &[Receipt],
) -> Result<Vec<bool>> {
    let queue = |index: usize| (&*receipts[index].key.name, get_argument(&receipts[index]));
    let mut by_queue: Vec<usize> = (0..receipts.len()).collect();
    by_queue.sort_by_key(|&index| queue(index));

    let (mut batches, mut replies) = (Vec::new(), Vec::new());
    for own in by_queue.chunk_by(|&one, &next| queue(one) == queue(next)) {
        for batch in own.chunks(MAX_JOBS) {
            let key = &receipts[batch[0]].key;
            let mut command = key.command(name);
            command.arg(get_argument(&receipts[batch[0]]));
            for &index in batch {
                command.arg(&receipts[index].text);
            }
            batches.push(batch);
            replies.push(key.call::<Vec<bool>>(ConnectionClass::Urgent, command));
        }
    }
    let mut worked = vec![false; receipts.len()];
    for (batch, reply) in batches.into_iter().zip(try_join_all(replies).await?) {
        batch.iter().zip(reply).for_each(|(&index, has_worked)| worked[index] = has_worked);
    }
    Ok(worked)
}
