use super::groups::show_group;
use super::job_options::{self, GROUP};
use super::options::{Options, parse_argument};
use super::reply::{Entries, Map, Value, text};
use super::{Command, config};
use crate::engine::{FailureLog, Operation};
use crate::error::{Result, invalid};
use crate::host::{Arg, Rights, Spec, Str};
use crate::queue::parse::duration;
use crate::queue::{Counters, Millis, State, Timestamp};

const MAX_DURATIONS: usize = 100;

const WITHIN: Arg = Arg::text(c"duration").after(c"WITHIN").repeated();

pub struct Stats;

impl Command for Stats {
    const SPEC: Spec = Spec {
        name: c"dq.stats",
        since: c"0.1.0",
        summary: c"Counts a queue's jobs by state, and shows its backlog, settings and counters.",
        complexity: c"O(log N) for N jobs in the queue",
        flags: "fast",
        rights: Rights::Read,
        arity: -2,
        positional: &[],
        options: &[Arg::one_of(c"scope", &[GROUP, WITHIN]).optional()],
    };
    type Reply = Map;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let given = Options::parse(args, Self::SPEC.options, "")?;
        if let Some(group) = given.get(&GROUP, job_options::name)? {
            return operation.read(key, |store| {
                store.check_settings()?;
                Ok(show_group(store.get_group_stats(group)))
            })?;
        }
        let within = given.values(&WITHIN).map(durations).transpose()?;
        let waiters = operation.count_waiters(key);
        let known = operation.update_state(key, |state| (state.counters, state.counted_since));
        let consumers =
            operation.update_state(key, |it| (it.consumer_seen_at, it.failures.0.clone()));
        let (consumer_seen_at, failures) = consumers.unwrap_or_default();
        operation.read(key, |store| {
            store.check_settings()?;
            let (next_due, overdue) = (store.next_due(), store.overdue());
            let mut count = |state| (store.count(state) as u64).into();
            let mut entries: Entries = vec![
                ("delayed", count(State::Delayed)),
                ("due", count(State::Due)),
                ("leased", count(State::Leased)),
                ("dead", count(State::Dead)),
                ("parked", count(State::Parked)),
                ("next_due", next_due.into()),
                ("overdue", overdue.into()),
                ("waiters", (waiters as u64).into()),
            ];
            entries.extend(config::show(store));
            entries.push(("held", (store.count(State::Held) as u64).into()));
            entries.push(("done", (store.count(State::Done) as u64).into()));
            entries.extend(show_counters(known));
            entries.extend([
                ("time", store.now.timestamp().into()),
                ("consumer_seen", consumer_seen_at.into()),
                ("failures", failures.map(|log| show_failures(&log)).into()),
                (
                    "own_settings",
                    Value::List(config::list_own(&store.settings).map(text).collect()),
                ),
                (
                    "slowest_group",
                    store.find_slowest_group().map(show_group).map(Value::Map).into(),
                ),
            ]);
            entries.extend(config::show_appended(&store.settings));
            entries.push(("overridden_groups", store.settings.overrides.group_count.into()));
            if let Some(times) = within {
                let counts = times.into_iter().map(|time| store.count_due_within(time) as u64);
                entries.push(("within", Value::List(counts.map(Value::Number).collect())));
            }
            Ok(Map(entries))
        })?
    }
}

fn durations(args: &[Str]) -> Result<Vec<Millis>> {
    if !(1..=MAX_DURATIONS).contains(&args.len()) {
        return Err(invalid!("WITHIN takes 1 to {MAX_DURATIONS} durations"));
    }
    args.iter().map(|arg| parse_argument("WITHIN", arg, duration)).collect()
}

fn show_failures(log: &FailureLog) -> Value {
    Value::Map(Map(vec![
        ("recent", u64::from(log.outcomes.count_ones()).into()),
        ("streak", u64::from(log.outcomes.trailing_ones()).into()),
        ("streak_start", log.streak_start.into()),
        ("last", log.last_time.into()),
        ("retry_due", log.last_retry_due.into()),
        ("errors", Value::List(log.errors.iter().map(text).collect())),
    ]))
}

fn show_counters(known: Option<(Counters, Timestamp)>) -> Entries {
    let (counters, since) = known.unzip();
    let counters = counters.unwrap_or_default();
    vec![
        ("pushed", counters.pushed.into()),
        ("delivered", counters.delivered.into()),
        ("acked", counters.acked.into()),
        ("retried", counters.retried.into()),
        ("died", counters.dead.into()),
        ("expired_leases", counters.expired_leases.into()),
        ("lateness_sum", (counters.lateness_micros / 1000).into()),
        ("counted_since", since.into()),
        ("failed_runs", counters.failed_runs.into()),
        ("last_failed_run", Some(counters.last_failed_run).filter(|&time| time > 0).into()),
    ]
}
