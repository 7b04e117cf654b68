//! Sends each batch as a transaction followed by WAIT, until a server confirms it.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use harness::{Conn, wait_until};
use indicatif::ProgressBar;
use redis::{FromRedisValue, RedisResult, Value};
use redis_dq::{Pushed, Queue, State};

use crate::history::{Event, History, Push, micros, micros_at, next_version};
use crate::stage::Stage;

/// In a cluster, each begins on another node. The last has the limits below.
pub const QUEUES: [&str; 3] = ["soak:{b}", "soak:{c}", "soak:{a}"];
pub const RATE: u64 = 5000;
pub const CONCURRENCY: u64 = 100;
/// Of each group in the last two queues.
pub const GROUP_RATE: u64 = 50;
pub const GROUP_BURST: u64 = 5;

const SERIES: &str = "series";
const BATCH: u64 = 50;
const GROUPS: u8 = 20;
const BACKLOG: u64 = 2000;

enum Action {
    Push {
        delay: Duration,
        ttl: Option<Duration>,
    },
    /// Due in an hour, but for MAXWAIT.
    Burst,
    Recur,
    /// Due now, in the group of this number. It is never replaced or cancelled.
    Grouped(u8),
    Cancel,
}

pub struct Producer {
    queue: Queue<u64>,
    nodes: Vec<String>,
    replicas: u64,
    conn: Option<Conn>,
    random: fastrand::Rng,
    history: History,
    jobs: u64,
}

pub async fn set_up(queues: &[Queue<u64>; 3]) -> Result<()> {
    queues[2].configure().rate((RATE, Duration::from_secs(1))).concurrency(CONCURRENCY).await?;
    for queue in &queues[1..] {
        queue
            .configure()
            .group_rate((GROUP_RATE, Duration::from_secs(1)))
            .group_burst(GROUP_BURST)
            .await?;
    }
    Ok(())
}

/// Waits for the workers to finish, and leaves the queues without jobs or settings.
pub async fn drain(queues: &[Queue<u64>], history: &History) -> Result<()> {
    for queue in queues {
        let series = queue.cancel(format!("{}:{SERIES}", queue.name())).await?;
        ensure!(series.is_some_and(|state| state != State::Dead), "a series has ended");
        // A job that stays is for the checker to report.
        for _ in 0..600 {
            let stats = queue.stats().await?;
            if stats.delayed + stats.due + stats.held + stats.leased == 0 {
                break;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        while let dead @ [_, ..] = &queue.list(State::Dead, 0, 1000).await?[..] {
            for job in dead {
                let (version, error) =
                    (*job.payload.as_ref().unwrap(), job.error.clone().unwrap_or_default());
                history.add(Event::Dead { version, error });
                queue.cancel(&job.id).await?;
            }
        }
        // The state of a group's rate goes by itself.
        tokio::time::sleep(Duration::from_secs(1)).await;
        queue.configure().rate(None).concurrency(None).group_rate(None).group_burst(None).await?;
    }
    Ok(())
}

impl Producer {
    pub fn new(queue: Queue<u64>, stage: &Stage, random: fastrand::Rng, history: &History) -> Self {
        let (nodes, replicas) =
            (stage.nodes().iter().map(|node| node.url()).collect(), stage.replicas());
        let mut producer =
            Self { queue, nodes, replicas, conn: None, random, history: history.clone(), jobs: 0 };
        producer.send(&[(format!("{}:{SERIES}", producer.queue.name()), Action::Recur)]);
        producer
    }

    /// Takes about a second or more, so that a fault finds it at work.
    pub fn produce(&mut self, jobs: u64, progress: &ProgressBar) {
        let batches = jobs.div_ceil(BATCH);
        let mut follow_ups = Vec::new();
        for _ in 0..batches {
            let mut batch = std::mem::take(&mut follow_ups);
            for _ in 0..BATCH {
                self.jobs += 1;
                let id = format!("{}:{}", self.queue.name(), self.jobs);
                match self.random.u8(..10) {
                    0 => batch.extend([(id.clone(), Action::Burst), (id.clone(), Action::Burst)]),
                    1 | 2 => {
                        batch.push((id, Action::Grouped(self.random.u8(..GROUPS))));
                        continue;
                    }
                    _ => batch.push((id.clone(), self.push())),
                }
                match self.random.u8(..10) {
                    0 | 1 => follow_ups.push((id, self.push())),
                    2 => follow_ups.push((id, Action::Cancel)),
                    _ => {}
                }
            }
            self.send(&batch);
            progress.inc(BATCH);
            sleep(Duration::from_secs(1) / batches as u32);
        }
    }

    fn push(&mut self) -> Action {
        let mut millis = |most| Duration::from_millis(self.random.u64(1..most));
        let (delay, ttl) = (millis(500) - Duration::from_millis(1), millis(10_000));
        Action::Push { delay, ttl: (ttl < Duration::from_secs(1)).then_some(ttl) }
    }

    fn send(&mut self, batch: &[(String, Action)]) {
        let mut first_try = true;
        wait_until("a batch is confirmed", || {
            let Some(mut conn) = self.conn.take().or_else(|| self.connect()) else { return false };
            let (pipeline, events) = self.prepare(batch);
            let replies = self.confirm(&mut conn, &pipeline).ok().flatten();
            for (index, mut event) in events.into_iter().enumerate() {
                match (&mut event, &replies) {
                    (Event::Push(push), Some(replies)) => {
                        push.confirmed = Pushed::from_redis_value_ref(&replies[index])
                            .unwrap()
                            .due
                            .map(micros_at);
                    }
                    // A second cancel writes nothing, so WAIT says nothing of the first.
                    (Event::Cancel { confirmed, .. }, Some(_)) if first_try => {
                        *confirmed = Some(micros())
                    }
                    _ => {}
                }
                self.history.add(event);
            }
            (first_try, self.conn) = (false, replies.is_some().then_some(conn));
            self.conn.is_some()
        });
    }

    /// To a node that takes writes for the queue, and has its replica.
    fn connect(&mut self) -> Option<Conn> {
        sleep(Duration::from_millis(20));
        self.nodes.rotate_left(1);
        let mut conn = Conn::open_within(&self.nodes[0], Duration::from_secs(1)).ok()?;
        conn.try_get::<()>(format!("DQ.CONFIG {}", self.queue.name())).ok()?;
        (conn.try_get::<u64>(format!("WAIT {} 100", self.replicas)).ok()? >= self.replicas)
            .then_some(conn)
    }

    fn prepare(&self, batch: &[(String, Action)]) -> (redis::Pipeline, Vec<Event>) {
        let (mut pipeline, now) = (redis::pipe(), micros());
        pipeline.atomic();
        let events = batch.iter().map(|(id, action)| {
            let version = next_version();
            let mut event = Push { id: id.clone(), version, ..Push::default() };
            let push = self.queue.push(&version).id(id).backoff(Duration::from_millis(50));
            let push = match *action {
                Action::Push { delay, ttl } => {
                    event.earliest = now + delay.as_micros() as u64;
                    event.ttl = ttl.map(|ttl| ttl.as_micros() as u64);
                    ttl.into_iter().fold(push.delay(delay), redis_dq::Push::ttl)
                }
                Action::Burst => {
                    push.delay(Duration::from_hours(1)).max_wait(Duration::from_millis(200))
                }
                Action::Recur => push.every(Duration::from_micros(*event.every.insert(50_000))),
                Action::Grouped(number) => {
                    push.group(event.group.insert(format!("{}:{number}", self.queue.name())))
                }
                Action::Cancel => {
                    pipeline.cmd("DQ.CANCEL").arg(self.queue.name()).arg(id);
                    return Event::Cancel { id: id.clone(), confirmed: None };
                }
            };
            pipeline.add_command(push.into_command().unwrap());
            Event::Push(event)
        });
        let events = events.collect();
        (pipeline, events)
    }

    /// The replies, if the replica has the batch. Holds back while the workers are behind.
    fn confirm(&self, conn: &mut Conn, batch: &redis::Pipeline) -> RedisResult<Option<Vec<Value>>> {
        let replies = batch.query(&mut conn.0)?;
        let replicas: u64 = conn.try_get(format!("WAIT {} 500", self.replicas))?;
        let stats = conn.try_get::<redis_dq::Stats>(format!("DQ.STATS {}", self.queue.name()));
        if stats.is_ok_and(|stats| stats.due + stats.held > BACKLOG) {
            sleep(Duration::from_millis(50));
        }
        Ok((replicas >= self.replicas).then_some(replies))
    }
}
