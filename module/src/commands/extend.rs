use super::options::parse_argument;
use super::{Command, args};
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Arg, Rights, Spec, Str};
use crate::queue::parse::positive_duration;

pub struct Extend;

impl Command for Extend {
    const SPEC: Spec = Spec {
        name: c"dq.extend",
        since: c"0.1.0",
        summary: c"Makes leases end a given time from now.",
        complexity: c"O(log N) for each receipt, with N jobs in the queue",
        flags: "fast",
        rights: Rights::Write,
        arity: -4,
        positional: &[Arg::text(c"duration"), Arg::text(c"receipt").repeated()],
        options: &[],
    };
    type Reply = Vec<u64>;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let lease = parse_argument("the lease", &args[0], positive_duration)?;
        let receipts = args::receipts(&args[1..])?;
        operation.write(key, |store| {
            Ok(receipts.iter().map(|receipt| store.extend(receipt, lease).into()).collect())
        })
    }
}
