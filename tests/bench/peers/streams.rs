use harness::Server;

use super::{Contender, Wire, bytes, command, items};
use crate::load::Load;

/// It has no delays, and no command that adds many entries.
pub struct Streams {
    producer: Wire,
    consumer: Wire,
}

impl Streams {
    pub fn new(server: &Server, per_command: usize) -> Self {
        Self { producer: Wire::new(server, 1), consumer: Wire::new(server, per_command) }
    }
}

impl Contender for Streams {
    fn pid(&self) -> u32 {
        self.producer.pid
    }

    fn push(&mut self, load: &Load) {
        self.producer.conn.run("XGROUP CREATE q g 0 MKSTREAM");
        self.producer.send(&load.jobs, |_| command(("XADD", "q", "*", "p", &load.payload)));
    }

    fn drain(&mut self, jobs: usize) {
        let read =
            |count| command(("XREADGROUP", "GROUP", "g", "c", "COUNT", count, "STREAMS", "q", ">"));
        let ids = |streams| {
            let entries = items(items(items(streams).remove(0)).remove(1));
            entries.into_iter().map(|entry| bytes(items(entry).swap_remove(0))).collect()
        };
        self.consumer
            .drain(jobs, read, ids, |ids| command(("XACKDEL", "q", "g", "IDS", ids.len(), ids)));
    }
}
