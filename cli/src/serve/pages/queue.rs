use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::State as Shared;
use axum::http::StatusCode;
use redis_dq::{GroupStats, Name, State};

use super::job_list::JobList;
use super::{ErrorPage, Page, open_queue, render};
use crate::inspect::{ErrorRow, GroupOrder, Row, SettingValues, Snapshot, format_rate};
use crate::serve::App;
use crate::serve::auth::Access;
use crate::serve::links::{self, Query};
use crate::serve::plots::{self, Bars, Lines};
use crate::serve::reads::link_to_error;
use crate::serve::scans::ScanStatus;
use crate::serve::writes::Outcome;
use crate::text;

const MAX_ERROR_ROWS: usize = 20;
const MAX_GROUP_ROWS: usize = 20;
const MAX_SERIES_ROWS: usize = 10;

#[derive(Template)]
#[template(path = "queue.html")]
struct QueuePage<'a> {
    key: &'a str,
    query: &'a Query,
    access: Access,
    outcome: Option<Outcome>,
    row: &'a Row,
    snapshot: &'a Snapshot,
    history_plots: [(&'static str, Lines); 3],
    forecast: Vec<Bars>,
    next_day_count: u64,
    beyond_count: u64,
    errors: ScanStatus<Vec<ErrorRow>>,
    groups: ScanStatus<Vec<GroupStats>>,
    settings: SettingValues,
    series: JobList,
    list: JobList,
}

impl QueuePage<'_> {
    fn get_filter(&self, name: &str) -> String {
        self.query.get_bytes(name).map(Name::to_string).unwrap_or_default()
    }

    fn link_to_groups(&self, order: &str) -> String {
        Query::for_queue(self.key).with("sort", order).to_url("queue") + "#groups"
    }

    /// The URL without the filters that have no field in the form, if it has any.
    fn link_without_hidden_filters(&self) -> Option<String> {
        let has_any =
            ["series", "error_hash"].iter().any(|name| self.query.get_bytes(name).is_some());
        has_any.then(|| {
            self.query
                .clone()
                .with("series", "")
                .with("error_hash", "")
                .with("page", "")
                .to_jobs_url()
        })
    }
}

pub async fn show_queue(
    Shared(app): Shared<Arc<App>>,
    Extension(access): Extension<Access>,
    query: Query,
) -> Page {
    let queue = &open_queue(&app, &query).await?;
    let (key, reads) = (queue.name(), &app.reads);
    let summary = reads.get_summary(app.monitor.watcher.get_client().await?, queue).await?;
    let unreadable = summary.row.find_unreadable();
    let (Some(snapshot), None) = (&summary.row.snapshot, unreadable) else {
        let reason = format!("{} {}", text::line(key), unreadable.map_or("", |it| &it.description));
        return Err(ErrorPage::new(StatusCode::BAD_GATEWAY, "No answer for this queue", reason));
    };
    let outcome = app.writes.get_outcome(&query);
    if summary.row.is_empty()
        && snapshot.stats.counters.counted_since.is_none()
        && outcome.is_none()
    {
        return Err(ErrorPage::not_found(&format!("There is no queue {}.", text::line(key))));
    }
    let series_query = Query::for_queue(key).with("series", "1");
    let order =
        if query.get_text("sort") == Some("lag") { GroupOrder::Lag } else { GroupOrder::Size };
    let (groups, errors, series, list) = tokio::try_join!(
        async { Ok(reads.get_groups(queue, order).await?) },
        async { Ok(reads.get_errors(queue).await?) },
        JobList::read(reads, queue, snapshot, &series_query),
        JobList::read(reads, queue, snapshot, &query),
    )?;
    let history = app.monitor.get_history(&summary.row.name);
    let (next_day_count, beyond_count) =
        plots::count_next_day_and_beyond(&summary.due_within, snapshot.stats.delayed);
    Ok(render(QueuePage {
        key,
        query: &query,
        access,
        outcome,
        row: &summary.row,
        snapshot,
        history_plots: [
            ("Throughput", Lines::throughput(&history)),
            ("Lateness", Lines::lateness(&history)),
            ("Backlog", Lines::backlog(&history)),
        ],
        forecast: plots::forecast(&summary.due_within),
        next_day_count,
        beyond_count,
        errors,
        groups,
        settings: (&snapshot.stats.settings).into(),
        series,
        list,
    }))
}
