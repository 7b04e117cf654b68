//! Calls for tools, whose values are text for the server to parse.

use crate::transport::parse_number;
use crate::{Error, JobFields, JobId, Outcome, Pushed, Queue, Result};

impl<T> Queue<T> {
    /// Adds up to 1,000 jobs in any state, all or none in each partition, and keeps those that the queue has. The
    /// command is queued by this call, so the result may be awaited later.
    pub fn restore(
        &self,
        jobs: &[JobFields],
    ) -> impl Future<Output = Result<Vec<Outcome>>> + use<'_, T> {
        let mut indexes = vec![Vec::new(); self.keys.list().len()];
        for (index, job) in jobs.iter().enumerate() {
            let routing_key = if self.keys.is_partitioned() { job.find_routing_key() } else { &[] };
            indexes[self.keys.get_index(routing_key)].push(index);
        }
        let mut replies = Vec::new();
        for (key, indexes) in self.keys.list().iter().zip(indexes).filter(|it| !it.1.is_empty()) {
            replies.push((
                key.restore(indexes.iter().map(|&index| &jobs[index]).collect(), false),
                indexes,
            ));
        }
        let mut outcomes = vec![Outcome::Absent; jobs.len()];
        async move {
            for (reply, indexes) in replies {
                let own = reply.await.map_err(|error| match error {
                    Error::InvalidJob { index, reason } => Error::InvalidJob {
                        index: indexes.get(index).copied().unwrap_or(index),
                        reason,
                    },
                    other => other,
                })?;
                indexes.into_iter().zip(own).for_each(|(index, outcome)| outcomes[index] = outcome);
            }
            Ok(outcomes)
        }
    }

    /// Checks the jobs as [`Queue::restore`] does, and changes nothing. Its result is empty.
    pub fn check_restore(
        &self,
        jobs: &[JobFields],
    ) -> impl Future<Output = Result<Vec<Outcome>>> + use<'_, T> {
        self.keys.main.restore(jobs.iter().collect(), true)
    }

    /// DQ.PUSH with `arguments` after the payload, such as `["DELAY", "5m"]`. `None` if nothing was
    /// added. It is not sent again if its reply is lost.
    pub async fn push_with_arguments(
        &self,
        payload: &T,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<Option<Pushed>> {
        let (payload, mut arguments) = (self.codec.encode(payload)?, super::as_bytes(arguments));
        let find_value = |keyword| find_push_option(&arguments, keyword);
        let (generated_id, id, group) = (JobId::generate(), find_value("ID"), find_value("GROUP"));
        // The server's own id would not select its partition.
        let needs_own_id =
            ["XX", "UNIQUE", "EVERY", "CRON"].into_iter().any(|it| find_value(it).is_some());
        if self.keys.is_partitioned() && id.is_none() && !needs_own_id {
            arguments.splice(..0, [b"ID", generated_id.as_bytes()]);
        }
        let key = self.keys.route(group.or(id).unwrap_or(generated_id.as_bytes()));
        key.push_with_arguments(&payload, &arguments).await
    }
}

fn parse_count(text: &[u8]) -> usize {
    parse_number(text).unwrap_or(0).min(u16::MAX.into()) as usize
}

/// The argument after `keyword`, where that is an option of DQ.PUSH rather than a value.
fn find_push_option<'a>(mut arguments: &[&'a [u8]], keyword: &str) -> Option<&'a [u8]> {
    loop {
        let (option, value) = (arguments.first()?, arguments.get(1).copied().unwrap_or_default());
        let length = match &*option.to_ascii_uppercase() {
            option if option == keyword.as_bytes() => return Some(value),
            b"NX" | b"XX" => 1,
            b"HEADERS" => 2 + 2 * parse_count(value),
            _ => 2,
        };
        arguments = arguments.get(length..)?;
    }
}

impl JobFields<'_> {
    /// The group, or else the id. A deferred push takes its job's place, so its group is what counts.
    fn find_routing_key(&self) -> &[u8] {
        let (mut fields, mut id, mut group) = (self.0.iter(), None, None);
        while let Some((name, value)) = fields.next() {
            match &*name.to_ascii_lowercase() {
                "id" => id = Some(&**value),
                "group" => group = Some(&**value),
                "next" => group = None,
                "headers" => fields.by_ref().take(parse_count(value)).for_each(drop),
                "errors" => fields.by_ref().take(2 * parse_count(value)).for_each(drop),
                _ => {}
            }
        }
        group.or(id).unwrap_or_default()
    }
}
