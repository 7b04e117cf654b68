//! The model's POP.

use super::contract::{Model, millis};
use super::job::Place::*;
use super::job::{Job, Standing};
use super::steps::{GROUPS, Id};

impl Model {
    pub fn pop(
        &mut self,
        count: usize,
        mut prefetch: usize,
        lease: Option<i64>,
        found: &[String],
    ) -> Vec<String> {
        let (now, mut delivered) = (self.now, Vec::new());
        for id in self.in_state("due") {
            if matches!(self.jobs[id].place, Leased(_)) {
                self.resolve(id);
            }
        }
        self.balance();
        if self.settings.contains_key("rate") || self.settings.contains_key("concurrency") {
            prefetch = 0;
        }
        let (lease_end, max_attempts) = (now + lease.unwrap_or(0), self.attempts());
        let burst = *self.settings.get("burst").unwrap_or(&1);
        let limited = GROUPS.map(|group| self.get_rate(group).map(|_| group));
        let ends_prefetch = |job: &Job| {
            let has_rate = job.run.group.is_some() && limited.contains(&job.run.group);
            prefetch == 0 || has_rate || !job.is_prefetchable(lease_end, max_attempts)
        };
        while delivered.len() < (count + prefetch).max(1)
            && !self.settings.contains_key("paused")
            && self.next_turn <= now
            && (lease.is_none() || self.has_free_lease())
            && let Some(id) = self.next_due(found.get(delivered.len()), ends_prefetch)
        {
            let job = self.jobs.get_mut(id).unwrap();
            if job.is_expired(now) {
                job.expire(now);
                // It rejoins its group's line, before or after others have moved up.
                self.is_undefined |= job.is_live() && job.run.group.is_some();
                self.balance();
                continue;
            }
            if delivered.len() >= count && ends_prefetch(job) {
                break;
            }
            let group = job.run.group;
            if group.is_some() {
                job.standing = Standing::Turn(None);
            }
            job.delivered_due = job.time().unwrap();
            (job.attempts, job.run.burst_start) = (job.attempts + 1, None);
            delivered.push(format!(
                "{id} {} {} {}",
                job.run.payload,
                job.attempts,
                millis(job.time())
            ));
            self.next_turn = self
                .settings
                .get("rate")
                .map_or(0, |period| self.next_turn.max(now - (burst - 1) * period) + period);
            if let Some(lease) = lease {
                (job.place, job.holder) = (Leased(now + lease), Some(self.deliveries.len()));
                self.deliveries.push(id);
            } else {
                job.ack(now, self.settings.get("retention").copied());
            }
            group.into_iter().for_each(|group| self.spend_token(group));
            self.join(id, false);
            self.balance();
        }
        delivered
    }

    /// Jobs that came to the front in the same step may go in any order.
    fn next_due(
        &mut self,
        found: Option<&String>,
        ends_prefetch: impl Fn(&Job) -> bool,
    ) -> Option<Id> {
        let mut due = self.in_state("due");
        let first = *due.first()?;
        due.retain(|id| {
            self.jobs[id].rank() == self.jobs[first].rank() && self.jobs[id].rank().1 > 0
        });
        self.is_undefined |=
            due.len() > 1 && due.iter().any(|id| self.jobs[id].is_expired(self.now));
        let delivered = due.iter().find(|id| found.is_some_and(|found| found == *id));
        Some(
            *delivered
                .or_else(|| due.iter().find(|id| ends_prefetch(&self.jobs[*id])))
                .unwrap_or(&first),
        )
    }
}
