use smallvec::SmallVec;

use super::{Command, args};
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Arg, Rights, Spec, Str};

pub struct Ack;

impl Command for Ack {
    const SPEC: Spec = Spec {
        name: c"dq.ack",
        since: c"0.1.0",
        summary: c"Settles deliveries as done.",
        complexity: c"O(log N) for each receipt, with N jobs in the queue",
        flags: "fast",
        rights: Rights::Write,
        arity: -3,
        positional: &[Arg::text(c"receipt").repeated()],
        options: &[],
    };
    type Reply = SmallVec<u64, 4>;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let receipts = args::receipts(args)?;
        operation.remove_from(key, |store| {
            Ok(receipts.iter().map(|receipt| store.ack(receipt).into()).collect())
        })
    }
}
