use super::args::{self, COUNT_HINT, CURSOR, MATCH};
use super::options::Options;
use super::reply::{Entries, Map, Page, Value, text};
use super::{Command, config};
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Rights, Spec, Str};
use crate::queue::{Glob, parse};
use crate::store::{GroupStats, GroupStatus};

pub struct Groups;

impl Command for Groups {
    const SPEC: Spec = Spec {
        name: c"dq.groups",
        since: c"0.3.0",
        summary: c"Goes through a queue's groups a page at a time, with their counts and limits.",
        complexity: c"O(COUNT log N) a call, and O(N) for a whole scan, for N jobs in the queue",
        flags: "",
        rights: Rights::Read,
        arity: -3,
        positional: &[CURSOR],
        options: &[MATCH, COUNT_HINT],
    };
    type Reply = Page<Map>;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let cursor = parse::count(&args[0]).map_err(|_| args::invalid_cursor(&args[0]))?;
        let given = Options::parse(&args[1..], Self::SPEC.options, "")?;
        let (pattern, count) = (given.get(&MATCH, Glob::parse)?, args::count_hint(&given)?);
        operation.read(key, |store| {
            store.check_settings()?;
            let (cursor, groups) = store.scan_groups(cursor, count, pattern);
            let items =
                groups.iter().map(|group| show_group(store.get_group_stats(group))).collect();
            Ok(Page { cursor: cursor.to_string(), items })
        })?
    }
}

pub fn show_group(stats: GroupStats) -> Map {
    let status = match stats.status {
        GroupStatus::Paused => c"paused",
        GroupStatus::Limited => c"limited",
        GroupStatus::Retrying => c"retrying",
        GroupStatus::Active => c"active",
        GroupStatus::Idle => c"idle",
    };
    let mut entries: Entries = vec![
        ("name", Value::Text(stats.name)),
        ("waiting", stats.waiting_count.into()),
        ("leased", stats.leased_count.into()),
        ("dead", stats.dead_count.into()),
        ("lag", stats.lag.into()),
        ("status", Value::Word(status)),
    ];
    entries.extend(config::show_group_limits(stats.limits));
    entries.push((
        "own_settings",
        Value::List(config::list_own(&stats.overrides).map(text).collect()),
    ));
    entries.push(("next_token", stats.next_token.into()));
    Map(entries)
}
