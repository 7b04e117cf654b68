use std::ffi::CStr;

use super::Command;
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Arg, Rights, Spec, Str};
use crate::queue::State;

pub struct Cancel;

impl Command for Cancel {
    const SPEC: Spec = Spec {
        name: c"dq.cancel",
        since: c"0.1.0",
        summary: c"Removes jobs from a delay queue, and says which state each was in.",
        complexity: c"O(log N) for each id, with N jobs in the queue",
        flags: "fast",
        rights: Rights::Write,
        arity: -3,
        positional: &[Arg::text(c"id").repeated()],
        options: &[],
    };
    type Reply = Vec<Option<&'static CStr>>;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        operation.remove_from(key, |store| {
            store.check_partition_ids(args)?;
            Ok(args.iter().map(|id| store.cancel(id).map(State::name)).collect())
        })
    }
}
