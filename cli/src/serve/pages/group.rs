use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use futures_util::TryStreamExt;
use redis_dq::GroupStats;

use super::{ErrorPage, Page, open_queue, render};
use crate::inspect::{LIVE_STATES, SettingValues};
use crate::serve::App;
use crate::serve::auth::Access;
use crate::serve::links::{self, Query};
use crate::serve::writes::Outcome;
use crate::{Job, text};

#[derive(Template)]
#[template(path = "group.html")]
struct GroupPage<'a> {
    key: &'a str,
    access: Access,
    outcome: Option<Outcome>,
    group: GroupStats,
    settings: SettingValues,
    /// The job that the others wait for.
    first_job: Option<Job>,
    query: Query,
}

impl GroupPage<'_> {
    /// The label, the state filter and the count of each.
    fn list_tiles(&self) -> [(&'static str, &'static str, u64); 3] {
        let GroupStats { waiting, leased, dead, .. } = self.group;
        [("waiting", "", waiting), ("leased", "leased", leased), ("dead", "dead", dead)]
    }

    fn link_to_jobs(&self, state: &str) -> String {
        self.query.clone().with("state", state).to_jobs_url()
    }
}

pub async fn show_group(
    State(app): State<Arc<App>>,
    Extension(access): Extension<Access>,
    query: Query,
) -> Page {
    let queue = &open_queue(&app, &query).await?;
    let name =
        query.get_bytes("group").ok_or_else(|| ErrorPage::not_found("The URL names no group."))?;
    let group = queue.group(name).stats().await?;
    let first_job = queue.scan().group(name).payload_limit(0).stream().try_next().await?;
    Ok(render(GroupPage {
        key: queue.name(),
        access,
        outcome: app.writes.get_outcome(&query),
        settings: (&group.settings).into(),
        group,
        first_job: first_job.filter(|job| LIVE_STATES.contains(&job.state)),
        query: Query::for_queue(queue.name()).with("group", name),
    }))
}
