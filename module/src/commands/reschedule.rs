use std::ffi::CStr;

use super::Command;
use super::args::{self, FORCE, IF_MATCH};
use super::options::Options;
use crate::engine::Operation;
use crate::error::{Result, invalid};
use crate::host::{Arg, Rights, Spec, Str};
use crate::queue::State;

pub struct Reschedule;

impl Command for Reschedule {
    const SPEC: Spec = Spec {
        name: c"dq.reschedule",
        since: c"0.1.0",
        summary: c"Gives a waiting or dead job a new time, and starts its attempts over.",
        complexity: c"O(log N) for N jobs in the queue",
        flags: "fast",
        rights: Rights::Write,
        arity: -3,
        positional: &[Arg::text(c"id")],
        options: &[args::WHEN, FORCE, IF_MATCH],
    };
    type Reply = Option<&'static CStr>;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let given = Options::parse(&args[1..], Self::SPEC.options, "")?;
        let (due, _) = args::due(&given, operation.now)?
            .ok_or_else(|| invalid!("give the new time with DELAY or AT"))?;
        operation.write(key, |store| {
            store.check_partition_ids(&args[..1])?;
            store.check_etag(&args[0], given.raw(&IF_MATCH))?;
            Ok(store.reschedule(&args[0], due, given.has(&FORCE))?.map(State::name))
        })
    }
}
