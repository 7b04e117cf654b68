//! POP: resolves ended leases, and delivers what is due within the queue's limits.

use std::collections::BTreeSet;

use super::{Bytes, Row, Store, score};
use crate::host::Str;
use crate::queue::{
    AckMode, Millis, NextWake, PopRequest, ReplyFormat, State, StoredState, Timestamp, Token,
};

/// Prefetching stops once a reply has this many bytes of ids and payloads.
const MAX_PREFETCH_BYTES: usize = 1 << 20;
/// A POP runs at least this many due timers of groups at a time.
const MIN_TIMER_COUNT: usize = 8;
const PAYLOAD_MISSING: &[u8] = b"unreadable record: its payload is missing";

pub struct Delivery {
    pub id: Str,
    pub payload: Bytes,
    /// The token and the duration. `None` with NOACK.
    pub lease: Option<(Token, Millis)>,
    pub attempt: u64,
    pub max_attempts: u64,
    pub due: Timestamp,
    pub queue: Str,
    pub group: Option<Str>,
    /// The bytes of [`Headers`](crate::queue::Headers), if it has any and `format` shows them.
    pub headers: Option<Str>,
    pub format: ReplyFormat,
}

/// What one POP has got from its queues so far.
#[derive(Default)]
pub struct Deliveries {
    pub jobs: Vec<Delivery>,
    /// It stopped at a deliverable job that it may not prefetch.
    pub has_left_job: bool,
    byte_count: usize,
}

impl Deliveries {
    pub fn has_found_job(&self) -> bool {
        !self.jobs.is_empty() || self.has_left_job
    }

    /// Whether the POP goes on to no further queue.
    pub fn is_complete(&self, request: PopRequest) -> bool {
        self.has_found_job() && self.jobs.len() >= request.count
    }
}

/// Why a member that was due by its score was not delivered.
enum Skipped {
    DeadLettered,
    /// Its group's limits hold it, and it was saved to say so.
    Held,
    NotPrefetchable,
}

impl Store<'_> {
    /// Adds to `deliveries` what `request` asks for, within the budget.
    pub fn pop_jobs(
        &mut self,
        mut request: PopRequest,
        holder: &[u8],
        deliveries: &mut Deliveries,
    ) {
        if self.keys.jobs() == 0 {
            // A timer that is due would wake this consumer again at once.
            self.run_timers_for_pop(self.budget.maintenance_left());
            return;
        }
        if self.settings.rate.as_mut().is_some_and(|rate| rate.follow_clock(self.now)) {
            self.write_settings();
        }
        let (mut resolved, horizon) = self.resolve_ended_leases();
        // These limits count deliveries, which must therefore be starts.
        if self.settings.rate.is_some() || self.settings.concurrency.is_some() {
            request.prefetch = 0;
        }
        let start = deliveries.jobs.len();
        // COUNT 0 must reach one job, to report that there is one.
        let end = (request.count + request.prefetch)
            .max(1)
            .min(start.saturating_add(self.allowance(request.ack_mode)));
        // They must leave some of the budget for deliveries.
        let timer_count =
            request.count.max(MIN_TIMER_COUNT).min(self.budget.maintenance_left().div_ceil(2));
        self.run_timers_for_pop(timer_count);
        'taking: while deliveries.jobs.len() < end {
            self.balance_groups();
            let limit = (end - deliveries.jobs.len()).min(self.budget.jobs_left() + resolved.len());
            let due = self.due_by(horizon, limit);
            if due.is_empty() {
                if self.run_timers_for_pop(timer_count) > 0 {
                    continue;
                }
                let may_repair =
                    deliveries.jobs.len() == start && self.budget.maintenance_left() > 0;
                if may_repair && self.repair_oldest_held() {
                    self.budget.spend_maintenance(1);
                    continue;
                }
                break;
            }
            deliveries.jobs.reserve(due.len());
            // An expired series can come back as due, ahead of the rest of this batch.
            let mut comeback = Timestamp::NEVER;
            for (id, score) in due {
                if comeback != Timestamp::NEVER
                    && score::stored_state(score).time() >= Some(comeback)
                {
                    continue 'taking;
                }
                // A job counts once, even if this step both resolves and delivers it.
                let cost = usize::from(!resolved.remove(&id));
                if cost > self.budget.jobs_left() || !self.budget.has_room_for_bytes() {
                    break 'taking;
                }
                let row = self.row_at(id, score);
                match self.deliver(&row, request, holder, deliveries) {
                    Ok(()) => self.budget.spend_jobs(cost),
                    Err(Skipped::NotPrefetchable) => {
                        deliveries.has_left_job = true;
                        break 'taking;
                    }
                    Err(skipped) => {
                        self.budget.spend_maintenance(cost);
                        if self.budget.is_slice_spent() {
                            break 'taking;
                        }
                        if matches!(skipped, Skipped::Held) {
                            continue 'taking;
                        }
                        let state = self.keys.score(&row.id).map(score::stored_state);
                        comeback = state
                            .and_then(StoredState::wakes_at)
                            .map_or(comeback, |due| due.min(comeback));
                    }
                }
            }
        }
        self.balance_groups();
        self.update_marker();
        let burst = self.settings.get_burst();
        if let Some(rate) = self.settings.rate.as_mut().filter(|_| deliveries.jobs.len() > start) {
            rate.spend_tokens((deliveries.jobs.len() - start) as u64, self.now, burst);
            self.write_settings();
        }
    }

    /// Returns the ids that it resolved, and the latest due time that may be delivered: no job
    /// may overtake an ended lease that has to wait for a later step.
    pub(super) fn resolve_ended_leases(&mut self) -> (BTreeSet<Str>, Timestamp) {
        let now = self.now;
        let [.., ended] = score::due_by(now.timestamp());
        let mut resolved = BTreeSet::new();
        for (id, score) in self.lowest(ended, self.budget.maintenance_left()) {
            self.resolve(id.clone(), score);
            resolved.insert(id);
        }
        self.budget.spend_maintenance(resolved.len());
        self.balance_groups();
        let unresolved = if resolved.is_empty() { None } else { self.first_lease_end() };
        (resolved, unresolved.map_or(now.timestamp(), |end| end.min(now.timestamp())))
    }

    /// How many deliveries the queue's settings allow now.
    fn allowance(&mut self, ack_mode: AckMode) -> usize {
        let token_count = self.settings.rate.map_or(usize::MAX, |rate| {
            rate.count_tokens(self.now, self.settings.get_burst()) as usize
        });
        match ack_mode {
            _ if self.settings.paused || token_count == 0 => 0,
            AckMode::NoAck => token_count,
            AckMode::Lease(_) => token_count.min(self.free_leases()),
        }
    }

    pub(super) fn free_leases(&mut self) -> usize {
        let limit = self.settings.concurrency;
        limit.map_or(usize::MAX, |limit| (limit as usize).saturating_sub(self.count(State::Leased)))
    }

    fn deliver(
        &mut self,
        row: &Row,
        request: PopRequest,
        holder: &[u8],
        deliveries: &mut Deliveries,
    ) -> Result<(), Skipped> {
        let PopRequest { count, prefetch, ack_mode, format } = request;
        let mut entry = row.entry(self.now);
        let job = entry.job.as_mut().ok_or(Skipped::DeadLettered)?;
        let due = job.stored_state.time().ok_or(Skipped::DeadLettered)?;
        // A ZADD's fraction of a millisecond can fall among those of promotions.
        if due > self.now.timestamp() || !self.may_deliver(&row.id, job) {
            self.save(entry);
            return Err(Skipped::Held);
        }
        if self.rules.resolve(job) {
            self.save(entry);
            return Err(Skipped::DeadLettered);
        }
        let lease = match ack_mode {
            AckMode::Lease(Some(lease)) => lease,
            _ => self.rules.defaults.lease,
        };
        if deliveries.jobs.len() >= count {
            let has_capacity = prefetch > 0 && deliveries.byte_count < MAX_PREFETCH_BYTES;
            if !has_capacity
                || !self.rules.is_safe_to_prefetch(job, lease)
                || job.run.group.is_some_and(|group| self.has_group_rate(group))
            {
                return Err(Skipped::NotPrefetchable);
            }
        }
        let Some(payload) = self.payload(row, job.run.payload) else {
            self.rules.bury(job, Some(PAYLOAD_MISSING));
            self.save(entry);
            return Err(Skipped::DeadLettered);
        };
        let group = job.run.group.filter(|_| format != ReplyFormat::Array).map(Str::new);
        let headers = (format == ReplyFormat::Map && !job.run.headers.is_empty())
            .then(|| Str::new(job.run.headers.0));
        let byte_count = row.id.len() + payload.len() + job.run.headers.0.len();
        let max_attempts = self.rules.max_attempts(job);

        if let Some(group) = job.run.group {
            self.spend_group_token(group);
        }
        let token = self.shared.ids.borrow_mut().token();
        self.rules.lease(job, token, holder, lease);
        let attempt = job.attempts;
        if ack_mode == AckMode::NoAck {
            self.rules.ack(&mut entry.job);
        }
        self.save(entry);
        self.budget.spend_bytes(byte_count);
        deliveries.byte_count += byte_count;
        deliveries.jobs.push(Delivery {
            id: row.id.clone(),
            payload,
            lease: (ack_mode != AckMode::NoAck).then_some((token, lease)),
            attempt,
            max_attempts,
            due,
            queue: self.keys.name().clone(),
            group,
            headers,
            format,
        });
        Ok(())
    }

    pub fn next_wake(&mut self) -> NextWake {
        let token =
            self.settings.rate.map_or(Timestamp::AT_ONCE, |rate| rate.get_first_token_time());
        let due = self.first_due().into_iter().chain(self.get_next_timer()).min();
        NextWake {
            due: due.zip(self.settings.open_from()).map(|(due, open)| due.max(token).max(open)),
            lease_end: self.first_lease_end(),
            is_at_concurrency: self.free_leases() == 0,
        }
    }
}
