use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use redis_dq::Client;

use super::partitions::repartition;
use crate::exit::{Failure, blame_input};
use crate::inspect::Scope;
use crate::parsers::parse_partition_count;
use crate::terminal::{self, Output};
use crate::{Queue, text};

/// Each of `changes` is a name, a value, or both as `name=value`.
pub async fn config(
    client: &Client,
    scope: Scope<'_>,
    changes: &[String],
    is_confirmed: bool,
    out: &mut Output,
) -> Result<()> {
    let words = Vec::from_iter(changes.iter().flat_map(|word| word.splitn(2, '=').map(str::trim)));
    let (pairs, rest) = words.as_chunks();
    if let [name] = rest {
        bail!(Failure::BadInput(format!(
            "{name} needs a value after it; without arguments, all settings are shown"
        )));
    }
    let repartitioned;
    let (scope, pairs) = match pairs {
        [[name, value]] if name.eq_ignore_ascii_case("partitions") && scope.group.is_none() => {
            let count = parse_partition_count(value).map_err(Failure::BadInput)?;
            repartitioned = repartition(client, scope.queue.clone(), count).await?;
            (Scope { queue: &repartitioned, group: None }, &[][..])
        }
        [_, _, ..] if pairs.iter().any(|[name, _]| name.eq_ignore_ascii_case("partitions")) => {
            bail!(Failure::BadInput(
                "give partitions by itself, and other settings afterwards".into()
            ))
        }
        _ => (scope, pairs),
    };
    let max_dead = pairs.iter().find(|[name, _]| name.eq_ignore_ascii_case("maxdead"));
    if let Some(limit) = max_dead
        .and_then(|[_, value]| value.parse().ok())
        .filter(|_| !is_confirmed && scope.group.is_none())
        && let excess @ 1.. = count_excess_dead(scope.queue, limit).await?
        && !terminal::confirm(&format!("Delete {}?", text::counted(excess, "dead job")))?
    {
        bail!("nothing was changed: answer y, or give --yes");
    }
    let settings = match pairs {
        [] => scope.read().await?.0,
        _ => scope.change(pairs.iter().copied()).await.map_err(blame_input)?,
    };
    if out.is_json {
        return Ok(out.json(&settings.json)?);
    }
    let paused =
        settings.resumes.map_or(if settings.is_paused { "yes" } else { "no" }.into(), |time| {
            format!("until {}", text::moment(time))
        });
    let rows = settings.rows.into_iter().chain([("paused", paused)]);
    Ok(out.table(rows.map(|(name, value)| vec![name.into(), value]))?)
}

/// `maxdead` holds for each partition.
async fn count_excess_dead(queue: &Queue, limit: u64) -> Result<u64> {
    let partitions = queue.partitions();
    let stats = try_join_all(partitions.iter().map(Queue::stats)).await?;
    Ok(stats.iter().map(|stats| stats.dead.saturating_sub(limit)).sum())
}
