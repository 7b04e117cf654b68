use harness::{Server, now_ms};

use super::{Contender, Wire, command};
use crate::load::{BATCH, Load};

/// The hand-made queue: ZADD, ZRANGEBYSCORE and ZREM, with no lease and no ack.
/// The payload is part of the member.
pub struct Polling(Wire);

impl Polling {
    pub fn new(server: &Server) -> Self {
        Self(Wire::new(server, BATCH))
    }

    /// Takes a batch of due members, and returns their due times.
    pub fn poll(&mut self) -> Vec<u64> {
        let range = command(("ZRANGEBYSCORE", "q", 0, now_ms(), "WITHSCORES", "LIMIT", 0, BATCH));
        let due: Vec<(String, u64)> = range.query(&mut self.0.conn.0).unwrap();
        let (members, times): (Vec<_>, _) = due.into_iter().unzip();
        self.0.send(&members, |members| command(("ZREM", "q", members)));
        times
    }
}

impl Contender for Polling {
    fn pid(&self) -> u32 {
        self.0.pid
    }

    fn push(&mut self, load: &Load) {
        self.0.send(&load.jobs, |jobs| {
            let now = now_ms() as u64;
            let members = jobs
                .iter()
                .map(|job| (now + job.delay, [job.id.as_bytes(), &load.payload].concat()));
            command(("ZADD", "q", Vec::from_iter(members)))
        });
    }

    fn drain(&mut self, mut jobs: usize) {
        while jobs > 0 {
            jobs -= self.poll().len();
        }
    }
}
