//! One job of the model.

use super::steps::{Group, Schedule};

#[derive(Clone, Copy, PartialEq)]
pub enum Place {
    Waiting(i64),
    Leased(i64),
    Dead(i64),
    Done(i64),
    Parked,
}
use Place::*;

/// Where it stands in its group.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Outside,
    Held,
    /// With the time and the step that put it behind the jobs that were due then.
    Front(Option<(i64, usize)>),
    /// It has a permit, and is leased or ready. The time and the step are as for `Front`.
    Turn(Option<(i64, usize)>),
    /// It has a permit, and its group's pause or rate holds it.
    HeldRetry,
}

#[derive(Clone, Default)]
pub struct Run {
    pub payload: String,
    pub max_attempts: Option<i64>,
    pub ttl: Option<i64>,
    pub schedule: Option<Schedule>,
    pub first_due: i64,
    pub series_start: i64,
    pub has_max_wait: bool,
    pub burst_start: Option<i64>,
    pub remembered_until: i64,
    pub group: Group,
    pub header: Option<u8>,
}

#[derive(Clone)]
pub struct Job {
    pub place: Place,
    pub run: Run,
    pub attempts: i64,
    /// The delivery whose receipt works.
    pub holder: Option<usize>,
    /// The due time that its latest delivery had.
    pub delivered_due: i64,
    pub error: Option<&'static str>,
    pub next: Option<(i64, Run)>,
    /// The time that DQ last gave it, if ZADD has moved it since.
    pub before_zadd: Option<i64>,
    pub standing: Standing,
    /// Counts up as jobs join their groups.
    pub number: usize,
    /// The attempt, the time and the error of each failure.
    pub errors: Vec<(i64, i64, &'static str)>,
    /// The time and the outcome, once it is done.
    pub finish: Option<(i64, &'static str)>,
    pub is_retained: bool,
}

impl Job {
    pub fn new(place: Place, run: Run) -> Self {
        Self {
            place,
            run,
            attempts: 0,
            holder: None,
            delivered_due: 0,
            error: None,
            next: None,
            before_zadd: None,
            standing: Standing::Outside,
            number: 0,
            errors: Vec::new(),
            finish: None,
            is_retained: false,
        }
    }

    pub fn time(&self) -> Option<i64> {
        match self.place {
            Waiting(time) | Leased(time) | Dead(time) | Done(time) => Some(time),
            Parked => None,
        }
    }

    /// The lowest goes first.
    pub fn rank(&self) -> (Option<i64>, usize) {
        match self.standing {
            Standing::Front(Some((time, step))) | Standing::Turn(Some((time, step))) => {
                (Some(time), step)
            }
            _ => (self.time(), 0),
        }
    }

    pub fn state(&self, now: i64) -> &'static str {
        match self.place {
            Waiting(time) if time <= now && self.is_held() => "held",
            Waiting(time) | Leased(time) if time <= now => "due",
            Waiting(_) => "delayed",
            Leased(_) => "leased",
            Dead(_) => "dead",
            Done(_) => "done",
            Parked => "parked",
        }
    }

    pub fn runs_in_a_group(&self) -> bool {
        matches!(self.place, Leased(_)) && self.has_permit()
    }

    pub fn has_permit(&self) -> bool {
        matches!(self.standing, Standing::Turn(_) | Standing::HeldRetry)
    }

    pub fn is_held(&self) -> bool {
        matches!(self.standing, Standing::Held | Standing::HeldRetry)
    }

    /// It keeps any permit.
    pub fn move_to(&mut self, place: Place) {
        self.place = place;
        if self.has_permit() {
            self.standing = Standing::Turn(None);
        }
    }

    /// Like [`Job::make_way`], but a deferred push of the same group inherits the permit.
    pub fn retry_as_next(&mut self) -> bool {
        let (group, has_permit, number) = (self.run.group, self.has_permit(), self.number);
        let has_next = self.make_way();
        if has_next && has_permit && self.run.group == group {
            (self.standing, self.number) = (Standing::Turn(None), number);
        }
        has_next
    }

    pub fn is_live(&self) -> bool {
        !matches!(self.place, Dead(_) | Done(_))
    }

    /// Only its id stays. The model forgets that once its time is up.
    pub fn keep_only_id(&mut self) {
        let remembered_until = self.run.remembered_until;
        let run = Run { payload: "nil".into(), remembered_until, ..Run::default() };
        let finish = if let Dead(time) = self.place { Some((time, "dead")) } else { self.finish };
        *self = Self { attempts: self.attempts, finish, ..Self::new(Done(remembered_until), run) };
    }

    pub fn ack(&mut self, now: i64, retention: Option<i64>) {
        if self.make_way() || self.recur(now) {
            return self.errors.clear();
        }
        self.finish = Some((now, "acked"));
        let Some(retention) = retention else { return self.keep_only_id() };
        (self.place, self.holder, self.standing, self.is_retained) =
            (Done(now + retention), None, Standing::Outside, true);
    }

    pub fn record_error(&mut self, time: i64, error: &'static str) {
        self.errors.push((self.attempts, time, error));
        self.errors.drain(..self.errors.len().saturating_sub(10));
    }

    /// It keeps only its errors.
    fn restart(&mut self, place: Place, run: Run) {
        *self = Self { errors: std::mem::take(&mut self.errors), ..Self::new(place, run) };
    }

    pub fn latest(&mut self) -> &mut Run {
        self.next.as_mut().map_or(&mut self.run, |(_, run)| run)
    }

    pub fn start_over(&mut self, due: Option<i64>) {
        let run = Run { first_due: due.unwrap_or(0), burst_start: None, ..self.latest().clone() };
        self.restart(due.map_or(Parked, Waiting), run);
    }

    /// Whether a deferred push has taken over.
    pub fn make_way(&mut self) -> bool {
        self.next.take().map(|(due, run)| self.restart(Waiting(due), run)).is_some()
    }

    /// Whether it is a series, which has moved on to its first occurrence after `after`.
    pub fn recur(&mut self, after: i64) -> bool {
        let on_schedule = |time: &i64| match self.run.schedule {
            Some(Schedule::Every(interval)) => {
                *time >= self.run.series_start && (time - self.run.series_start) % interval == 0
            }
            _ => time % 5 == 0,
        };
        let due = self.run.schedule.and_then(|_| (after + 1..).find(on_schedule));
        due.map(|due| self.start_over(Some(due))).is_some()
    }

    pub fn die(&mut self, error: &'static str, now: i64) {
        if !self.recur(now) {
            (self.place, self.holder, self.standing) = (Dead(now), None, Standing::Outside);
        }
        self.error = Some(error);
    }

    pub fn expire(&mut self, now: i64) {
        self.record_error(now, "expired");
        if !self.recur(now - self.run.ttl.unwrap()) {
            (self.place, self.holder, self.standing) = (Dead(now), None, Standing::Outside);
        }
        self.error = Some("expired");
    }

    pub fn is_expired(&self, now: i64) -> bool {
        self.run.ttl.is_some_and(|ttl| self.run.first_due + ttl <= now)
    }

    pub fn is_spent(&self, attempts: i64) -> bool {
        self.attempts >= self.run.max_attempts.unwrap_or(attempts)
    }

    /// Returns the state that it had.
    pub fn promote(&mut self, now: i64, force: bool) -> &'static str {
        let state = self.state(now);
        let has_started_ttl = self.run.ttl.is_some() && self.run.first_due <= now;
        let is_first_run = self.attempts == 0 && !self.has_permit() && !has_started_ttl;
        match state {
            "delayed" if is_first_run => self.start_over(Some(now)),
            "delayed" => self.move_to(Waiting(now)),
            "leased" if force && self.next.is_some() => self.start_over(Some(now)),
            "leased" if force => {
                (self.place, self.holder, self.attempts) = (Waiting(now), None, self.attempts - 1)
            }
            _ => {}
        }
        state
    }

    pub fn is_prefetchable(&self, lease_end: i64, attempts: i64) -> bool {
        self.attempts + 1 < self.run.max_attempts.unwrap_or(attempts)
            && self.run.schedule.is_none()
            && !self.run.has_max_wait
            && !self.is_expired(lease_end)
    }

    pub fn resolve(&mut self, now: i64, attempts: i64) {
        let place = self.place;
        if let Leased(end) = place
            && end <= now
        {
            self.record_error(end, "lease expired");
        }
        match place {
            Leased(end) if end > now => {}
            Leased(_) if self.is_spent(attempts) && self.make_way() => {
                self.error = Some("lease expired")
            }
            Leased(_) if self.is_spent(attempts) => return self.die("lease expired", now),
            Leased(_) if self.retry_as_next() => {}
            Leased(end) => self.place = Waiting(end),
            _ => {}
        }
        if matches!(self.place, Waiting(_)) && !self.is_held() && self.is_expired(now) {
            self.expire(now);
        }
    }
}
