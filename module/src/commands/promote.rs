use std::ffi::CStr;

use super::Command;
use super::args::{FORCE, IF_MATCH};
use super::options::Options;
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Arg, Rights, Spec, Str};
use crate::queue::State;

pub struct Promote;

impl Command for Promote {
    const SPEC: Spec = Spec {
        name: c"dq.promote",
        since: c"0.3.0",
        summary: c"Makes a delayed job due now, and keeps its attempts and its group's order.",
        complexity: c"O(log N) for N jobs in the queue",
        flags: "fast",
        rights: Rights::Write,
        arity: -3,
        positional: &[Arg::text(c"id")],
        options: &[FORCE, IF_MATCH],
    };
    type Reply = Option<&'static CStr>;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let given = Options::parse(&args[1..], Self::SPEC.options, ", after one id")?;
        operation.write(key, |store| {
            store.check_partition_ids(&args[..1])?;
            store.check_etag(&args[0], given.raw(&IF_MATCH))?;
            Ok(store.promote_job(&args[0], given.has(&FORCE)).map(State::name))
        })
    }
}
