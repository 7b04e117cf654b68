use std::rc::Rc;

use super::Command;
use super::job_options::{self, GROUP};
use super::options::{Options, name};
use super::reply::{Entries, Map, Value, text};
use crate::engine::Operation;
use crate::error::{Result, invalid};
use crate::host::{Arg, Rights, Spec, Str};
use crate::queue::parse::{
    Parsed, count, duration, positive_count, positive_duration, time, yes_or_no,
};
use crate::queue::{GroupLimits, Millis, Now, Rate, Settings};
use crate::store::Store;

const LEASE: Arg = Arg::text(c"duration").after(c"lease").optional();
const ATTEMPTS: Arg = Arg::integer(c"count").after(c"attempts").optional();
const BACKOFF: Arg = Arg::text(c"duration").after(c"backoff").optional();
const MAX_BACKOFF: Arg = Arg::text(c"duration").after(c"maxbackoff").optional();
const PAUSED: Arg = Arg::text(c"yes-no-or-duration").after(c"paused").optional();
const MAX_LEN: Arg = Arg::integer(c"count").after(c"maxlen").optional();
const MAX_DEAD: Arg = Arg::integer(c"count").after(c"maxdead").optional();
const RATE: Arg = Arg::text(c"rate").after(c"rate").optional();
const CONCURRENCY: Arg = Arg::integer(c"count").after(c"concurrency").optional();
const GROUP_CONCURRENCY: Arg =
    Arg::text(c"count-or-unlimited").after(c"groupconcurrency").optional();
const BURST: Arg = Arg::integer(c"count").after(c"burst").optional();
const GROUP_RATE: Arg = Arg::text(c"rate").after(c"grouprate").optional();
const GROUP_BURST: Arg = Arg::integer(c"count").after(c"groupburst").optional();
const GROUP_MAX_LEN: Arg = Arg::integer(c"count").after(c"groupmaxlen").optional();
const RETENTION: Arg = Arg::text(c"duration").after(c"retention").optional();
const RETRY_DELAYS: Arg = Arg::text(c"durations").after(c"retrydelays").optional();
const PARTITIONS: Arg = Arg::integer(c"count").after(c"partitions").optional();
const PARTITION_OF: Arg = Arg::integer(c"count").after(c"partitionof").optional();
const ONLY_GROUP: Arg = GROUP.optional();
/// For an import, which must not grant a group a fresh burst.
const NEXT_TOKEN: Arg = Arg::text(c"time").after(c"next_token").optional();
const GROUP_OPTIONS: &[Arg] = &[ONLY_GROUP, CONCURRENCY, RATE, BURST, MAX_LEN, PAUSED, NEXT_TOKEN];

const MAX_RETRY_DELAY_COUNT: usize = 32;

pub struct Config;

impl Command for Config {
    const SPEC: Spec = Spec {
        name: c"dq.config",
        since: c"0.1.0",
        summary:
            c"Changes the settings of a queue or a group, and shows those in force. DEFAULT clears one.",
        complexity: c"O(1), and O(log N) for each dead job that a lower maxdead drops",
        // Not `deny-oom`: a paused queue must be able to resume and drain.
        flags: "",
        rights: Rights::ReadWrite,
        arity: -2,
        positional: &[],
        options: &[
            LEASE,
            ATTEMPTS,
            BACKOFF,
            MAX_BACKOFF,
            PAUSED,
            MAX_LEN,
            MAX_DEAD,
            RATE,
            CONCURRENCY,
            GROUP_CONCURRENCY,
            BURST,
            GROUP_RATE,
            GROUP_BURST,
            GROUP_MAX_LEN,
            RETENTION,
            RETRY_DELAYS,
            PARTITIONS,
            PARTITION_OF,
            ONLY_GROUP,
            NEXT_TOKEN,
        ],
    };
    type Reply = Map;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let given = Options::parse(args, Self::SPEC.options, "")?;
        if let Some(group) = given.get(&GROUP, job_options::name)? {
            let given = Options::parse(args, GROUP_OPTIONS, ", with GROUP")?;
            return operation.write(key, |store| {
                store.check_is_not_partitioned()?;
                let overrides = change_overrides(store.read_overrides(group), &given, store.now)?;
                let next_token = given.get(&NEXT_TOKEN, |text| time(text, store.now))?;
                store.configure_group(group, &overrides, next_token)?;
                Ok(Map(show_group_limits(store.settings.get_group_limits(Some(&overrides)))))
            });
        }
        if given.has(&NEXT_TOKEN) {
            return Err(invalid!("next_token needs GROUP"));
        }
        operation.write(key, |store| {
            let settings = changed(&store.settings, &given, store.now)?;
            check_partitions(store, &settings)?;
            store.configure(settings);
            Ok(Map(show(store).into_iter().chain(show_appended(&store.settings)).collect()))
        })
    }
}

/// A key that stands for partitions has no job and no other setting, and keeps its count until DROP.
fn check_partitions(store: &Store, new: &Settings) -> Result<()> {
    let is_alone = *new == Settings { partitions: new.partitions, ..Settings::default() };
    match (store.settings.partitions, new.partitions) {
        (Some(old), Some(new)) if old != new => Err(invalid!(
            "this queue has {old} partitions, not {new}: to change that, use dq export and dq import"
        )),
        (Some(_), _) if *new != store.settings => store.check_is_not_partitioned(),
        (None, Some(_)) if !store.is_empty() || !is_alone => Err(invalid!(
            "partitions needs a queue without jobs or other settings: move those with dq export and dq import"
        )),
        _ => Ok(()),
    }
}

fn change_overrides(old: Settings, given: &Options, now: Now) -> Result<Settings> {
    let overrides = Settings {
        concurrency: given
            .get(&CONCURRENCY, or_unlimited(parse_concurrency, Settings::UNLIMITED))?
            .unwrap_or(old.concurrency),
        rate: given.get(&RATE, or_unlimited(Rate::parse, Rate::UNLIMITED))?.unwrap_or(old.rate),
        burst: given.get(&BURST, or_default(positive_count))?.unwrap_or(old.burst),
        max_len: given
            .get(&MAX_LEN, or_unlimited(count, Settings::UNLIMITED))?
            .unwrap_or(old.max_len),
        ..old
    };
    change_pause(overrides, given, now)
}

fn changed(old: &Settings, given: &Options, now: Now) -> Result<Settings> {
    let rate = match (given.get(&RATE, limit(Rate::parse))?.unwrap_or(old.rate), old.rate) {
        (Some(new), Some(old)) => Some(new.following(&old)),
        (new, _) => new,
    };
    let settings = Settings {
        lease: given.get(&LEASE, or_default(positive_duration))?.unwrap_or(old.lease),
        attempts: given.get(&ATTEMPTS, or_default(positive_count))?.unwrap_or(old.attempts),
        backoff: given.get(&BACKOFF, or_default(duration))?.unwrap_or(old.backoff),
        max_backoff: given.get(&MAX_BACKOFF, or_default(duration))?.unwrap_or(old.max_backoff),
        paused: old.paused,
        resumes: old.resumes,
        max_len: given.get(&MAX_LEN, limit(count))?.unwrap_or(old.max_len),
        max_dead: given.get(&MAX_DEAD, limit(count))?.unwrap_or(old.max_dead),
        rate,
        concurrency: given.get(&CONCURRENCY, limit(positive_count))?.unwrap_or(old.concurrency),
        group_concurrency: given
            .get(&GROUP_CONCURRENCY, or_unlimited(parse_concurrency, Settings::UNLIMITED))?
            .unwrap_or(old.group_concurrency),
        burst: given.get(&BURST, or_default(positive_count))?.unwrap_or(old.burst),
        group_rate: given.get(&GROUP_RATE, limit(Rate::parse))?.unwrap_or(old.group_rate),
        group_burst: given
            .get(&GROUP_BURST, or_default(positive_count))?
            .unwrap_or(old.group_burst),
        group_max_len: given.get(&GROUP_MAX_LEN, limit(count))?.unwrap_or(old.group_max_len),
        retention: given
            .get(&RETENTION, or_none(duration))?
            .map_or(old.retention, |new| new.filter(|&it| it > Millis::ZERO)),
        retry_delays: given
            .get(&RETRY_DELAYS, or_none(parse_retry_delays))?
            .unwrap_or_else(|| old.retry_delays.clone()),
        partitions: given
            .get(&PARTITIONS, or_default(parse_partition_count))?
            .unwrap_or(old.partitions),
        partition_of: given
            .get(&PARTITION_OF, or_default(parse_partition_count))?
            .unwrap_or(old.partition_of),
        overrides: old.overrides,
    };
    change_pause(settings, given, now)
}

fn change_pause(mut settings: Settings, given: &Options, now: Now) -> Result<Settings> {
    match given.get(&PAUSED, or_default(pause))? {
        Some(Some(Pause::For(time))) => settings.pause_until(now.after(time)),
        Some(pause) => settings.set_paused(matches!(pause, Some(Pause::Yes))),
        None => {}
    }
    Ok(settings)
}

enum Pause {
    Yes,
    No,
    For(Millis),
}

/// As 1 means yes, a duration needs a unit.
fn pause(arg: &[u8]) -> Parsed<Pause> {
    match yes_or_no(arg) {
        Ok(true) => Ok(Pause::Yes),
        Ok(false) => Ok(Pause::No),
        Err(_) => positive_duration(arg)
            .ok()
            .filter(|_| arg.iter().any(u8::is_ascii_alphabetic))
            .map(Pause::For)
            .ok_or("takes yes, no, or a duration with a unit, such as 30s"),
    }
}

/// The settings in force.
pub fn show(store: &Store) -> Entries {
    let settings = &store.settings;
    let defaults = &store.rules.defaults;
    vec![
        (name(&LEASE), defaults.lease.into()),
        (name(&ATTEMPTS), defaults.attempts.into()),
        (name(&BACKOFF), defaults.backoff.into()),
        (name(&MAX_BACKOFF), defaults.max_backoff.into()),
        (name(&PAUSED), show_pause(settings.paused)),
        (name(&MAX_LEN), settings.max_len.into()),
        (name(&MAX_DEAD), settings.max_dead.into()),
        (name(&RATE), show_rate(settings.rate)),
        (name(&CONCURRENCY), settings.concurrency.into()),
        (name(&GROUP_CONCURRENCY), show_concurrency(settings.get_group_limits(None).concurrency)),
        ("resumes", settings.resumes.into()),
    ]
}

/// The settings that STATS shows at its end, as its earlier names must keep their positions.
pub fn show_appended(settings: &Settings) -> Entries {
    let defaults = settings.get_group_limits(None);
    let show_delays = |delays: &[Millis]| Value::List(delays.iter().map(|&it| it.into()).collect());
    vec![
        (name(&BURST), settings.get_burst().into()),
        (name(&GROUP_RATE), show_rate(defaults.rate)),
        (name(&GROUP_BURST), defaults.burst.into()),
        (name(&GROUP_MAX_LEN), defaults.max_len.into()),
        (name(&RETENTION), settings.retention.into()),
        (name(&RETRY_DELAYS), settings.retry_delays.as_deref().map(show_delays).into()),
        (name(&PARTITIONS), settings.partitions.into()),
        (name(&PARTITION_OF), settings.partition_of.into()),
    ]
}

pub fn show_group_limits(limits: GroupLimits) -> Entries {
    vec![
        (name(&CONCURRENCY), show_concurrency(limits.concurrency)),
        (name(&RATE), show_rate(limits.rate)),
        (name(&BURST), limits.burst.into()),
        (name(&MAX_LEN), limits.max_len.into()),
        (name(&PAUSED), show_pause(limits.is_paused)),
        ("resumes", limits.resumes.into()),
    ]
}

fn show_concurrency(limit: u64) -> Value {
    if limit == Settings::UNLIMITED { Value::Word(c"unlimited") } else { limit.into() }
}

fn show_rate(rate: Option<Rate>) -> Value {
    rate.map(|rate| text(rate.to_string())).into()
}

fn show_pause(is_paused: bool) -> Value {
    Value::Word(if is_paused { c"yes" } else { c"no" })
}

/// The names of the settings that a queue or a group has set.
pub fn list_own(settings: &Settings) -> impl Iterator<Item = &'static str> {
    let is_set = [
        settings.lease.is_some(),
        settings.attempts.is_some(),
        settings.backoff.is_some(),
        settings.max_backoff.is_some(),
        settings.paused,
        settings.max_len.is_some(),
        settings.max_dead.is_some(),
        settings.rate.is_some(),
        settings.concurrency.is_some(),
        settings.group_concurrency.is_some(),
        settings.burst.is_some(),
        settings.group_rate.is_some(),
        settings.group_burst.is_some(),
        settings.group_max_len.is_some(),
        settings.retention.is_some(),
        settings.retry_delays.is_some(),
        settings.partitions.is_some(),
    ];
    Config::SPEC
        .options
        .iter()
        .zip(is_set)
        .filter(|(_, is_set)| *is_set)
        .map(|(option, _)| name(option))
}

fn parse_concurrency(arg: &[u8]) -> Parsed<u64> {
    positive_count(arg).map_err(|_| "takes a whole number, 1 or more, or the word unlimited")
}

fn parse_partition_count(arg: &[u8]) -> Parsed<u64> {
    count(arg)
        .ok()
        .filter(|count| (2..=1024).contains(count))
        .ok_or("takes a whole number from 2 to 1024")
}

fn parse_retry_delays(arg: &[u8]) -> Parsed<Rc<[Millis]>> {
    let items = || arg.split(|&byte| byte == b',');
    let has_unit = |item: &[u8]| item.iter().any(u8::is_ascii_alphabetic);
    if items().count() > MAX_RETRY_DELAY_COUNT {
        return Err("takes at most 32 delays");
    }
    // In `5,10,30s` or `1,5s`, a bare number is hardly meant as milliseconds.
    if has_unit(arg) && items().any(|item| !has_unit(item) && item.trim_ascii() != b"0") {
        return Err("takes a unit for each delay, as in 5s,5m,2h");
    }
    // Spaces would add `5s 5m` up to one delay.
    if items().count() == 1
        && arg
            .trim_ascii()
            .split(u8::is_ascii_whitespace)
            .filter(|it| it.first().is_some_and(u8::is_ascii_digit))
            .count()
            > 1
    {
        return Err("takes commas between its delays, as in 5s,5m,2h");
    }
    items().map(|item| duration(item.trim_ascii())).collect()
}

/// Also takes `none` or `DEFAULT`, for a setting that is off by default.
fn or_none<T>(parse: fn(&[u8]) -> Parsed<T>) -> impl Fn(&[u8]) -> Parsed<Option<T>> {
    move |arg| if arg.eq_ignore_ascii_case(b"none") { Ok(None) } else { or_default(parse)(arg) }
}

fn is_unlimited(arg: &[u8]) -> bool {
    arg.eq_ignore_ascii_case(b"unlimited") || arg.eq_ignore_ascii_case(b"none")
}

/// Also takes `unlimited` or `none`, for a limit whose default can be another value.
fn or_unlimited<T: Copy>(
    parse: fn(&[u8]) -> Parsed<T>,
    unlimited: T,
) -> impl Fn(&[u8]) -> Parsed<Option<T>> {
    move |arg| if is_unlimited(arg) { Ok(Some(unlimited)) } else { or_default(parse)(arg) }
}

/// Also takes the word `DEFAULT`, which clears the setting.
fn or_default<T>(parse: fn(&[u8]) -> Parsed<T>) -> impl Fn(&[u8]) -> Parsed<Option<T>> {
    move |arg| if arg.eq_ignore_ascii_case(b"DEFAULT") { Ok(None) } else { parse(arg).map(Some) }
}

/// Also takes `unlimited` or `none`, which is a limit's default.
fn limit<T>(parse: fn(&[u8]) -> Parsed<T>) -> impl Fn(&[u8]) -> Parsed<Option<T>> {
    move |arg| if is_unlimited(arg) { Ok(None) } else { or_default(parse)(arg) }
}
