use super::options::{Options, conflict};
use super::reply::Value;
use super::{Command, args};
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Arg, Rights, Spec, Str};
use crate::queue::parse::delay;
use crate::queue::{self, Verdict};

pub const MAX_ERROR: usize = 4096;

const DELAY: Arg = Arg::text(c"duration").after(c"DELAY").optional();
const ERROR: Arg = Arg::text(c"text").after(c"ERROR").optional();
const DEAD: Arg = Arg::keyword(c"DEAD");
const RELEASE: Arg = Arg::keyword(c"RELEASE");
const WITH_OUTCOME: Arg = Arg::keyword(c"WITHOUTCOME").optional();

pub struct Nack;

impl Command for Nack {
    const SPEC: Spec = Spec {
        name: c"dq.nack",
        since: c"0.1.0",
        summary: c"Settles a delivery as failed: the job is retried, or goes dead.",
        complexity: c"O(log N) for N jobs in the queue",
        flags: "fast",
        rights: Rights::Write,
        arity: -3,
        positional: &[Arg::text(c"receipt")],
        options: &[
            DELAY,
            ERROR,
            Arg::one_of(c"verdict", &[DEAD, RELEASE]).optional(),
            WITH_OUTCOME,
        ],
    };
    type Reply = Value;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let receipt = args::receipt(&args[0])?;
        let given = Options::parse(&args[1..], Self::SPEC.options, ", after one receipt")?;
        let error = given.raw(&ERROR).map(|text| &text[..text.len().min(MAX_ERROR)]);
        let verdict = match given.get(&DELAY, delay)? {
            Some(_) if given.has(&DEAD) => return Err(conflict("DEAD", "DELAY")),
            None if given.has(&DEAD) => Verdict::Dead,
            delay if given.has(&RELEASE) => {
                Verdict::Release { delay: delay.unwrap_or_default(), due: receipt.due }
            }
            delay => Verdict::Retry(delay),
        };
        let nack = queue::Nack { verdict, error };
        let (new_state, has_died) = operation
            .write(key, |store| Ok((store.nack(&receipt, nack), store.rules.counters.dead > 0)))?;
        let now = operation.now.timestamp();
        operation.update_state(key, |state| {
            state.consumer_seen_at = Some(now);
            if let Some(job) = new_state.filter(|_| nack.is_failure()) {
                state.failures.record_failure(error, now, job.wakes_at());
            }
        });
        let Some(state) = new_state.map(|job| Value::Word(job.state(operation.now).name())) else {
            return Ok(Value::Nil);
        };
        let outcome = match verdict {
            _ if has_died => c"dead",
            Verdict::Release { .. } => c"released",
            _ => c"retried",
        };
        Ok(if given.has(&WITH_OUTCOME) {
            Value::List(vec![state, Value::Word(outcome)])
        } else {
            state
        })
    }
}
