use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::State as Shared;
use axum::http::StatusCode;
use axum::response::Html;
use redis_dq::{Name, State};

use super::{ErrorPage, Page, open_queue, render};
use crate::serve::App;
use crate::serve::auth::Access;
use crate::serve::links::{self, Query};
use crate::serve::search::Match;
use crate::serve::writes::{JobAction, Outcome};
use crate::{Job, text};

#[derive(Template)]
#[template(path = "job.html")]
struct JobPage<'a> {
    key: &'a str,
    id: &'a Name,
    job: Option<&'a Job>,
    queue_attempts: Option<u64>,
    access: Access,
    outcome: Option<Outcome>,
    /// The write that the page asks about, and what follows from it.
    confirmation: Option<(JobAction, Vec<String>)>,
}

impl JobPage<'_> {
    /// `path` is `write` to apply the action, or `confirm` to be asked first.
    fn link_to_action(&self, path: &str, action: JobAction) -> String {
        let etag = self.job.map(|job| job.etag.as_str()).unwrap_or_default();
        Query::for_queue(self.key)
            .with("id", self.id)
            .with("etag", etag)
            .with("action", action.get_name())
            .to_url(path)
    }
}

/// Says so if it is truncated.
fn format_payload(payload: &redis_dq::Result<Vec<u8>>, size: &Option<u64>) -> String {
    let shown = payload.as_deref().unwrap_or_default();
    match size.unwrap_or(0).saturating_sub(shown.len() as u64) {
        0 => text::lines(shown),
        more => {
            format!("{}\n… and {} more, which dq show prints", text::lines(shown), text::size(more))
        }
    }
}

pub async fn show_job(
    Shared(app): Shared<Arc<App>>,
    Extension(access): Extension<Access>,
    query: Query,
) -> Page<(StatusCode, Html<String>)> {
    render_job(&app, access, &query, None).await
}

pub async fn confirm_job_write(
    Shared(app): Shared<Arc<App>>,
    Extension(access): Extension<Access>,
    query: Query,
) -> Page<(StatusCode, Html<String>)> {
    render_job(&app, access, &query, Some(JobAction::parse(&query)?)).await
}

async fn render_job(
    app: &App,
    access: Access,
    query: &Query,
    action: Option<JobAction>,
) -> Page<(StatusCode, Html<String>)> {
    let id = query.get_bytes("id").ok_or_else(|| ErrorPage::not_found("The URL names no job."))?;
    let queue = &open_queue(app, query).await?;
    let summary = app.reads.get_summary(app.monitor.watcher.get_client().await?, queue).await?;
    let job = app.reads.get_job(queue, id).await?;
    let job = Option::as_ref(&job);
    let unchanged = job.filter(|job| query.get_text("etag") == Some(&job.etag));
    let confirmation = action
        .zip(unchanged)
        .map(|(action, job)| (action, action.describe_effects(&[Match::from(job)])));
    let outcome = match action.is_some() && confirmation.is_none() {
        true => Some(Outcome::conflict()),
        false => app.writes.get_outcome(query),
    };
    let queue_attempts = summary.row.snapshot.as_ref().map(|it| it.stats.settings.attempts);
    let status = if job.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    Ok((
        status,
        render(JobPage {
            key: queue.name(),
            id,
            job,
            queue_attempts,
            access,
            outcome,
            confirmation,
        }),
    ))
}
