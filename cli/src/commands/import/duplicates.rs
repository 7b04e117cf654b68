//! Finds an id that is twice in a file, in bounded memory.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;

use anyhow::Result;

use super::line::JobLine;
use crate::commands::spool::Spool;
use crate::exit::reject_line;
use crate::{terminal, text};

/// More ids are compared in several passes.
const MAX_IDS_PER_PASS: u64 = 1 << 20;

pub struct Duplicates {
    /// For each job, the hashes of its id and group, its line number, and whether it is from an export.
    records: Spool,
    count: u64,
    hasher: RandomState,
}

impl Duplicates {
    pub fn new() -> io::Result<Self> {
        Ok(Self { records: Spool::new()?, count: 0, hasher: RandomState::new() })
    }

    pub fn add(&mut self, job: &JobLine, line_number: u64) -> io::Result<()> {
        self.count += 1;
        let [id, group] = ["id", "group"].map(|name| self.hasher.hash_one(job.get(name)));
        let record = [id, group, line_number, job.is_exported.into()];
        self.records.push(record.map(u64::to_le_bytes).as_flattened())
    }

    /// A repeat is an error. But an export of a busy queue can have a job twice, and gets a note.
    /// In an export of partitions, an id can be in several groups: `keeps_partitions` says whether those stay apart.
    pub fn check(mut self, keeps_partitions: bool) -> Result<()> {
        let (pass_count, mut repeat_count, mut repeat) =
            (self.count.div_ceil(MAX_IDS_PER_PASS), 0, None);
        for pass in 0..pass_count {
            let mut first_lines = HashMap::new();
            for batch in self.records.read_batches(1000)? {
                for record in batch? {
                    let [hash, group, number, is_exported] =
                        [0, 1, 2, 3].map(|index| u64::from_le_bytes(record.as_chunks().0[index]));
                    if hash % pass_count != pass {
                        continue;
                    }
                    let (first, first_group) = *first_lines.entry(hash).or_insert((number, group));
                    let is_other_job = group != first_group && is_exported == 1;
                    match first {
                        first if first == number || is_other_job && keeps_partitions => {}
                        first if is_other_job => {
                            let reason = format_args!(
                                "line {first} has its id in another group, and one job could replace the other: change the id, or import a whole export with its count of partitions"
                            );
                            return Err(reject_line(number, reason).into());
                        }
                        first if is_exported == 0 => {
                            return Err(reject_line(
                                number,
                                format_args!("its id is a duplicate of that of line {first}"),
                            )
                            .into());
                        }
                        first => {
                            (repeat_count, repeat) =
                                (repeat_count + 1, repeat.or(Some((number, first))))
                        }
                    }
                }
            }
        }
        if let Some((number, first)) = repeat {
            let count = text::counted(repeat_count, "duplicate id");
            terminal::note(format!(
                "The file has {count}, as on lines {first} and {number}. The first of each is used."
            ));
        }
        Ok(())
    }
}
