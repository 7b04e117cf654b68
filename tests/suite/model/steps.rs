//! What the test can do, and how each step is typed.

use proptest::option::weighted;
use proptest::prelude::*;
use proptest::sample::select;

use super::contract::Model;

pub const IDS: [&str; 5] = ["a", "b", "c", "d", "~e"];
pub const STATES: [&str; 7] = ["due", "delayed", "leased", "dead", "parked", "done", "held"];
pub const GROUPS: [&str; 2] = ["g", "h"];
/// This value of `groupconcurrency`, or of an override, is typed as `unlimited`.
pub const UNLIMITED: i64 = 3;

pub type Id = &'static str;
pub type Group = Option<&'static str>;
/// Counts back from the latest delivery.
pub type Recent = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Schedule {
    Every(i64),
    /// On each fifth second of the minute.
    Cron,
}

#[derive(Clone, Debug)]
pub struct Push {
    pub id: Id,
    pub number: u8,
    pub large: bool,
    /// From now; in the past if it is negative.
    pub when: Option<i64>,
    pub condition: &'static str,
    pub attempts: Option<i64>,
    pub ttl: Option<i64>,
    pub max_wait: Option<i64>,
    pub unique: Option<i64>,
    pub schedule: Option<Schedule>,
    pub group: Group,
    pub header: Option<u8>,
}

#[derive(Clone, Debug)]
pub enum Step {
    Wait(i64),
    Push(Push),
    MPush([(Id, i64); 3], Group),
    Pop {
        count: usize,
        prefetch: usize,
        lease: Option<i64>,
    },
    Ack(Recent),
    Nack {
        delivery: Recent,
        verdict: &'static str,
        delay: i64,
    },
    Extend(Recent, i64),
    Cancel(Id),
    Reschedule {
        id: Id,
        when: i64,
        force: bool,
    },
    Promote {
        id: Id,
        force: bool,
    },
    Redrive(usize),
    Purge(&'static str, Group),
    Config(&'static str, Option<i64>),
    /// A `paused` of 1 has no end.
    GroupConfig(&'static str, &'static str, Option<i64>),
    /// Parks the job if it names no time.
    ZAdd {
        id: Id,
        when: Option<i64>,
        in_seconds: bool,
    },
    ZRem(Id),
    /// A command that must change nothing.
    Neutral(&'static str),
}

impl Push {
    pub fn plain(id: Id, delay: i64, group: Group) -> Self {
        let (attempts, ttl, max_wait, unique, schedule) = Default::default();
        let (when, condition) = (Some(delay), "");
        Self {
            id,
            number: 0,
            large: false,
            when,
            condition,
            attempts,
            ttl,
            max_wait,
            unique,
            schedule,
            group,
            header: None,
        }
    }

    pub fn payload(&self) -> String {
        format!("p{}", self.number).repeat(if self.large { 200 } else { 1 })
    }
}

/// `grouped` is the share of jobs that have a group.
pub fn any(grouped: f64) -> impl Strategy<Value = Step> {
    let group = || weighted(grouped, select(&["g", "g", "h"][..]));
    let (id, seconds, recent) = (|| select(&IDS[..]), || 1..6_i64, || 0..3_usize);
    let schedule = prop_oneof![(2..4_i64).prop_map(Schedule::Every), Just(Schedule::Cron)];
    let push = (
        (id(), 0..99_u8, prop::bool::weighted(0.3), weighted(0.5, -2..6_i64)),
        select(&["", "", "", "NX", "XX"][..]),
        (weighted(0.3, 1..3_i64), weighted(0.2, seconds()), weighted(0.3, seconds())),
        (weighted(0.15, schedule), weighted(0.3, 2..20_i64), group()),
    );
    let push = push.prop_map(
        |(
            (id, number, large, when),
            condition,
            (attempts, ttl, max_wait),
            (schedule, unique, group),
        )| {
            Step::Push(Push {
                id,
                number,
                large,
                when,
                condition,
                attempts,
                ttl,
                max_wait,
                unique: unique.filter(|_| schedule.is_none() && condition != "XX"),
                schedule,
                group,
                header: (number % 3 == 0).then_some(number),
            })
        },
    );
    let settings = [
        "paused",
        "attempts",
        "maxlen",
        "maxdead",
        "concurrency",
        "rate",
        "groupconcurrency",
        "burst",
    ];
    let group_defaults = ["grouprate", "grouprate", "groupburst", "groupmaxlen"];
    let overrides = ["concurrency", "rate", "rate", "burst", "maxlen", "paused", "paused"];
    let limit_weight = 1 + (grouped * 2.0) as u32;
    let neutral =
        ["DEBUG RELOAD", "EVAL \"redis.call('RENAME','q','r') redis.call('RENAME','r','q')\" 0"];
    prop_oneof![
        8 => (1..4_i64).prop_map(Step::Wait),
        10 => push,
        1 => (prop::array::uniform3((id(), 0..3_i64)), group()).prop_map(|(jobs, group)| Step::MPush(jobs, group)),
        9 => (1..4_usize, weighted(0.9, seconds())).prop_map(|(count, lease)| Step::Pop { count, prefetch: 0, lease }),
        4 => (0..2_usize, 0..4_usize, seconds())
            .prop_map(|(count, prefetch, lease)| Step::Pop { count, prefetch, lease: Some(lease) }),
        3 => recent().prop_map(Step::Ack),
        5 => (recent(), select(&["", "", "DEAD", "RELEASE"][..]), 0..3_i64)
            .prop_map(|(delivery, verdict, delay)| Step::Nack { delivery, verdict, delay }),
        2 => (recent(), seconds()).prop_map(|(delivery, lease)| Step::Extend(delivery, lease)),
        1 => id().prop_map(Step::Cancel),
        2 => (id(), -2..4_i64, prop::bool::ANY).prop_map(|(id, when, force)| Step::Reschedule { id, when, force }),
        3 => (id(), prop::bool::ANY).prop_map(|(id, force)| Step::Promote { id, force }),
        1 => (1..3_usize).prop_map(Step::Redrive),
        1 => (select([&STATES[..], &["ALL"]].concat()), group()).prop_map(|(state, group)| Step::Purge(state, group)),
        2 => (select(settings.to_vec()), weighted(0.6, 1..4_i64)).prop_map(|(name, value)| Step::Config(name, value)),
        2 => (id(), weighted(0.8, -2..4_i64), prop::bool::ANY)
            .prop_map(|(id, when, in_seconds)| Step::ZAdd { id, when, in_seconds }),
        limit_weight => (select(group_defaults.to_vec()), weighted(0.8, 1..4_i64)).prop_map(|(name, value)| Step::Config(name, value)),
        limit_weight * 2 => (select(&GROUPS[..]), select(overrides.to_vec()), weighted(0.7, 1..4_i64))
            .prop_map(|(group, name, value)| Step::GroupConfig(group, name, value)),
        2 => weighted(0.8, 1..9_i64).prop_map(|seconds| Step::Config("retention", seconds)),
        1 => id().prop_map(Step::ZRem),
        1 => select(neutral.to_vec()).prop_map(Step::Neutral),
    ]
}

fn option(name: &str, value: Option<i64>, unit: &str) -> String {
    value.map_or(String::new(), |value| format!(" {name} {value}{unit}"))
}

impl Step {
    /// `None` where the step has nothing to act on, or the contract leaves its result open.
    pub fn line(&self, model: &Model, receipts: &[String]) -> Option<String> {
        let receipt = |recent: &Recent| receipts.iter().rev().nth(*recent);
        let when = |when: i64| match when {
            0.. => format!(" DELAY {when}s"),
            _ => format!(" AT {}", model.now + when),
        };
        let in_group = |group: &Group| group.map_or(String::new(), |name| format!(" GROUP {name}"));
        Some(match self {
            Self::Wait(_) => "PING".into(),
            Self::Push(push) => [
                format!("DQ.PUSH q {} ID {} {}", push.payload(), push.id, push.condition),
                push.when.map(when).unwrap_or_default(),
                option("ATTEMPTS", push.attempts, ""),
                option("TTL", push.ttl, "s"),
                option("MAXWAIT", push.max_wait, "s"),
                option("UNIQUE", push.unique, "s"),
                in_group(&push.group),
                option("HEADERS 1 name", push.header.map(i64::from), ""),
                match push.schedule {
                    Some(Schedule::Every(interval)) => format!(" EVERY {interval}s"),
                    Some(Schedule::Cron) => " CRON '0/5 * * * * ?'".into(),
                    None => String::new(),
                },
            ]
            .concat(),
            Self::MPush(jobs, group) => {
                format!(
                    "DQ.MPUSH q{} JOBS {}",
                    in_group(group),
                    jobs.map(|(id, delay)| format!("{id} {delay}s p0")).join(" ")
                )
            }
            Self::Pop { count, prefetch, lease: Some(lease) } => {
                format!("DQ.POP q COUNT {count} PREFETCH {prefetch} LEASE {lease}s")
            }
            Self::Pop { count, lease: None, .. } => format!("DQ.POP q COUNT {count} NOACK"),
            Self::Ack(delivery) => format!("DQ.ACK q {}", receipt(delivery)?),
            Self::Nack { delivery, verdict, delay } => {
                let delay = option("DELAY", (*verdict != "DEAD").then_some(*delay), "s");
                format!("DQ.NACK q {} ERROR boom {verdict}{delay}", receipt(delivery)?)
            }
            Self::Extend(delivery, lease) => format!("DQ.EXTEND q {lease}s {}", receipt(delivery)?),
            Self::Cancel(id) => format!("DQ.CANCEL q {id}"),
            Self::Reschedule { id, when: time, force } => {
                format!("DQ.RESCHEDULE q {id}{}{}", when(*time), if *force { " FORCE" } else { "" })
            }
            Self::Promote { id, force } => {
                format!("DQ.PROMOTE q {id}{}", if *force { " FORCE" } else { "" })
            }
            Self::Redrive(count) => format!("DQ.REDRIVE q COUNT {count}"),
            Self::Purge(state, group) => format!("DQ.PURGE q {state}{}", in_group(group)),
            Self::Config(name, None) => format!("DQ.CONFIG q {name} DEFAULT"),
            Self::Config("paused", Some(_)) => "DQ.CONFIG q paused yes".into(),
            Self::Config(name @ "groupconcurrency", Some(UNLIMITED)) => {
                format!("DQ.CONFIG q {name} unlimited")
            }
            Self::Config(name @ ("rate" | "grouprate"), Some(period)) => {
                format!("DQ.CONFIG q {name} 1/{period}s")
            }
            Self::GroupConfig(group, name, value) => {
                let value = match (*name, *value) {
                    (_, None) => "DEFAULT".into(),
                    ("concurrency" | "rate" | "maxlen", Some(UNLIMITED)) => "unlimited".into(),
                    ("rate", Some(period)) => format!("1/{period}s"),
                    ("paused", Some(seconds @ 2..)) => format!("{seconds}s"),
                    (_, Some(value)) => value.to_string(),
                };
                format!("DQ.CONFIG q GROUP {group} {name} {value}")
            }
            Self::Config("retention", Some(seconds)) => format!("DQ.CONFIG q retention {seconds}s"),
            Self::Config(name, Some(value)) => format!("DQ.CONFIG q {name} {value}"),
            Self::ZAdd { id, when, in_seconds } => {
                let due = when.map(|when| model.now + when);
                let score = due.map(|due| if *in_seconds { due } else { due * 1000 });
                let score = score.map_or("+inf".into(), |score| score.to_string());
                model.zadd_is_defined(id, due).then(|| format!("ZADD q {score} {id}"))?
            }
            Self::ZRem(id) => format!("ZREM q {id}"),
            Self::Neutral(line) => (*line).into(),
        })
    }
}
