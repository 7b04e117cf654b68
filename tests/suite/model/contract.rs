//! The contract for one queue, written the plain and slow way. It shares no code with the module.
//! The server's backoff is zero, as jitter would leave a due time open.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::job::Place::*;
use super::job::{Job, Run, Standing};
use super::steps::{GROUPS, IDS, Id, Push, Recent, STATES, Schedule, Step};

#[derive(Clone, Default)]
pub struct Model {
    pub now: i64,
    /// Counts the steps, from 1.
    pub step: usize,
    pub joined: usize,
    /// The contract leaves open what the last step did.
    pub is_undefined: bool,
    pub jobs: BTreeMap<Id, Job>,
    pub settings: HashMap<&'static str, i64>,
    pub next_turn: i64,
    /// By group and name. That of `paused` is the time of its end.
    pub overrides: HashMap<(&'static str, &'static str), i64>,
    /// For the groups that have used their rates.
    pub next_tokens: HashMap<&'static str, i64>,
    pub deliveries: Vec<Id>,
    /// Jobs whose retention has ended, which the server's timer may not have come to yet.
    pub expired_ids: BTreeSet<Id>,
}

pub fn millis(time: Option<i64>) -> String {
    time.map_or("nil".into(), |time| (time * 1000).to_string())
}

impl Model {
    pub fn new(now: i64) -> Self {
        Self { now, ..Self::default() }
    }

    /// A ZADD of the time that a job has, or was last given by DQ, cannot be told from none.
    pub fn zadd_is_defined(&self, id: Id, due: Option<i64>) -> bool {
        !self.expired_ids.contains(id)
            && self.jobs.get(id).is_none_or(|job| {
                matches!(job.place, Leased(_) | Dead(_) | Done(_))
                    || job.time() != due && (due.is_none() || job.before_zadd != due)
            })
    }

    pub fn attempts(&self) -> i64 {
        *self.settings.get("attempts").unwrap_or(&3)
    }

    /// Earliest first.
    pub fn in_state(&self, state: &str) -> Vec<Id> {
        let mut ids: Vec<Id> = self.jobs.keys().copied().collect();
        ids.retain(|id| self.jobs[id].state(self.now) == state);
        ids.sort_by_key(|id| self.jobs[id].rank());
        ids
    }

    pub fn resolve(&mut self, id: Id) {
        let (now, attempts) = (self.now, self.attempts());
        let was_leased = self.jobs.get(id).is_some_and(Job::runs_in_a_group);
        self.jobs.entry(id).and_modify(|job| job.resolve(now, attempts));
        self.join(id, was_leased);
    }

    pub fn has_free_lease(&self) -> bool {
        self.settings
            .get("concurrency")
            .is_none_or(|&most| (self.in_state("leased").len() as i64) < most)
    }

    fn held(&mut self, recent: Recent) -> Option<(Id, &mut Job)> {
        let delivery = self.deliveries.len() - 1 - recent;
        let id = self.deliveries[delivery];
        self.jobs.get_mut(id).filter(|job| job.holder == Some(delivery)).map(|job| (id, job))
    }

    /// Returns the reply, or an error's code, where the contract fixes it. `delivered` is what the
    /// server's POP gave, which decides among jobs that may go in any order.
    pub fn apply(&mut self, step: &Step, delivered: &[String]) -> Option<String> {
        self.step += 1;
        let (had_limits, old_rates) =
            (self.has_group_limits(), GROUPS.map(|group| self.get_rate(group)));
        let mut leased: Vec<Id> = self.jobs.keys().copied().collect();
        leased.retain(|id| self.jobs[id].runs_in_a_group());
        let reply = self.reply(step, delivered);
        if matches!(step, Step::Wait(_)) && had_limits {
            // The test follows it with a POP, which runs the groups' timers.
            self.expire_done_jobs();
            return reply;
        }
        self.update_rates(step, old_rates);
        for id in IDS {
            self.join(id, leased.contains(&id));
        }
        self.balance();
        let dead = self.in_state("dead");
        let kept = self.settings.get("maxdead").map_or(dead.len(), |&most| most as usize);
        dead.iter().rev().skip(kept).for_each(|id| self.jobs.get_mut(id).unwrap().keep_only_id());
        self.expire_done_jobs();
        reply
    }

    fn expire_done_jobs(&mut self) {
        let is_expired = |job: &Job| matches!(job.place, Done(end) if end <= self.now);
        for (id, job) in self.jobs.iter_mut().filter(|(_, job)| job.is_retained && is_expired(job))
        {
            job.keep_only_id();
            self.expired_ids.insert(id);
            // The counts miss its id until the timer has rewritten it.
            self.is_undefined |= !is_expired(job);
        }
        self.jobs.retain(|_, job| !is_expired(job));
    }

    fn reply(&mut self, step: &Step, delivered: &[String]) -> Option<String> {
        let (now, attempts) = (self.now, self.attempts());
        let state = |state: Option<&str>| state.unwrap_or("nil").to_owned();
        Some(match *step {
            Step::Push(ref push) => match self.push_all(std::slice::from_ref(push)) {
                Ok(replies) => replies.concat().join(" "),
                Err(code) => code.into(),
            },
            Step::MPush(jobs, group) => match self
                .push_all(&jobs.map(|(id, delay)| Push::plain(id, delay, group)))
            {
                Ok(replies) => replies.iter().map(|reply| &*reply[1]).collect::<Vec<_>>().join(" "),
                Err(code) => code.into(),
            },
            Step::Pop { count, prefetch, lease } => {
                self.pop(count, prefetch, lease, delivered).join(" ")
            }
            Step::Ack(delivery) => {
                let retention = self.settings.get("retention").copied();
                let Some((_, job)) = self.held(delivery) else { return Some("0".into()) };
                job.ack(now, retention);
                "1".into()
            }
            Step::Nack { delivery, verdict, delay } => {
                let was_running = self.held(delivery).is_some_and(|(_, job)| job.runs_in_a_group());
                let settled = self.held(delivery).map(|(id, job)| {
                    job.record_error(now, "boom");
                    if let Some((due, _)) =
                        job.next.as_mut().filter(|_| delay > 0 && verdict != "DEAD")
                    {
                        *due = (now + delay).max(*due);
                    }
                    let is_final =
                        verdict == "DEAD" || verdict.is_empty() && job.is_spent(attempts);
                    let group = job.run.group;
                    let keeps_place = verdict == "RELEASE" && delay == 0;
                    if if is_final || keeps_place { job.make_way() } else { job.retry_as_next() } {
                        job.error = Some("boom");
                    } else if is_final {
                        job.die("boom", now);
                    } else if job.is_expired(now) {
                        job.record_error(now, "expired");
                        job.die("expired", now);
                    } else {
                        let mut due = if keeps_place { job.delivered_due } else { now + delay };
                        if let (Some(ttl), Some(_)) = (job.run.ttl, group) {
                            due = due.min(job.run.first_due + ttl);
                        }
                        job.attempts -= i64::from(verdict == "RELEASE");
                        job.move_to(Waiting(due));
                        (job.holder, job.error) = (None, Some("boom"));
                    }
                    id
                });
                state(settled.map(|id| {
                    self.join(id, was_running);
                    if self.has_group_limits() {
                        self.balance();
                    }
                    self.jobs[id].state(now)
                }))
            }
            Step::Extend(delivery, lease) => {
                let has_room = self.has_free_lease();
                let held =
                    self.held(delivery).filter(|(_, job)| has_room || job.state(now) == "leased");
                u8::from(held.map(|(_, job)| job.move_to(Leased(now + lease))).is_some())
                    .to_string()
            }
            Step::Cancel(id) => state(
                self.jobs.remove(id).map(|job| job.holder.map_or(job.state(now), |_| "leased")),
            ),
            Step::Reschedule { id, when, force } => {
                self.jobs.entry(id).and_modify(|job| job.resolve(now, attempts));
                let found = self.jobs.get(id).map(|job| job.state(now));
                let is_retained = self.jobs.get(id).is_some_and(|job| job.is_retained);
                if found.is_some_and(|state| match state {
                    "leased" => force,
                    "done" => force && is_retained,
                    _ => true,
                }) {
                    self.jobs.get_mut(id)?.start_over(Some(now + when));
                }
                state(found)
            }
            Step::Promote { id, force } => {
                state(self.jobs.get_mut(id).map(|job| job.promote(now, force)))
            }
            Step::Redrive(count) => {
                let dead = self.in_state("dead");
                let moved = dead.len().min(count);
                let groups: Vec<_> = dead.iter().map(|id| self.jobs[id].run.group).collect();
                for (id, group) in dead.iter().zip(groups).take(moved) {
                    let mut own = self.in_state("dead");
                    own.retain(|id| group.is_some() && self.jobs[id].run.group == group);
                    own.sort_by_key(|id| (self.jobs[id].time(), self.jobs[id].number));
                    let id = own.first().unwrap_or(id);
                    self.jobs.get_mut(id)?.start_over(Some(now));
                    self.join(id, false);
                }
                format!("{moved} {}", dead.len() - moved)
            }
            Step::Purge(state, group) => {
                let is_meant = |job: &Job| {
                    (state == "ALL" || job.state(now) == state)
                        && (group.is_none() || job.run.group == group)
                };
                let mut removed = 0;
                for (id, mut job) in
                    Vec::from_iter(self.jobs.extract_if(.., |_, job| is_meant(job)))
                {
                    let leaves_id = job.is_retained && group.is_some();
                    removed += usize::from(!leaves_id || state == "done");
                    if leaves_id {
                        job.keep_only_id();
                        self.jobs.insert(id, job);
                    }
                }
                self.balance();
                format!("{removed} {}", self.jobs.values().filter(|job| is_meant(job)).count())
            }
            _ => {
                self.change_quietly(step);
                return None;
            }
        })
    }

    fn change_quietly(&mut self, step: &Step) {
        match *step {
            Step::Wait(seconds) => self.now += seconds,
            Step::Config(name, value) => {
                let old = self.settings.remove(name);
                if name == "rate" {
                    self.next_turn =
                        old.zip(value).map_or(0, |(old, new)| self.next_turn - old + new);
                }
                self.settings.extend(value.map(|value| (name, value)));
            }
            Step::GroupConfig(group, name, value) => {
                let old = self.overrides.remove(&(group, name));
                let value = value.map(|value| match (name, value) {
                    ("paused", 1) => i64::MAX,
                    ("paused", seconds) => old.unwrap_or(0).max(self.now + seconds),
                    _ => value,
                });
                self.overrides.extend(value.map(|value| ((group, name), value)));
            }
            Step::ZAdd { id, when, .. } => {
                self.jobs.retain(|other, job| {
                    *other != id || job.is_retained || !matches!(job.place, Done(_))
                });
                let bare = Job::new(Parked, Run { payload: id.into(), ..Run::default() });
                let job = self.jobs.entry(id).or_insert(bare);
                let before_zadd = job.before_zadd.or(job.time());
                job.start_over(when.map(|when| self.now + when));
                job.before_zadd = before_zadd;
            }
            Step::ZRem(id) => _ = self.jobs.remove(id),
            _ => {}
        }
    }

    fn live(&self) -> i64 {
        self.jobs.values().filter(|job| job.is_live()).count() as i64
    }

    fn push_all(&mut self, pushes: &[Push]) -> Result<Vec<Vec<String>>, &'static str> {
        let mut after = self.clone();
        let mut replies = Vec::new();
        for push in pushes {
            let was_leased = after.jobs.get(push.id).is_some_and(Job::runs_in_a_group);
            replies.push(after.push(push)?);
            after.join(push.id, was_leased);
        }
        let is_added = |push: &&Push| {
            after.is_in_group(push.id, push.group) && !self.is_in_group(push.id, push.group)
        };
        let added = BTreeSet::from_iter(pushes.iter().filter(is_added).map(|push| push.id));
        if pushes[0]
            .group
            .is_some_and(|group| !added.is_empty() && !self.has_room_in(group, added.len()))
        {
            return Err("FULL");
        }
        let excess = self.settings.get("maxlen").map_or(0, |most| after.live() - most);
        if after.live() > self.live() && excess > 0 {
            let mut others = self.in_state("due");
            others.retain(|id| pushes.iter().all(|push| push.id != *id));
            let mut resolved = after.clone();
            others.iter().for_each(|id| resolved.resolve(id));
            others.retain(|id| resolved.jobs[id].state(self.now) == "dead");
            if (others.len() as i64) < excess {
                return Err("FULL");
            }
            others.iter().for_each(|id| after.resolve(id));
        }
        *self = after;
        Ok(replies)
    }

    fn push(&mut self, push: &Push) -> Result<Vec<String>, &'static str> {
        let now = self.now;
        let attempts = self.attempts();
        self.jobs.entry(push.id).and_modify(|job| job.resolve(now, attempts));
        let reply = |outcome: &str, due| Ok(vec![push.id.into(), outcome.into(), millis(due)]);
        let mut due = match (push.when, push.schedule) {
            (Some(when), _) | (None, Some(Schedule::Every(when))) => now + when,
            (None, Some(Schedule::Cron)) => now + 5 - now % 5,
            (None, None) => now,
        };
        let run = |due, burst_start: Option<i64>| Run {
            payload: push.payload(),
            max_attempts: push.attempts,
            ttl: push.ttl,
            schedule: push.schedule,
            first_due: due,
            series_start: due,
            has_max_wait: push.max_wait.is_some(),
            burst_start: burst_start.or(push.max_wait.map(|_| now)),
            remembered_until: push.unique.map_or(0, |duration| now + duration),
            group: push.group,
            header: push.header,
        };

        let is_remembered = |job: &&Job| !job.is_live() && job.run.remembered_until > now;
        if let Some(job) = self.jobs.get(push.id).filter(is_remembered)
            && push.unique.is_some()
        {
            return reply(
                "kept",
                if job.is_retained { Some(job.run.remembered_until) } else { job.time() },
            );
        }

        let Some(job) = self.jobs.get_mut(push.id).filter(|job| job.is_live()) else {
            if push.condition == "XX" {
                return Ok(vec!["nil".into()]);
            }
            self.jobs.insert(push.id, Job::new(Waiting(due), run(due, None)));
            return reply("created", Some(due));
        };
        let old = job.latest().clone();
        let in_step = match push.schedule {
            Some(Schedule::Every(interval)) => (due - old.series_start) % interval == 0,
            _ => true,
        };
        // Only a time in the past is given with AT.
        let same_start =
            push.when.is_none_or(|when| when < 0 && old.series_start <= now && in_step);
        if old.schedule.is_some() && push.schedule.is_none() {
            return Err("ERR");
        } else if push.condition == "NX" || push.unique.is_some() {
            return reply("kept", job.time());
        } else if push.schedule.is_some() && push.schedule == old.schedule && same_start {
            let mut outcome = "replaced";
            if job.next.is_none() && old.group != push.group {
                if job.state(now) == "leased" {
                    let mut next = job.clone();
                    next.recur(now);
                    (job.next, outcome) = (Some((next.time().unwrap(), next.run)), "deferred");
                } else {
                    job.standing = Standing::Outside;
                }
            }
            let (payload, max_attempts, ttl, group) =
                (push.payload(), push.attempts, push.ttl, push.group);
            let has_max_wait = push.max_wait.is_some();
            *job.latest() = Run {
                payload,
                max_attempts,
                ttl,
                group,
                has_max_wait,
                header: push.header,
                ..job.latest().clone()
            };
            return reply(outcome, job.next.as_ref().map(|(due, _)| *due).or(job.time()));
        }

        let leased = job.state(now) == "leased";
        let burst_start = old.burst_start;
        if let Some(max_wait) = push.max_wait.filter(|_| !leased || job.next.is_some()) {
            due = due.min(burst_start.unwrap_or(now) + max_wait);
        }
        if leased {
            job.next = Some((due, run(due, burst_start)));
            return reply("deferred", Some(due));
        }
        *job = Job::new(Waiting(due), run(due, burst_start));
        reply("replaced", Some(due))
    }

    /// Every job, and the count of each state.
    pub fn shown(&self) -> Vec<String> {
        let jobs = self.jobs.iter().map(|(id, job)| {
            let Job { run: Run { payload, .. }, attempts, .. } = job;
            let (state, due, error) =
                (job.state(self.now), millis(job.time()), job.error.unwrap_or("nil"));
            let next =
                job.next.iter().map(|(due, run)| format!(" payload {} due {due}000", run.payload));
            let header = job.run.header.map(|value| format!(" name {value}"));
            let errors = job.errors.iter().map(|(attempt, time, error)| {
                format!(" attempt {attempt} time {time}000 error {error}")
            });
            let finish = job.finish.map(|(time, outcome)| format!(" {time}000 {outcome}"));
            format!(
                "{id} {state} {payload} {due} {attempts} {error} {}",
                job.run.group.unwrap_or("nil")
            ) + &next.chain(header).chain(errors).chain(finish).collect::<String>()
        });
        let counts = STATES.map(|state| self.in_state(state).len().to_string());
        jobs.chain([counts.join(" ")]).collect()
    }
}
