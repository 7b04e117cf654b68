//! The lines of an export that have the settings of its queue and groups.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use redis_dq::{Error, Name, Settings, Stats};
use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::exit::{Failure, reject_line};
use crate::inspect::{Scope, SettingValues};
use crate::json::timestamp;
use crate::parsers::parse_partition_count;
use crate::{Queue, terminal, text};

/// These are applied after the jobs, as the source may have had more jobs than they allow.
const LENGTH_LIMITS: [&str; 2] = ["maxlen", "groupmaxlen"];
const MAX_PIPELINED: usize = 500;

type Values = Map<String, Value>;

/// Whose settings a line has.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Queue,
    Partition(usize),
    Group(Name),
}

pub struct SettingsLine {
    pub target: Target,
    pub settings: Values,
}

impl Serialize for SettingsLine {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let target = match &self.target {
            Target::Queue => None,
            Target::Partition(index) => Some(("partition", json!(index))),
            Target::Group(name) => Some(("group", json!(name))),
        };
        serializer.collect_map(target.into_iter().chain([("settings", json!(self.settings))]))
    }
}

/// A line for the queue's own settings, one for each partition that differs, and one for each group
/// that has settings or has used its rate.
pub async fn list_setting_lines(queue: &Queue) -> Result<Vec<SettingsLine>> {
    let stats = queue.stats().await?;
    let select_own =
        |stats: &Stats| SettingValues::from(&stats.settings).select(&stats.own_settings);
    let (mut common, mut lines) = (select_own(&stats), Vec::new());
    if stats.settings.partitions.is_some() {
        let partitions = try_join_all(queue.partitions().iter().map(Queue::stats)).await?;
        let partitions = Vec::from_iter(partitions.iter().map(select_own));
        // Each node has its own end of a timed pause.
        common.retain(|name, value| {
            ["partitions", "resumes"].contains(&&**name)
                || partitions.iter().all(|own| own.get(name) == Some(value))
        });
        for (index, mut settings) in partitions.into_iter().enumerate() {
            settings.retain(|name, _| name != "partitionof" && !common.contains_key(name));
            lines.push(SettingsLine { target: Target::Partition(index), settings });
        }
    }
    lines.insert(0, SettingsLine { target: Target::Queue, settings: common });
    if stats.overridden_groups > 0 || stats.settings.group_rate.is_some() {
        let mut groups = queue.groups();
        while let Some(group) = groups.try_next().await? {
            let mut settings = SettingValues::from(&group.settings).select(&group.own_settings);
            settings
                .extend(group.next_token.map(|time| ("next_token".into(), timestamp(time).into())));
            lines.extend(
                (!settings.is_empty())
                    .then_some(SettingsLine { target: Target::Group(group.name), settings }),
            );
        }
    }
    lines.retain(|line| !line.settings.is_empty());
    Ok(lines)
}

#[derive(Default)]
pub struct FileSettings {
    /// With their line numbers. The queue's are first.
    lines: BTreeMap<Target, (u64, Values)>,
    /// That of the queue that the file is from, if that had partitions.
    pub partition_count: Option<usize>,
}

/// What is left to apply once the jobs are in.
pub struct LengthLimits(Vec<(Queue, Option<Name>, Values)>);

impl FileSettings {
    pub fn add(
        &mut self,
        line_number: u64,
        SettingsLine { target, settings: mut values }: SettingsLine,
    ) -> Result<()> {
        let is_count = |value: &Value| value.is_null() || value.as_i64().is_some_and(|it| it >= 0);
        for name in LENGTH_LIMITS.into_iter().chain(["resumes"]) {
            if let Some(value) = values.get(name).filter(|value| !is_count(value)) {
                bail!(reject_line(
                    line_number,
                    format_args!("{name} takes a whole number, got {value}")
                ));
            }
        }
        let is_queue = target == Target::Queue;
        if let Some(count) = values.remove("partitions").filter(|_| is_queue) {
            let count = parse_partition_count(count.to_string().trim_matches('"'));
            self.partition_count = Some(count.map_err(|reason| reject_line(line_number, reason))?);
        }
        // A scan can give a group twice.
        if self.lines.entry(target).or_insert((line_number, values.clone())).1 != values && is_queue
        {
            bail!(reject_line(line_number, "its settings differ from those of an earlier line"));
        }
        Ok(())
    }

    pub fn get_max_dead(&self) -> Option<u64> {
        self.lines
            .get(&Target::Queue)?
            .1
            .get("maxdead")?
            .to_string()
            .trim_matches(['"', ' '])
            .parse()
            .ok()
    }

    /// Finds the first line with settings that a queue of `partition_count` partitions would lose.
    /// Returns its number and a description.
    pub fn find_conflict(&self, partition_count: usize) -> Option<(u64, String)> {
        self.lines.iter().find_map(|(target, (line_number, values))| {
            let mut names = Vec::from_iter(values.keys().map(String::as_str));
            let owner = match target {
                Target::Queue if partition_count > 1 => {
                    names.retain(|name| Settings::PER_PARTITION.contains(name));
                    "the queue".into()
                }
                Target::Partition(index)
                    if self.partition_count != Some(partition_count)
                        || *index >= partition_count =>
                {
                    format!("partition {index}")
                }
                _ => return None,
            };
            let (list, count) = (text::line(names.join(", ")), partition_count as u64);
            let target = text::counted(count, "partition");
            let description =
                format!("{owner} has {list} for its one key, which cannot move to {target}");
            (!names.is_empty()).then_some((*line_number, description))
        })
    }

    pub async fn apply(mut self, queue: &Queue) -> Result<LengthLimits> {
        let now = if self.lines.is_empty() { 0 } else { timestamp(queue.stats().await?.time) };
        let partitions = queue.partitions();
        let apply_one = async |(target, (line_number, values)): (Target, (u64, Values))| {
            let (queue, group) = match target {
                Target::Queue => (queue, None),
                Target::Partition(index) => (&partitions[index], None),
                Target::Group(name) => (queue, Some(name)),
            };
            let scope = Scope { queue, group: group.as_ref() };
            let is_partition = partitions.len() > 1
                && group.is_none()
                && partitions.iter().any(|it| it.name() == queue.name());
            let rest = apply_line(scope, is_partition, line_number, values.clone(), now).await?;
            if rest.is_none() {
                terminal::note(format!(
                    "{} has settings of its own, so the file's were not applied: {}",
                    scope.describe(),
                    text::line(Value::Object(values).to_string())
                ));
            }
            anyhow::Ok((queue.clone(), group, rest.unwrap_or_default()))
        };
        let mut limits = Vec::new();
        self.lines.retain(|_, (_, values)| !values.is_empty());
        if let Some(line) = self.lines.remove_entry(&Target::Queue) {
            limits.push(apply_one(line).await?);
        }
        let results = stream::iter(self.lines).map(apply_one).buffered(MAX_PIPELINED);
        limits.extend(results.try_collect::<Vec<_>>().await?);
        limits.retain(|(.., values)| !values.is_empty());
        Ok(LengthLimits(limits))
    }
}

/// Returns the length limits, or `None` if the target has other settings. `now` is the server's time.
async fn apply_line(
    scope: Scope<'_>,
    is_partition: bool,
    line_number: u64,
    mut values: Values,
    now: u64,
) -> Result<Option<Values>> {
    let blame_line = |error| match error {
        error @ Error::Refused(_) => anyhow::Error::from(Failure::BadInput(format!(
            "line {line_number}: {error}. No job was imported, but other settings may have been."
        ))),
        other => other.into(),
    };
    let (current, own_names) = scope.read().await.map_err(blame_line)?;
    let mut own = current.select(&own_names);
    // A partition's other settings are those of its queue.
    own.retain(|name, _| {
        name != "partitions"
            && (!is_partition
                || values.contains_key(name)
                || Settings::PER_PARTITION.contains(&&**name))
    });
    let next_token = values.remove("next_token").map(|time| ("next_token".into(), time));
    let remaining_pause =
        values.remove("resumes").and_then(|time| Some(time.as_u64()?.saturating_sub(now)));
    match remaining_pause {
        Some(0) => _ = values.remove("paused"),
        Some(_) => _ = own.remove("resumes"),
        None => {}
    }
    let has_same_settings = !own.is_empty() && own == values;
    // An import that stopped has applied all but these.
    let limits: Values =
        LENGTH_LIMITS.into_iter().filter_map(|name| values.remove_entry(name)).collect();
    if has_same_settings {
        if !limits.is_empty() {
            scope.change(limits.keys().map(|name| [name.as_str(), "default"])).await?;
        }
        return Ok(Some(limits));
    }
    if !own.is_empty() && own != values {
        return Ok(None);
    }
    values.extend(next_token);
    values.extend(
        remaining_pause
            .filter(|&millis| millis > 0)
            .map(|millis| ("paused".into(), format!("{millis}ms").into())),
    );
    let applied = scope.change(to_arguments(values)).await.map_err(blame_line)?;
    if applied.is_paused && scope.group.is_none() {
        terminal::note(scope.describe_pause(&applied));
    }
    Ok(Some(limits))
}

fn to_arguments(values: Values) -> impl Iterator<Item = [String; 2]> {
    values.into_iter().map(|(name, value)| match value {
        Value::String(text) => [name, text],
        Value::Null => [name, "none".into()],
        Value::Array(items) => {
            [name, Vec::from_iter(items.iter().map(Value::to_string)).join(",").replace('"', "")]
        }
        other => [name, other.to_string()],
    })
}

impl LengthLimits {
    pub async fn apply(self) -> Result<()> {
        let apply_one = async |(queue, group, values): (Queue, Option<Name>, Values)| {
            Scope { queue: &queue, group: group.as_ref() }
                .change(to_arguments(values))
                .await
                .map(drop)
        };
        Ok(stream::iter(self.0).map(apply_one).buffered(MAX_PIPELINED).try_collect().await?)
    }
}
