use super::Command;
use super::args::{self, IDS};
use super::options::Options;
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Arg, Rights, Spec, Str};
use crate::queue::State;
use crate::queue::parse::positive_count;

const COUNT: Arg = Arg::integer(c"count").after(c"COUNT");

pub struct Redrive;

impl Command for Redrive {
    const SPEC: Spec = Spec {
        name: c"dq.redrive",
        since: c"0.1.0",
        summary: c"Makes dead jobs due again with all their attempts, up to 1,000 a call.",
        complexity: c"O(M log N) for M jobs moved and N in the queue",
        flags: "",
        rights: Rights::Write,
        arity: -2,
        positional: &[],
        options: &[Arg::one_of(c"which", &[COUNT, IDS]).optional()],
    };
    type Reply = [u64; 2];

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let given = Options::parse(args, Self::SPEC.options, "")?;
        let limit = given.get(&COUNT, positive_count)?.map_or(usize::MAX, |count| count as usize);
        let ids = args::ids(&given)?;
        operation.write(key, |store| {
            store.check_partition_ids(ids.unwrap_or_default())?;
            let moved = match ids {
                Some(ids) => store.redrive_ids(ids),
                None => store.redrive(limit),
            };
            Ok([moved as u64, store.count(State::Dead) as u64])
        })
    }
}
