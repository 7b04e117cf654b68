use std::ffi::CStr;

use foldhash::{HashSet, HashSetExt};

use super::job_options::GROUP;
use super::options::{Options, reject_value, split_off_count};
use super::{Command, job_options, push};
use crate::engine::Operation;
use crate::error::{Error, Result, invalid};
use crate::host::{Arg, Ctx, Reply, Rights, Spec, Str};
use crate::queue::{Headers, Push, Timing, parse};
use crate::store::MAX_JOBS;

const AT: Arg = Arg::keyword(c"AT").optional();
const EACH: Arg = Arg::keyword(c"EACH").optional();
const GROUPS: Arg = Arg::keyword(c"GROUPS");
const HEADERS: Arg = Arg::keyword(c"HEADERS").optional();
const JOB: &[Arg] = &[
    Arg::text(c"id"),
    Arg::text(c"when"),
    Arg::text(c"payload"),
    Arg::text(c"group").optional(),
    Arg { token: None, ..job_options::HEADERS },
];
const JOBS: Arg = Arg::all_of(c"job", JOB).after(c"JOBS").repeated();

pub struct MPush;

impl Command for MPush {
    const SPEC: Spec = Spec {
        name: c"dq.mpush",
        since: c"0.1.0",
        summary: c"Pushes up to 1,000 jobs to a delay queue, all or none unless EACH is given.",
        complexity: c"O(M log N) for M jobs pushed and N in the queue",
        flags: "deny-oom",
        rights: Rights::Write,
        arity: -3,
        positional: &[],
        options: &[
            AT,
            EACH,
            job_options::COMMON,
            Arg::one_of(c"grouping", &[GROUP, GROUPS]).optional(),
            HEADERS,
            JOBS,
        ],
    };
    type Reply = MPushReply;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let given = Options::parse(args, Self::SPEC.options, "; a schedule needs DQ.PUSH")?;
        let condition = job_options::condition(&given);
        let options = job_options::read(&given, operation.now)?;
        let common_group = given.get(&GROUP, job_options::name)?;
        let (jobs, headers) = split_jobs(&given)?;
        let jobs = jobs.iter().copied();

        let timing = if given.has(&AT) { Timing::At } else { Timing::Delay };
        let (config, now, is_each) = (&operation.engine.config, operation.now, given.has(&EACH));
        let pushes = jobs.clone().zip(1..).map(|(job, number)| {
            let (id, when, payload) = (&job[0], &job[1], &job[2]);
            // With EACH, an error takes its job's index in the reply, and reads as PUSH's would.
            let reject = |option: &str, item: &str, value: &[u8], reason: &str| match is_each {
                true => reject_value(option, value, reason),
                false => reject_value(&format!("the {item} of job {number}"), value, reason),
            };
            job_options::name(id).map_err(|reason| reject("ID", "id", id, reason))?;
            let own_group = job.get(3).map(|group| {
                job_options::name(group).map_err(|reason| reject("GROUP", "group", group, reason))
            });
            let group = own_group.transpose()?.or(common_group);
            config.check_payload(payload)?;
            let due = match timing {
                Timing::At => {
                    parse::time(when, now).map_err(|it| reject("AT", "time", when, it))?
                }
                _ => {
                    now.after(parse::delay(when).map_err(|it| reject("DELAY", "delay", when, it))?)
                }
            };
            let headers = match headers.get(number - 1) {
                Some(Ok(bytes)) => Headers(bytes),
                Some(Err(Error::Invalid(reason))) if !is_each => {
                    return Err(invalid!("job {number}: {reason}"));
                }
                Some(Err(error)) => return Err(error.clone()),
                None => Headers::default(),
            };
            Ok(Push { payload, due, timing, condition, options: options.as_ref(), group, headers })
        });
        if is_each {
            config.check_eviction(operation.ctx)?;
            return operation.write(key, |store| {
                let push_one = |(job, push): (&[Str], Result<Push>)| {
                    push::push_one(store, Some(&job[0]), push?, &job[2])
                };
                Ok(MPushReply::Each(jobs.zip(pushes).map(push_one).collect()))
            });
        }
        let pushes: Vec<_> = pushes.collect::<Result<_>>()?;
        operation.engine.config.check_eviction(operation.ctx)?;

        operation.write(key, |store| {
            let rows: Vec<_> = jobs.clone().map(|job| store.row(job[0].clone())).collect();
            store.admit(rows.iter().zip(pushes.iter().copied()))?;
            let mut seen = HashSet::with_capacity(jobs.len());
            let mut outcomes = Vec::with_capacity(jobs.len());
            for ((job, row), push) in jobs.zip(rows).zip(pushes) {
                let (id, payload) = (&job[0], &job[2]);
                // An id that comes again has changed since its row was read.
                let row = if seen.insert(&**id) { row } else { store.row(id.clone()) };
                outcomes.push(store.push(&row, push, payload).map(|pushed| pushed.outcome.name()));
            }
            Ok(MPushReply::Outcomes(outcomes))
        })
    }
}

/// The arguments of each job, and with HEADERS the encoded headers of each.
type Jobs<'a> = (Vec<&'a [Str]>, Vec<Result<Vec<u8>>>);

fn split_jobs<'a>(given: &Options<'a>) -> Result<Jobs<'a>> {
    let (width, usage) = match given.has(&GROUPS) {
        true => (4, "with GROUPS, JOBS takes an id, a when, a payload and a group"),
        false => (3, "JOBS takes an id, a when and a payload"),
    };
    let (mut args, has_headers) = (given.values(&JOBS).unwrap_or_default(), given.has(&HEADERS));
    let reject = || match has_headers {
        true => invalid!("{usage} for each job, and then its count of headers, and those"),
        false => invalid!("{usage} for each job"),
    };
    let (mut jobs, mut headers) =
        (Vec::with_capacity(MAX_JOBS.min(args.len() / width)), Vec::new());
    while jobs.is_empty() || !args.is_empty() {
        if jobs.len() == MAX_JOBS {
            return Err(invalid!("JOBS takes at most {MAX_JOBS} jobs: send the rest separately"));
        }
        jobs.push(args.split_off(..width).ok_or_else(reject)?);
        if has_headers {
            let length = split_off_count(&mut args, "HEADERS", 2).map_err(|_| reject())?;
            headers.push(Headers::encode(args.split_off(..length).ok_or_else(reject)?));
        }
    }
    Ok((jobs, headers))
}

pub enum MPushReply {
    Outcomes(Vec<Option<&'static CStr>>),
    /// What PUSH would have replied to each.
    Each(Vec<Result<push::PushReply>>),
}

impl Reply for MPushReply {
    fn send(&self, ctx: &Ctx) {
        match self {
            Self::Outcomes(outcomes) => ctx.reply(outcomes),
            Self::Each(replies) => {
                ctx.reply_array(replies.len());
                for reply in replies {
                    match reply {
                        Ok(reply) => ctx.reply(reply),
                        Err(error) => ctx.reply_error(error),
                    }
                }
            }
        }
    }
}
