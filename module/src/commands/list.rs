use super::job_map::{self, PAYLOAD};
use super::options::{Options, parse_argument};
use super::reply::Map;
use super::{Command, args};
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Arg, Rights, Spec, Str};
use crate::queue::parse::count;
use crate::store::MAX_JOBS;

const DEFAULT_COUNT: u64 = 10;

const LIMIT: Arg = Arg::all_of(c"limit", &[Arg::integer(c"offset"), Arg::integer(c"count")])
    .after(c"LIMIT")
    .optional();

pub struct List;

impl Command for List {
    const SPEC: Spec = Spec {
        name: c"dq.list",
        since: c"0.1.0",
        summary: c"Shows the jobs in one state, such as the dead ones with their errors.",
        complexity: c"O(log N + M) for M jobs returned and N in the queue, at any offset",
        flags: "",
        rights: Rights::Read,
        arity: -3,
        positional: &[args::STATE],
        options: &[LIMIT, PAYLOAD],
    };
    type Reply = Vec<Map>;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let state = args::parse_state(&args[0], Self::SPEC.positional)?;
        let given = Options::parse(&args[1..], Self::SPEC.options, "")?;
        let view = job_map::parse_view(&given)?;
        let (offset, limit) = match given.values(&LIMIT) {
            Some([offset, limit]) => (
                parse_argument("LIMIT's offset", offset, count)?,
                parse_argument("LIMIT's count", limit, count)?,
            ),
            _ => (0, DEFAULT_COUNT),
        };

        operation.read(key, |store| {
            let (mut jobs, limit) = (Vec::new(), MAX_JOBS.min(limit as usize));
            if limit > 0 {
                store.list(state, offset as usize, |store, row| {
                    let job = row.job(store.now);
                    jobs.extend(job.map(|job| job_map::show(store, row, &job, view)));
                    jobs.len() < limit && store.budget.has_room_for_bytes()
                });
            }
            jobs
        })
    }
}
