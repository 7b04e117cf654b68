//! The model's groups: who is held, and who goes behind whom.

use super::contract::Model;
use super::job::Place::*;
use super::job::{Job, Standing};
use super::steps::{GROUPS, Group, Id, Step, UNLIMITED};

impl Model {
    pub fn has_group_limits(&self) -> bool {
        self.settings.contains_key("grouprate") || !self.overrides.is_empty()
    }

    /// `None` if it has no such limit.
    fn get_limit(&self, group: &'static str, name: &'static str) -> Option<i64> {
        match self.overrides.get(&(group, name)) {
            Some(&UNLIMITED) if name != "burst" => None,
            Some(&value) => Some(value),
            None => self.settings.get(&*format!("group{name}")).copied(),
        }
    }

    /// The period of one token, and the burst.
    pub fn get_rate(&self, group: &'static str) -> Option<(i64, i64)> {
        Some((self.get_limit(group, "rate")?, self.get_limit(group, "burst").unwrap_or(1)))
    }

    fn get_oldest_token(&self, group: &str, (period, burst): (i64, i64)) -> i64 {
        self.next_tokens.get(group).map_or(0, |time| *time).max(self.now - (burst - 1) * period)
    }

    fn count_tokens(&self, group: &'static str) -> usize {
        match self.get_rate(group) {
            _ if self.overrides.get(&(group, "paused")).is_some_and(|&end| end > self.now) => 0,
            Some(rate) => ((self.now - self.get_oldest_token(group, rate)).div_euclid(rate.0) + 1)
                .max(0) as usize,
            None => usize::MAX,
        }
    }

    pub fn spend_token(&mut self, group: &'static str) {
        if let Some(rate) = self.get_rate(group) {
            self.next_tokens.insert(group, self.get_oldest_token(group, rate) + rate.0);
        }
    }

    /// What `step` has done to the state of the rates.
    pub fn update_rates(&mut self, step: &Step, old_rates: [Option<(i64, i64)>; 2]) {
        if matches!(step, Step::Purge("ALL", None)) {
            self.next_tokens.clear();
        }
        for (group, old) in GROUPS.into_iter().zip(old_rates) {
            let (Some(&time), new) = (self.next_tokens.get(group), self.get_rate(group)) else {
                continue;
            };
            // The contract leaves open how many tokens a changed burst has, and when the state goes.
            let has_burst = [old, new].iter().flatten().any(|(_, burst)| *burst > 1);
            self.is_undefined |= old != new && has_burst;
            self.is_undefined |= self.jobs.is_empty() && old != new;
            self.next_tokens
                .insert(group, new.map_or(0, |(period, _)| time.min(self.now + period)));
        }
    }

    /// Whether the job, or its deferred push, is a live one of `group`.
    pub fn is_in_group(&self, id: Id, group: Group) -> bool {
        let is_member = |job: &Job| {
            job.run.group == group || job.next.as_ref().is_some_and(|it| it.1.group == group)
        };
        self.jobs.get(id).is_some_and(|job| job.is_live() && is_member(job))
    }

    pub fn has_room_in(&self, group: &'static str, added_count: usize) -> bool {
        let count =
            self.jobs.values().filter(|job| job.is_live() && job.run.group == Some(group)).count();
        self.get_limit(group, "maxlen").is_none_or(|limit| (count + added_count) as i64 <= limit)
    }

    fn free_turns(&self, group: &'static str) -> usize {
        let used_count = self
            .jobs
            .values()
            .filter(|job| job.run.group == Some(group) && job.has_permit())
            .count();
        let own = self.overrides.get(&(group, "concurrency"));
        match *own.or(self.settings.get("groupconcurrency")).unwrap_or(&1) {
            UNLIMITED => usize::MAX,
            limit => (limit as usize).saturating_sub(used_count),
        }
    }

    /// Its waiting jobs that have a permit.
    fn list_retries(&self, group: &str) -> Vec<Id> {
        let is_retry = |job: &Job| {
            job.run.group == Some(group) && job.has_permit() && matches!(job.place, Waiting(_))
        };
        self.jobs.keys().copied().filter(|id| is_retry(&self.jobs[id])).collect()
    }

    /// The group's jobs that wait for their first delivery, in order.
    fn line(&self, group: &str) -> Vec<Id> {
        let mut ids: Vec<Id> = self.jobs.keys().copied().collect();
        ids.retain(|id| {
            let job = &self.jobs[id];
            let is_in_line = matches!(job.standing, Standing::Held | Standing::Front(_));
            job.run.group == Some(group) && is_in_line
        });
        ids.sort_by_key(|id| (self.jobs[id].time(), self.jobs[id].number));
        ids
    }

    fn behind_others(&self, id: Id) -> Option<(i64, usize)> {
        (self.jobs[id].time() <= Some(self.now)).then_some((self.now, self.step))
    }

    /// Puts a job in line if it has just started afresh.
    pub fn join(&mut self, id: Id, has_just_run: bool) {
        let Some(job) = self.jobs.get_mut(id) else { return };
        let (Some(group), Waiting(_), Standing::Outside) = (job.run.group, job.place, job.standing)
        else {
            return;
        };
        self.joined += 1;
        (job.number, job.standing, job.holder) = (self.joined, Standing::Held, None);
        let line = self.line(group);
        let (ahead, behind) = line.split_at(line.iter().position(|other| *other == id).unwrap());
        let is_front = |id: &Id| self.jobs[id].standing != Standing::Held;
        let ready_count = ahead.len()
            + self.list_retries(group).iter().filter(|id| !self.jobs[*id].is_held()).count();
        let has_room = ahead.iter().all(is_front)
            && ahead.len() < self.free_turns(group)
            && ready_count < self.count_tokens(group);
        if has_room || behind.iter().any(is_front) {
            self.jobs.get_mut(id).unwrap().standing =
                Standing::Front(self.behind_others(id).filter(|_| has_just_run));
        }
    }

    /// Of each group's jobs that have a permit or can get one, the earliest are ready, one for each token.
    pub fn balance(&mut self) {
        for group in GROUPS {
            let (fresh, retries) = (self.line(group), self.list_retries(group));
            let mut ready =
                Vec::from_iter(fresh.iter().take(self.free_turns(group)).chain(&retries));
            ready.sort_by_key(|id| (self.jobs[*id].time(), self.jobs[*id].number));
            ready.truncate(self.count_tokens(group));
            for id in fresh.iter().chain(&retries) {
                let job = &self.jobs[id];
                let standing = match (job.standing, ready.contains(&id)) {
                    (_, false) if job.has_permit() => Standing::HeldRetry,
                    (_, false) => Standing::Held,
                    (Standing::Held, true) => Standing::Front(self.behind_others(id)),
                    (Standing::HeldRetry, true) => Standing::Turn(self.behind_others(id)),
                    (ready, true) => ready,
                };
                self.jobs.get_mut(id).unwrap().standing = standing;
            }
        }
    }
}
