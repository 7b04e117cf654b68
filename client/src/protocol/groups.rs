//! GROUPS, and STATS, CONFIG and PURGE with GROUP.

use redis::{FromRedisValue, Value};

use super::operate::parse_concurrency;
use super::values::{Map, Parsed};
use super::{Change, Key, MAX_JOBS, Setting, Writer};
use crate::transport::ConnectionClass;
use crate::{GroupSettings, GroupStats, GroupStatus, Name, Result};

impl Key {
    pub async fn get_group_stats(&self, group: &Name) -> Result<GroupStats> {
        let command = self.command("DQ.STATS").arg(("GROUP", group.as_bytes())).take();
        self.call(ConnectionClass::Reads, command).await
    }

    /// Returns the next cursor, which is 0 at the end, and a page.
    pub async fn scan_groups(
        &self,
        cursor: u64,
        pattern: Option<&Name>,
    ) -> Result<(u64, Vec<GroupStats>)> {
        let mut command = self.command("DQ.GROUPS");
        command
            .arg((cursor, "COUNT", MAX_JOBS))
            .arg(pattern.map(|glob| ("MATCH", glob.as_bytes())));
        self.call(ConnectionClass::Reads, command).await
    }
}

impl Writer<'_> {
    pub async fn configure_group(
        &self,
        group: &Name,
        changes: &[Setting],
    ) -> Result<GroupSettings> {
        let mut command = self.key.command("DQ.CONFIG");
        command
            .arg(("GROUP", group.as_bytes()))
            .arg(Vec::from_iter(changes.iter().map(Setting::name_and_value)));
        Ok(parse_settings(self.send(Change::Repeatable(command)).await?.parse()?)?)
    }

    /// Returns how many jobs it removed, how many are left, and how many of the removed were leased.
    /// It is not sent again if its reply is lost, as that last count would be wrong.
    pub async fn cancel_group(&self, group: &Name) -> Result<(u64, u64, u64)> {
        let command = self
            .key
            .command("DQ.PURGE")
            .arg(("ALL", "WITHLEASED", "GROUP", group.as_bytes()))
            .take();
        self.send(Change::AtMostOnce(command)).await?.parse()
    }
}

fn parse_settings(mut map: Map) -> Parsed<GroupSettings> {
    Ok(GroupSettings {
        concurrency: parse_concurrency(map.take("concurrency")?)?,
        rate: map.take("rate")?,
        burst: map.take("burst")?,
        max_len: map.take("maxlen")?,
        paused: map.take::<String>("paused")? == "yes",
        resumes: map.optional_time("resumes")?,
    })
}

impl FromRedisValue for GroupStats {
    fn from_redis_value(value: Value) -> Parsed<Self> {
        let mut map = Map::from_redis_value(value)?;
        let status: String = map.take("status")?;
        Ok(Self {
            name: map.take("name")?,
            waiting: map.take("waiting")?,
            leased: map.take("leased")?,
            dead: map.take("dead")?,
            lag: map.duration("lag")?,
            status: GroupStatus::KNOWN
                .into_iter()
                .find(|it| it.as_str() == status)
                .unwrap_or(GroupStatus::Unknown),
            own_settings: map.take("own_settings")?,
            next_token: map.optional_time("next_token")?,
            settings: parse_settings(map)?,
        })
    }
}
