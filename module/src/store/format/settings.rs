//! A queue's settings, and a group's overrides, as [tagged fields](super::fields).

use super::fields::Value::Number;
use super::fields::{self, Writer, skip};
use super::v2::VERSION;
use crate::queue::{Millis, Rate, Settings, Timestamp};

/// The fields of a queue's settings.
mod setting {
    pub const LEASE: u32 = 1;
    pub const ATTEMPTS: u32 = 2;
    pub const BACKOFF: u32 = 3;
    pub const MAX_BACKOFF: u32 = 4;
    pub const PAUSED: u32 = 5;
    pub const MAX_LEN: u32 = 6;
    pub const MAX_DEAD: u32 = 7;
    /// It must come before the rate's other fields.
    pub const RATE_COUNT: u32 = 8;
    pub const RATE_PERIOD: u32 = 9;
    pub const RATE_NEXT_TOKEN: u32 = 10;
    pub const CONCURRENCY: u32 = 11;
    pub const GROUP_CONCURRENCY: u32 = 12;
    pub const RESUMES: u32 = 13;
    pub const BURST: u32 = 14;
    /// It must come before the period.
    pub const GROUP_RATE_COUNT: u32 = 15;
    pub const GROUP_RATE_PERIOD: u32 = 16;
    pub const GROUP_BURST: u32 = 17;
    pub const GROUP_MAX_LEN: u32 = 18;
    pub const OVERRIDE_GROUPS: u32 = 19;
    pub const OVERRIDE_FIELDS: u32 = 20;
    pub const OVERRIDE_BYTES: u32 = 21;
    pub const RETENTION: u32 = 22;
    /// Once for each delay, in order.
    pub const RETRY_DELAY: u32 = 23;
    pub const PARTITIONS: u32 = 24;
    pub const PARTITION_OF: u32 = 25;
}

pub fn encode_settings(settings: &Settings) -> Vec<u8> {
    let mut out = Writer::new(VERSION);
    out.number(setting::LEASE, settings.lease.map(|lease| lease.0));
    out.number(setting::ATTEMPTS, settings.attempts);
    out.number(setting::BACKOFF, settings.backoff.map(|backoff| backoff.0));
    out.number(setting::MAX_BACKOFF, settings.max_backoff.map(|cap| cap.0));
    out.number(setting::PAUSED, settings.paused.then_some(1));
    out.number(setting::RESUMES, settings.resumes.map(|time| time.0));
    out.number(setting::MAX_LEN, settings.max_len);
    out.number(setting::MAX_DEAD, settings.max_dead);
    if let Some(rate) = settings.rate {
        out.number(setting::RATE_COUNT, rate.count.get());
        out.number(setting::RATE_PERIOD, rate.period.0);
        out.number(setting::RATE_NEXT_TOKEN, rate.next_token_nanos);
    }
    out.number(setting::CONCURRENCY, settings.concurrency);
    out.number(setting::GROUP_CONCURRENCY, settings.group_concurrency);
    out.number(setting::BURST, settings.burst);
    if let Some(rate) = settings.group_rate {
        out.number(setting::GROUP_RATE_COUNT, rate.count.get());
        out.number(setting::GROUP_RATE_PERIOD, rate.period.0);
    }
    out.number(setting::GROUP_BURST, settings.group_burst);
    out.number(setting::GROUP_MAX_LEN, settings.group_max_len);
    if settings.overrides.field_count > 0 {
        out.number(setting::OVERRIDE_GROUPS, settings.overrides.group_count);
        out.number(setting::OVERRIDE_FIELDS, settings.overrides.field_count);
        out.number(setting::OVERRIDE_BYTES, settings.overrides.byte_count);
    }
    out.number(setting::RETENTION, settings.retention.map(|duration| duration.0));
    for delay in settings.retry_delays.as_deref().unwrap_or_default() {
        out.number(setting::RETRY_DELAY, delay.0);
    }
    out.number(setting::PARTITIONS, settings.partitions);
    out.optional_number(setting::PARTITION_OF, settings.partition_of);
    out.finish()
}

pub fn decode_settings(bytes: &[u8]) -> Option<Settings> {
    let (mut settings, mut retry_delays) = (Settings::default(), Vec::new());
    fields::read(bytes, |field| {
        let Number(number) = field.value else { return skip(field) };
        match field.number {
            setting::LEASE => settings.lease = Some(Millis(number)),
            setting::ATTEMPTS => settings.attempts = Some(number),
            setting::BACKOFF => settings.backoff = Some(Millis(number)),
            setting::MAX_BACKOFF => settings.max_backoff = Some(Millis(number)),
            setting::PAUSED => settings.paused = true,
            setting::RESUMES => settings.resumes = Some(Timestamp(number)),
            setting::MAX_LEN => settings.max_len = Some(number),
            setting::MAX_DEAD => settings.max_dead = Some(number),
            setting::RATE_COUNT => settings.rate = Some(create_rate(number)?),
            setting::RATE_PERIOD => settings.rate.as_mut()?.period = Millis(number),
            setting::RATE_NEXT_TOKEN => settings.rate.as_mut()?.next_token_nanos = number,
            setting::CONCURRENCY => settings.concurrency = Some(number),
            setting::GROUP_CONCURRENCY => settings.group_concurrency = Some(number),
            setting::BURST => settings.burst = Some(number),
            setting::GROUP_RATE_COUNT => settings.group_rate = Some(create_rate(number)?),
            setting::GROUP_RATE_PERIOD => settings.group_rate.as_mut()?.period = Millis(number),
            setting::GROUP_BURST => settings.group_burst = Some(number),
            setting::GROUP_MAX_LEN => settings.group_max_len = Some(number),
            setting::OVERRIDE_GROUPS => settings.overrides.group_count = number,
            setting::OVERRIDE_FIELDS => settings.overrides.field_count = number,
            setting::OVERRIDE_BYTES => settings.overrides.byte_count = number,
            setting::RETENTION => settings.retention = Some(Millis(number)),
            setting::RETRY_DELAY => retry_delays.push(Millis(number)),
            setting::PARTITIONS => settings.partitions = Some(number),
            setting::PARTITION_OF => settings.partition_of = Some(number),
            _ => skip(field)?,
        }
        Some(())
    })?;
    settings.retry_delays = (!retry_delays.is_empty()).then(|| retry_delays.into());
    Some(settings)
}

fn create_rate(count: u64) -> Option<Rate> {
    Some(Rate { count: count.try_into().ok()?, period: Millis::ZERO, next_token_nanos: 0 })
}
