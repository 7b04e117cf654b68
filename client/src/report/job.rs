//! What the server says about a job, and its one JSON shape.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::{FailedAttempt, FinalOutcome, Millis, State};
use crate::{Headers, JobId, Name};

/// A job as it is stored. It serializes as `dq` prints it, without the fields that are `None`.
#[derive(Debug)]
#[non_exhaustive]
pub struct JobInfo<T> {
    /// Its id.
    pub id: JobId,
    /// The key that has it: its queue, or its partition. It is not serialized.
    pub key: std::sync::Arc<str>,
    /// Where it stands.
    pub state: State,
    /// An error if it does not decode, which may be why the job is dead.
    pub payload: crate::Result<T>,
    /// Its due time; the lease's end if it is leased, the time of death if it is dead, and when
    /// it is forgotten if it is done.
    pub due: Option<SystemTime>,
    /// Deliveries so far.
    pub attempts: u64,
    /// Why its latest failure happened.
    pub error: Option<String>,
    /// What it was pushed with.
    pub options: JobOptions,
    /// See [`Push::group`](crate::Push::group).
    pub group: Option<Name>,
    /// The whole payload's length in bytes. `None` if it has no payload.
    pub size: Option<u64>,
    /// Who has it, if it is leased. This client's pops give their host and process id first.
    pub holder: Option<Name>,
    /// When that delivery began.
    pub leased_at: Option<SystemTime>,
    /// A push that came while it was leased.
    pub next: Option<NextRun<T>>,
    /// It changes when the job does. See [`Queue::if_match`](crate::Queue::if_match).
    pub etag: String,
    /// See [`Push::header`](crate::Push::header).
    pub headers: Headers,
    /// Its last 10 failures, oldest first.
    pub errors: Vec<FailedAttempt>,
    /// When it ended, if it is done.
    pub finished_at: Option<SystemTime>,
    /// How it ended, if it is done.
    pub outcome: Option<FinalOutcome>,
    /// From [`Scan::details`](crate::Scan::details): further fields for [`Queue::restore`](crate::Queue::restore).
    pub details: Vec<(String, Name)>,
}

/// The run that follows a running delivery.
#[derive(Debug)]
#[non_exhaustive]
pub struct NextRun<T> {
    /// An error if it does not decode.
    pub payload: crate::Result<T>,
    /// When it is due.
    pub due: SystemTime,
    /// What it was pushed with.
    pub options: JobOptions,
    /// See [`Push::group`](crate::Push::group).
    pub group: Option<Name>,
    /// The whole payload's length in bytes. `None` if it has no payload.
    pub size: Option<u64>,
    /// See [`Push::header`](crate::Push::header).
    pub headers: Headers,
    /// See [`JobInfo::details`].
    pub details: Vec<(String, Name)>,
}

/// A job's own options.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct JobOptions {
    /// See [`Push::attempts`](crate::Push::attempts).
    pub attempts: Option<u64>,
    /// See [`Push::backoff`](crate::Push::backoff).
    pub backoff: Option<Duration>,
    /// See [`Push::max_backoff`](crate::Push::max_backoff).
    pub max_backoff: Option<Duration>,
    /// See [`Push::max_wait`](crate::Push::max_wait).
    pub max_wait: Option<Duration>,
    /// See [`Push::ttl`](crate::Push::ttl).
    pub ttl: Option<Duration>,
    /// See [`Push::unique`](crate::Push::unique).
    pub unique: Option<Duration>,
    /// When it recurs.
    pub schedule: Option<Schedule>,
    /// See [`Push::until`](crate::Push::until).
    pub until: Option<SystemTime>,
}

/// When a recurring job runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Schedule {
    /// At a fixed interval.
    Every(#[serde(serialize_with = "Millis::write")] Duration),
    /// At each match of a cron expression.
    Cron {
        /// Five to seven fields, or a name such as `@daily`.
        expression: String,
        /// The name of a time zone, or an offset such as `+08:00`.
        zone: String,
    },
}

impl<T> JobInfo<T> {
    /// Converts its payload, and that of its next run.
    pub fn map_payload<U>(self, convert: impl Fn(T) -> U) -> JobInfo<U> {
        let next = self.next.map(|next| NextRun {
            payload: next.payload.map(&convert),
            due: next.due,
            options: next.options,
            group: next.group,
            size: next.size,
            headers: next.headers,
            details: next.details,
        });
        JobInfo {
            id: self.id,
            key: self.key,
            state: self.state,
            payload: self.payload.map(convert),
            due: self.due,
            attempts: self.attempts,
            error: self.error,
            options: self.options,
            group: self.group,
            size: self.size,
            holder: self.holder,
            leased_at: self.leased_at,
            next,
            etag: self.etag,
            headers: self.headers,
            errors: self.errors,
            finished_at: self.finished_at,
            outcome: self.outcome,
            details: self.details,
        }
    }
}

/// Collects a map's entries first, as some formats need their count.
type Entries<'a, T> = Vec<(&'static str, Field<'a, T>)>;

#[derive(Serialize)]
#[serde(untagged)]
enum Field<'a, T> {
    Number(u64),
    Text(&'a str),
    Name(&'a Name),
    Payload(&'a T),
    Options(&'a JobOptions),
    Schedule(&'a Schedule),
    Next(&'a NextRun<T>),
    Headers(&'a Headers),
    Errors(&'a [FailedAttempt]),
    Details(BTreeMap<&'a str, &'a Name>),
}

fn serialize_entries<T: Serialize, S: Serializer>(
    entries: Entries<T>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(Some(entries.len()))?;
    entries.iter().try_for_each(|(name, value)| map.serialize_entry(name, value))?;
    map.end()
}

fn add_present<'a, T, const N: usize>(
    entries: &mut Entries<'a, T>,
    fields: [(&'static str, Option<Field<'a, T>>); N],
) {
    entries.extend(fields.into_iter().filter_map(|(name, value)| Some((name, value?))));
}

fn to_number<'a, T>(time: &impl Millis) -> Option<Field<'a, T>> {
    time.millis().map(Field::Number)
}

fn to_details<T>(details: &[(String, Name)]) -> Option<Field<'_, T>> {
    (!details.is_empty()).then(|| {
        Field::Details(details.iter().map(|(name, value)| (name.as_str(), value)).collect())
    })
}

impl JobOptions {
    /// With the names that DQ.GET has.
    fn add_entries<'a, T>(&'a self, entries: &mut Entries<'a, T>) {
        add_present(
            entries,
            [
                ("max_attempts", self.attempts.map(Field::Number)),
                ("backoff", to_number(&self.backoff)),
                ("maxbackoff", to_number(&self.max_backoff)),
                ("maxwait", to_number(&self.max_wait)),
                ("ttl", to_number(&self.ttl)),
                ("unique", to_number(&self.unique)),
                ("until", to_number(&self.until)),
            ],
        );
        match &self.schedule {
            Some(Schedule::Every(interval)) => {
                add_present(entries, [("every", to_number(interval))])
            }
            Some(Schedule::Cron { expression, zone }) => {
                entries.extend([("cron", Field::Text(expression)), ("tz", Field::Text(zone))])
            }
            None => {}
        }
    }
}

impl Serialize for JobOptions {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entries = Entries::<()>::new();
        self.add_entries(&mut entries);
        add_present(&mut entries, [("schedule", self.schedule.as_ref().map(Field::Schedule))]);
        serialize_entries(entries, serializer)
    }
}

impl<T: Serialize> Serialize for JobInfo<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entries = Vec::with_capacity(16);
        add_present(
            &mut entries,
            [
                ("id", Some(Field::Name(&self.id))),
                ("state", Some(Field::Text(self.state.as_str()))),
                (
                    "payload",
                    self.payload.as_ref().ok().filter(|_| self.size.is_some()).map(Field::Payload),
                ),
                ("due", to_number(&self.due)),
                ("attempts", Some(Field::Number(self.attempts))),
                ("error", self.error.as_deref().map(Field::Text)),
            ],
        );
        self.options.add_entries(&mut entries);
        add_present(
            &mut entries,
            [
                ("options", Some(Field::Options(&self.options))),
                ("next", self.next.as_ref().map(Field::Next)),
                ("size", self.size.map(Field::Number)),
                ("group", self.group.as_ref().map(Field::Name)),
                ("holder", self.holder.as_ref().map(Field::Name)),
                ("leased_at", to_number(&self.leased_at)),
                ("etag", Some(Field::Text(&self.etag))),
                ("headers", (!self.headers.is_empty()).then_some(Field::Headers(&self.headers))),
                ("errors", (!self.errors.is_empty()).then_some(Field::Errors(&self.errors))),
                ("finished_at", to_number(&self.finished_at)),
                ("outcome", self.outcome.map(|outcome| Field::Text(outcome.as_str()))),
                ("details", to_details(&self.details)),
            ],
        );
        serialize_entries(entries, serializer)
    }
}

impl<T: Serialize> Serialize for NextRun<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entries = Vec::new();
        add_present(
            &mut entries,
            [
                ("payload", self.payload.as_ref().ok().map(Field::Payload)),
                ("due", to_number(&self.due)),
            ],
        );
        self.options.add_entries(&mut entries);
        add_present(
            &mut entries,
            [
                ("options", Some(Field::Options(&self.options))),
                ("size", self.size.map(Field::Number)),
                ("group", self.group.as_ref().map(Field::Name)),
                ("headers", (!self.headers.is_empty()).then_some(Field::Headers(&self.headers))),
                ("details", to_details(&self.details)),
            ],
        );
        serialize_entries(entries, serializer)
    }
}
