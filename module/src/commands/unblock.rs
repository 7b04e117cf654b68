use super::Command;
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Arg, Rights, Spec, Str};

pub struct Unblock;

impl Command for Unblock {
    const SPEC: Spec = Spec {
        name: c"dq.unblock",
        since: c"0.1.0",
        summary: c"Ends the wait of a blocked DQ.POP that has this NAME, as if it had timed out.",
        complexity: c"O(W) for W clients blocked on the queue",
        flags: "",
        rights: Rights::Write,
        arity: 3,
        positional: &[Arg::text(c"name")],
        options: &[],
    };
    type Reply = u64;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        Ok(operation.unblock(key, &args[0]).into())
    }
}
