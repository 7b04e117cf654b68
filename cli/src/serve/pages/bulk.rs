use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::State;

use super::{Page, render};
use crate::serve::App;
use crate::serve::auth::Access;
use crate::serve::links::{self, Query};
use crate::serve::scans::ScanStatus;
use crate::serve::search::Match;
use crate::serve::writes::{Outcome, Plan};
use crate::text;

const MAX_SAMPLE_SIZE: usize = 10;

#[derive(Template)]
#[template(path = "bulk.html")]
struct BulkPage<'a> {
    key: &'a str,
    plan: &'a Plan,
    url: String,
    status: ScanStatus<Vec<Match>>,
    access: Access,
    outcome: Option<Outcome>,
}

pub async fn confirm_plan(
    State(app): State<Arc<App>>,
    Extension(access): Extension<Access>,
    query: Query,
) -> Page {
    let plan = &app.writes.get_plan(&query)?;
    let status = plan.scan.get_status().await?;
    let outcome = plan.outcome.get().cloned();
    Ok(render(BulkPage {
        key: plan.queue.name(),
        plan,
        url: query.to_url("bulk"),
        status,
        access,
        outcome,
    }))
}
