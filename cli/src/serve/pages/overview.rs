use std::sync::Arc;

use askama::Template;
use axum::extract::State;

use super::{ErrorPage, Page, render};
use crate::inspect::{Row, Severity};
use crate::serve::App;
use crate::serve::links::{self, Query};
use crate::serve::plots::Lines;
use crate::text;

const MAX_ROW_COUNT: usize = 100;

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage<'a> {
    rows: Vec<(&'a Row, Lines)>,
    search: &'a str,
    queue_count: u64,
    match_count: u64,
    unhealthy_count: u64,
    /// If Redis is unavailable: why, and how old the rows are.
    outage: Option<(ErrorPage, String)>,
    gap: Option<String>,
}

pub async fn show_overview(State(app): State<Arc<App>>, query: Query) -> Page {
    let latest = app.monitor.get_latest().await;
    let error = latest.error.map(ErrorPage::from);
    let Some((overview, read_at)) = latest.overview else {
        return Err(error.unwrap_or_else(|| ErrorPage::not_found("Nothing has been read yet.")));
    };
    let (rows, search) = (&overview.rows, query.get_text("search").unwrap_or_default());
    let expected = search.trim().to_lowercase();
    let matches =
        || rows.iter().filter(|row| text::line(&row.name).to_lowercase().contains(&expected));
    let create_plot = |row: &Row| Lines::throughput(&app.monitor.get_history(&row.name));
    Ok(render(OverviewPage {
        rows: matches().take(MAX_ROW_COUNT).map(|row| (row, create_plot(row))).collect(),
        search,
        gap: overview.gap.as_ref().map(|error| text::line(error.to_string())),
        queue_count: rows.len() as u64,
        match_count: matches().count() as u64,
        unhealthy_count: rows.iter().filter(|row| row.severity() > Some(Severity::Notice)).count()
            as u64,
        outage: error.map(|error| (error, text::relative(read_at))),
    }))
}
