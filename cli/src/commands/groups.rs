use std::num::NonZero;

use anyhow::Result;
use futures_util::TryStreamExt;
use redis_dq::{GroupStats, Name};

use crate::inspect::{GroupOrder, format_limit, format_rate, sort_groups};
use crate::terminal::{self, Output, header};
use crate::{Queue, parsers, text};

#[derive(clap::Args)]
pub struct GroupsOptions {
    /// What comes first
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    sort: GroupOrder,
    /// Only groups whose name matches, as in 'shop:*'
    #[arg(long = "match", value_name = "GLOB", value_parser = parsers::name())]
    pattern: Option<Name>,
    /// Only groups with this status
    #[arg(long, value_parser = ["paused", "limited", "retrying", "active", "idle"], ignore_case = true)]
    status: Option<String>,
    /// Only this many of the first
    #[arg(long, value_name = "COUNT")]
    limit: Option<NonZero<usize>>,
}

pub async fn groups(queue: &Queue, options: GroupsOptions, out: &mut Output) -> Result<()> {
    let scan =
        options.pattern.as_ref().map_or_else(|| queue.groups(), |glob| queue.groups_matching(glob));
    let mut groups: Vec<GroupStats> = scan.try_collect().await?;
    if let Some(status) = &options.status {
        groups.retain(|group| status.eq_ignore_ascii_case(group.status.as_str()));
    }
    sort_groups(&mut groups, options.sort);
    groups.truncate(options.limit.map_or(usize::MAX, NonZero::get));
    if groups.is_empty() {
        terminal::note(if options.pattern.is_some() || options.status.is_some() {
            "No group matches."
        } else {
            "No group has jobs or settings."
        });
    } else if out.is_json {
        groups.iter().try_for_each(|group| out.json(group))?;
    } else {
        let names = header(&[
            "group",
            "status",
            "waiting",
            "leased",
            "dead",
            "lag",
            "concurrency",
            "rate",
            "burst",
            "maxlen",
        ]);
        out.table([names].into_iter().chain(groups.iter().map(format_cells)))?;
    }
    Ok(())
}

fn format_cells(group: &GroupStats) -> Vec<String> {
    vec![
        text::brief(&group.name, 120),
        group.status.to_string(),
        text::count(group.waiting),
        text::count(group.leased),
        text::count(group.dead),
        if group.lag.is_zero() { "-".into() } else { text::roughly(group.lag) },
        format_limit(group.settings.concurrency),
        format_rate(&group.settings.rate),
        text::count(group.settings.burst),
        format_limit(group.settings.max_len),
    ]
}
