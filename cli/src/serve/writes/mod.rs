//! The dashboard's buttons. `auth` has checked the token of each POST.

mod action;
mod plan;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::Redirect;
use redis_dq::Error;

pub use action::JobAction;
pub use plan::Plan;

use super::App;
use super::auth::Access;
use super::cache::lock;
use super::error_page::{ErrorPage, Page};
use super::links::Query;
use super::open_queue;
use crate::inspect::Scope;
use crate::text;

const MAX_OUTCOME_COUNT: usize = 1000;
const MAX_PLAN_COUNT: usize = 4;
const PLAN_LIFETIME: Duration = Duration::from_mins(10);

/// The line that tells what a write did.
#[derive(Clone)]
pub struct Outcome {
    pub is_done: bool,
    pub text: String,
}

impl Outcome {
    pub fn conflict() -> Self {
        let text = "The job has changed since that page was shown, perhaps by your own earlier \
                    request. Nothing more was done.";
        Self { is_done: false, text: text.into() }
    }
}

/// The latest values, by a number for URLs. It starts at the time, so a restart reuses none.
struct Recent<V>(Mutex<BTreeMap<u64, V>>);

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V: Clone> Recent<V> {
    fn insert(&self, value: V, max_count: usize) -> String {
        let mut values = lock(&self.0);
        let next_number = values.last_key_value().map(|(number, _)| number + 1);
        let number = next_number
            .unwrap_or_else(|| crate::json::timestamp(std::time::SystemTime::now()) * 1000);
        values.insert(number, value);
        if values.len() > max_count {
            values.pop_first();
        }
        number.to_string()
    }

    fn get(&self, number: Option<u64>) -> Option<V> {
        lock(&self.0).get(&number?).cloned()
    }
}

#[derive(Default)]
pub struct Writes {
    outcomes: Recent<Outcome>,
    plans: Recent<Arc<Plan>>,
}

impl Writes {
    pub fn get_outcome(&self, query: &Query) -> Option<Outcome> {
        self.outcomes.get(query.get_number("done"))
    }

    pub fn get_plan(&self, query: &Query) -> Page<Arc<Plan>> {
        let reason = "This confirmation has expired. Select the jobs again on the queue's page.";
        self.plans.get(query.get_number("plan")).ok_or_else(|| ErrorPage::not_found(reason))
    }

    pub fn remove_expired_plans(&self) {
        lock(&self.plans.0).retain(|_, plan| plan.created_at.elapsed() < PLAN_LIFETIME);
    }

    fn redirect(&self, path: &str, query: Query, outcome: Outcome) -> Redirect {
        Redirect::to(
            &query.with("done", self.outcomes.insert(outcome, MAX_OUTCOME_COUNT)).to_url(path),
        )
    }
}

/// Changes one job on condition of its etag, or pauses or resumes a queue or a group. So a repeat adds nothing.
pub async fn apply_write(
    State(app): State<Arc<App>>,
    Extension(access): Extension<Access>,
    query: Query,
) -> Page<Redirect> {
    let (key, id) = (query.get_text("queue").unwrap_or_default(), query.get_bytes("id"));
    let (path, target) = match (id, query.get_bytes("group")) {
        (Some(id), _) => ("job", Query::for_queue(key).with("id", id)),
        (_, Some(group)) => ("group", Query::for_queue(key).with("group", group)),
        _ => ("queue", Query::for_queue(key)),
    };
    let result = write(&app, &query).await;
    app.reads.invalidate(key);
    let outcome = result
        .map_err(|page| page.for_write(query.to_url("write"), access.token, target.to_url(path)))?;
    Ok(match query.get_text("action") {
        Some("remove") if outcome.is_done => {
            app.writes.redirect("queue", Query::for_queue(key), outcome)
        }
        _ => app.writes.redirect(path, target, outcome),
    })
}

async fn write(app: &App, query: &Query) -> Page<Outcome> {
    let queue = open_queue(app, query).await?;
    let pause = match query.get_text("action") {
        Some("pause") => "yes",
        Some("pause-15m") => "15m",
        Some("resume") => "no",
        _ => {
            let action = JobAction::parse(query)?;
            let job = query.get_bytes("id").zip(query.get_text("etag"));
            let (id, etag) =
                job.ok_or_else(|| ErrorPage::not_found("The URL lacks the job's id or etag."))?;
            return match action.apply(&queue, id, etag).await {
                Ok(()) => Ok(Outcome {
                    is_done: true,
                    text: action.describe_result(&text::brief(id, 200)),
                }),
                Err(Error::Conflict) => Ok(Outcome::conflict()),
                Err(error) => Err(error.into()),
            };
        }
    };
    let scope = Scope { queue: &queue, group: query.get_bytes("group") };
    Ok(Outcome {
        is_done: true,
        text: scope.describe_pause(&scope.change([["paused", pause]]).await?),
    })
}

/// Starts to find the jobs of a bulk write, and redirects to its confirmation.
pub async fn create_plan(
    State(app): State<Arc<App>>,
    Extension(access): Extension<Access>,
    query: Query,
) -> Page<Redirect> {
    access.token.ok_or_else(|| ErrorPage::not_found("This browser may not change a queue."))?;
    let (action, queue) = (JobAction::parse(&query)?, open_queue(&app, &query).await?);
    let search = app.reads.parse_search(&queue, &query).await?;
    let search =
        search.ok_or_else(|| ErrorPage::not_found("That state or error is not listed."))?;
    let plan = Plan::start(queue, action, search, query.with("action", ""));
    let number = app.writes.plans.insert(Arc::new(plan), MAX_PLAN_COUNT);
    Ok(Redirect::to(&Query::default().with("plan", number).to_url("bulk")))
}

pub async fn apply_plan(
    State(app): State<Arc<App>>,
    Extension(access): Extension<Access>,
    query: Query,
) -> Page<Redirect> {
    let plan = app.writes.get_plan(&query)?;
    // In a task, so that it finishes even if the browser disconnects.
    let result = tokio::spawn(plan.clone().apply()).await.expect("the task does not panic");
    app.reads.invalidate(plan.queue.name());
    let outcome = result.map_err(|page| {
        page.for_write(query.to_url("bulk"), access.token, plan.query.to_jobs_url())
    })?;
    Ok(app.writes.redirect("queue", plan.query.clone(), outcome))
}
