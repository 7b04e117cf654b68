//! The settings of a queue, or of one of its groups, in one form.

use std::time::SystemTime;

use redis_dq::{GroupSettings, Name, Result, Settings};
use serde_json::{Map, Value, json};

use crate::{Queue, text};

/// Whose settings are meant.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub queue: &'a Queue,
    pub group: Option<&'a Name>,
}

pub struct SettingValues {
    pub json: Map<String, Value>,
    /// The name and the text of each, but for the pause.
    pub rows: Vec<(&'static str, String)>,
    pub is_paused: bool,
    pub resumes: Option<SystemTime>,
}

impl Scope<'_> {
    /// Also returns the names of those that it has set. It needs no permission to write.
    pub async fn read(self) -> Result<(SettingValues, Vec<String>)> {
        match self.group {
            Some(name) => self
                .queue
                .group(name)
                .stats()
                .await
                .map(|it| ((&it.settings).into(), it.own_settings)),
            None => self.queue.stats().await.map(|it| ((&it.settings).into(), it.own_settings)),
        }
    }

    /// The server parses the names and values of `changes`.
    pub async fn change(
        self,
        changes: impl IntoIterator<Item = [impl Into<String>; 2]>,
    ) -> Result<SettingValues> {
        let changes = changes.into_iter();
        Ok(match self.group {
            Some(name) => (&changes
                .fold(self.queue.group(name).configure(), |all, [name, value]| all.set(name, value))
                .await?)
                .into(),
            None => (&changes
                .fold(self.queue.configure(), |all, [name, value]| all.set(name, value))
                .await?)
                .into(),
        })
    }

    pub fn describe(self) -> String {
        let queue = text::line(self.queue.name());
        self.group
            .map_or(queue.clone(), |name| format!("The group {} of {queue}", text::line(name)))
    }

    pub fn describe_pause(self, settings: &SettingValues) -> String {
        let status = match settings.resumes {
            Some(time) => format!("paused until {}", text::moment(time)),
            None if settings.is_paused => "paused until you resume it".into(),
            None => "running".into(),
        };
        format!("{} is {status}.", self.describe())
    }
}

impl SettingValues {
    /// Those that have these `names`, with the end of a timed pause.
    pub fn select(mut self, names: &[String]) -> Map<String, Value> {
        self.json
            .retain(|name, value| names.contains(name) || name == "resumes" && !value.is_null());
        self.json
    }
}

fn to_map(settings: Value) -> Map<String, Value> {
    if let Value::Object(map) = settings { map } else { Map::new() }
}

pub fn format_limit(limit: Option<u64>) -> String {
    limit.map_or("unlimited".into(), text::count)
}

pub fn format_rate(rate: &Option<String>) -> String {
    rate.as_ref().map_or("unlimited".into(), text::line)
}

impl From<&Settings> for SettingValues {
    fn from(settings: &Settings) -> Self {
        let delays = Vec::from_iter(settings.retry_delays.iter().copied().map(text::duration));
        let mut rows = vec![
            ("lease", text::duration(settings.lease)),
            ("attempts", text::count(settings.attempts)),
            ("backoff", text::duration(settings.backoff)),
            ("maxbackoff", text::duration(settings.max_backoff)),
            ("retrydelays", if delays.is_empty() { "none".into() } else { delays.join(", ") }),
            ("retention", settings.retention.map_or("none".into(), text::duration)),
            ("rate", format_rate(&settings.rate)),
            ("burst", text::count(settings.burst)),
            ("concurrency", format_limit(settings.concurrency)),
            ("maxlen", format_limit(settings.max_len)),
            ("maxdead", format_limit(settings.max_dead)),
            ("groupconcurrency", format_limit(settings.group_concurrency)),
            ("grouprate", format_rate(&settings.group_rate)),
            ("groupburst", text::count(settings.group_burst)),
            ("groupmaxlen", format_limit(settings.group_max_len)),
        ];
        if let Some(count) = settings.partitions {
            let per_partition =
                rows.iter_mut().filter(|(name, _)| Settings::PER_PARTITION.contains(name));
            per_partition.for_each(|(_, value)| *value = "per partition".into());
            rows.push(("partitions", text::count(count)));
        }
        Self {
            json: to_map(json!(settings)),
            rows,
            is_paused: settings.paused,
            resumes: settings.resumes,
        }
    }
}

impl From<&GroupSettings> for SettingValues {
    fn from(settings: &GroupSettings) -> Self {
        let rows = vec![
            ("concurrency", format_limit(settings.concurrency)),
            ("rate", format_rate(&settings.rate)),
            ("burst", text::count(settings.burst)),
            ("maxlen", format_limit(settings.max_len)),
        ];
        Self {
            json: to_map(json!(settings)),
            rows,
            is_paused: settings.paused,
            resumes: settings.resumes,
        }
    }
}
