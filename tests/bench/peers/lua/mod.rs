use harness::Server;

use super::{Contender, Wire, command, receipts};
use crate::load::Load;

const KEYS: (u8, &str, &str) = (2, "q", "q:dq{q}");

/// The three scripts beside this file.
pub struct Lua {
    wire: Wire,
    hashes: [String; 3],
}

impl Lua {
    pub fn new(server: &Server, per_command: usize) -> Self {
        let mut wire = Wire::new(server, per_command);
        let hashes = [include_str!("push.lua"), include_str!("pop.lua"), include_str!("ack.lua")]
            .map(|script| command(("SCRIPT", "LOAD", script)).query(&mut wire.conn.0).unwrap());
        Self { wire, hashes }
    }
}

impl Contender for Lua {
    fn pid(&self) -> u32 {
        self.wire.pid
    }

    fn push(&mut self, load: &Load) {
        self.wire.send(&load.jobs, |jobs| {
            let jobs = Vec::from_iter(jobs.iter().map(|job| (&job.id, job.delay, &load.payload)));
            command(("EVALSHA", &self.hashes[0], KEYS, jobs))
        });
    }

    fn drain(&mut self, jobs: usize) {
        let [_, pop, ack] = &self.hashes;
        let pop = |count| command(("EVALSHA", pop, KEYS, count, 30_000, 20));
        self.wire.drain(jobs, pop, receipts, |receipts| command(("EVALSHA", ack, KEYS, receipts)));
    }
}
