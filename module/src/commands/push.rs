use super::job_options::GROUP;
use super::options::Options;
use super::reply::Value;
use super::{Command, args, job_options};
use crate::engine::Operation;
use crate::error::{Result, invalid};
use crate::host::{Arg, ArrayOrNil, Rights, Spec, Str};
use crate::queue::{self, Condition, Headers, Timing};
use crate::store::Store;

const ID: Arg = Arg::text(c"id").after(c"ID").optional();

pub struct Push;

impl Command for Push {
    const SPEC: Spec = Spec {
        name: c"dq.push",
        since: c"0.1.0",
        summary: c"Adds a job to a delay queue, or replaces the job that has its id.",
        complexity: c"O(log N) for N jobs in the queue",
        flags: "deny-oom fast",
        rights: Rights::Write,
        arity: -3,
        positional: &[Arg::text(c"payload")],
        options: &[
            ID,
            args::WHEN.optional(),
            job_options::COMMON,
            GROUP.optional(),
            job_options::SCHEDULE,
            job_options::HEADERS,
        ],
    };
    type Reply = PushReply;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let payload = &args[0];
        let given = Options::parse(&args[1..], Self::SPEC.options, "")?;
        given.get(&ID, job_options::name)?;
        let id = given.raw(&ID);
        let group = given.get(&GROUP, job_options::name)?;
        let time = args::due(&given, operation.now)?;
        let condition = job_options::condition(&given);
        let options = job_options::read(&given, operation.now)?;
        let headers = &job_options::encode_headers(&given)?;
        operation.engine.config.check_payload(payload)?;

        let schedule = options.as_ref().and_then(|options| options.schedule.as_ref());
        let first_run = schedule
            .map(|schedule| job_options::first_run(schedule, &given, operation.now))
            .transpose()?;
        if id.is_none() && condition == Condition::IfPresent {
            return Err(invalid!("XX needs an ID"));
        }
        if id.is_none() && options.as_ref().is_some_and(|options| options.unique.is_some()) {
            return Err(invalid!("UNIQUE needs an ID"));
        }
        if id.is_none() && schedule.is_some() {
            return Err(invalid!("EVERY and CRON need an ID"));
        }
        operation.engine.config.check_eviction(operation.ctx)?;

        let (due, timing) =
            time.unwrap_or((first_run.unwrap_or(operation.now.timestamp()), Timing::Unsaid));
        let push = queue::Push {
            payload,
            due,
            timing,
            condition,
            options: options.as_ref(),
            group,
            headers: Headers(headers),
        };
        operation.write(key, |store| push_one(store, id, push, payload))
    }
}

pub type PushReply = ArrayOrNil<[Value; 3]>;

#[inline]
pub fn push_one(
    store: &mut Store,
    id: Option<&Str>,
    push: queue::Push,
    payload: &Str,
) -> Result<PushReply> {
    let row = id.map_or_else(|| store.fresh_row(), |id| store.row(id.clone()));
    store.admit([(&row, push)].into_iter())?;
    let pushed = store.push(&row, push, payload);
    Ok(ArrayOrNil(pushed.map(|pushed| {
        [Value::Text(row.id), Value::Word(pushed.outcome.name()), pushed.due.into()]
    })))
}
