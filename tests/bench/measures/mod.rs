//! A file for each table.

pub mod budget;
pub mod cluster;
pub mod commands;
pub mod crowds;
pub mod group_limits;
pub mod groups;
pub mod history;
pub mod inputs;
pub mod lateness;
pub mod life;
pub mod memory;
pub mod neighbours;
pub mod operating;
pub mod prefetch;
pub mod services;
pub mod sizes;
pub mod stalls;
pub mod work;
pub mod workers;

use harness::Server;

use crate::load::{BATCH, Load};
use crate::peers::{Contender, DqRaw};

const DAY: u64 = 86_400_000;

/// Adds jobs with these numbers to the queue `q`, due at random times tomorrow.
fn add_backlog(server: &Server, numbers: std::ops::Range<usize>) {
    let mut producer = DqRaw::new(server, BATCH);
    for start in numbers.clone().step_by(100_000) {
        producer.push(&Load::standard(100_000.min(numbers.end - start)).with(|number, job| {
            (job.id, job.delay) =
                (format!("w{}", start as u64 + number), DAY + fastrand::u64(..DAY));
        }));
    }
}

/// The server's own count of the microseconds that a call of `command` took.
fn micros_a_call(server: &Server, command: &str) -> f64 {
    let stats: String = server.conn().info(&format!("cmdstat_{}", command.to_lowercase()));
    stats
        .split(',')
        .find_map(|field| field.strip_prefix("usec_per_call="))
        .unwrap()
        .parse()
        .unwrap()
}
