use std::ffi::CStr;

use super::job_fields::HeaderBuffers;
use super::options::{Options, parse_argument};
use super::{Command, job_fields};
use crate::engine::Operation;
use crate::error::{Error, Result, invalid};
use crate::host::{Arg, Rights, Spec, Str};
use crate::queue::Outcome;
use crate::queue::parse::positive_count;
use crate::store::MAX_JOBS;

const DRY_RUN: Arg = Arg::keyword(c"DRYRUN").optional();
const JOB: &[Arg] = &[Arg::integer(c"field-count"), Arg::text(c"name-and-value").repeated()];
const JOBS: Arg = Arg::all_of(c"job", JOB).after(c"JOBS").repeated();

pub struct Restore;

impl Command for Restore {
    const SPEC: Spec = Spec {
        name: c"dq.restore",
        since: c"0.3.0",
        summary: c"Adds up to 1,000 jobs in any state, from the fields that DQ.SCAN shows.",
        complexity: c"O(M log N) for M jobs restored and N in the queue",
        flags: "deny-oom",
        rights: Rights::Write,
        arity: -3,
        positional: &[],
        options: &[DRY_RUN, JOBS],
    };
    type Reply = Vec<Option<&'static CStr>>;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let given = Options::parse(args, Self::SPEC.options, "")?;
        let mut args = given
            .values(&JOBS)
            .filter(|args| !args.is_empty())
            .ok_or_else(|| invalid!("JOBS needs at least one job after it"))?;
        let (config, mut job_fields) = (&operation.engine.config, Vec::new());
        let name_job = |index: usize, error| match error {
            Error::Invalid(reason) => invalid!("job {}: {reason}", index + 1),
            other => other,
        };
        while !args.is_empty() {
            if job_fields.len() == MAX_JOBS {
                return Err(invalid!(
                    "JOBS takes at most {MAX_JOBS} jobs: send the rest separately"
                ));
            }
            let fields = split_off_job(&mut args).map_err(|it| name_job(job_fields.len(), it))?;
            job_fields.push((fields, HeaderBuffers::default()));
        }
        let jobs = job_fields.iter_mut().enumerate().map(|(index, (fields, headers))| {
            job_fields::parse(fields, headers, config, operation.now)
                .map_err(|it| name_job(index, it))
        });
        let jobs = jobs.collect::<Result<_>>()?;
        config.check_eviction(operation.ctx)?;
        if given.has(&DRY_RUN) {
            return Ok(Vec::new());
        }
        operation.write(key, |store| {
            let outcomes = store.restore_jobs(jobs)?;
            Ok(outcomes.into_iter().map(|outcome| outcome.map(Outcome::name)).collect())
        })
    }
}

fn split_off_job<'a>(args: &mut &'a [Str]) -> Result<&'a [Str]> {
    let field_count = parse_argument("the field count", &args[0], positive_count)? as usize;
    *args = &args[1..];
    let arg_count = args.len();
    args.split_off(..field_count.saturating_mul(2)).ok_or_else(|| {
        invalid!("expected {field_count} names and values, got {arg_count} arguments")
    })
}
