use super::Command;
use super::job_map::{self, PAYLOAD};
use super::options::Options;
use super::reply::Map;
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Arg, Rights, Spec, Str};

pub struct Get;

impl Command for Get {
    const SPEC: Spec = Spec {
        name: c"dq.get",
        since: c"0.1.0",
        summary: c"Shows one job: its state, payload, due time, attempts and last error.",
        complexity: c"O(1)",
        flags: "fast",
        rights: Rights::Read,
        arity: -3,
        positional: &[Arg::text(c"id")],
        options: &[PAYLOAD],
    };
    type Reply = Option<Map>;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let given = Options::parse(&args[1..], Self::SPEC.options, ", after one id")?;
        let view = job_map::parse_view(&given)?;
        operation.read(key, |store| {
            store.check_partition_ids(&args[..1])?;
            let row = store.row(args[0].clone());
            Ok(row.job(store.now).map(|job| job_map::show(store, &row, &job, view)))
        })?
    }
}
