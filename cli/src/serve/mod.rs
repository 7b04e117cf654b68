//! `dq serve`: the metrics and the dashboard.
//!
//! | part | responsibility |
//! |---|---|
//! | `auth` | who may read and write, and the headers of every response |
//! | `metrics`, `pages`, `error_page` | the responses to reads |
//! | `writes` | the buttons: a job, a filter's jobs, a pause |
//! | `monitor`, `history` | every queue, read at an interval |
//! | `reads`, `search` | one queue's jobs and errors |
//! | `cache`, `scans` | share a read, or a long scan, among all requests |
//! | `plots`, `links` | geometry and URLs for the pages in `templates/` |

mod auth;
mod cache;
mod error_page;
mod history;
mod links;
mod metrics;
mod monitor;
mod pages;
mod plots;
mod reads;
mod scans;
mod search;
mod writes;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Router, middleware};
use redis_dq::{Codec, Error, Name};
use tokio::net::{TcpListener, lookup_host};

use crate::connection::ConnectionOptions;
use crate::exit::Failure;
use crate::inspect::{Overview, QueueMatch, Watcher};
use crate::{Queue, find_queue, terminal};
use auth::Auth;
use error_page::{ErrorPage, Page};
use links::Query;
use monitor::Monitor;
use reads::Reads;
use writes::Writes;

#[derive(clap::Args)]
pub struct Options {
    /// Any address but loopback needs a password
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9737")]
    listen: String,
    /// Ask for this password, with any user name. Prefer the variable, which `ps` does not show
    #[arg(long, env = "DQ_PASSWORD", hide_env_values = true)]
    password: Option<String>,
    /// Offer to retry, run and remove jobs, and to pause queues
    #[arg(long)]
    allow_writes: bool,
    #[command(flatten)]
    queues: QueueMatch,
}

/// All that the handlers share.
struct App {
    auth: Auth,
    monitor: Monitor,
    reads: Reads,
    writes: Writes,
}

pub async fn run(connection: &ConnectionOptions, options: Options) -> Result<()> {
    let Options { listen, password, allow_writes, queues } = options;
    let termination = redis_dq::termination()?;
    let address = resolve_address(&listen).await?;
    if password.as_ref().is_some_and(String::is_empty) {
        bail!(Failure::BadInput("DQ_PASSWORD or --password is empty: set it, or remove it".into()));
    }
    if !address.ip().is_loopback() && password.is_none() {
        let reason = format!("{address} is not loopback, so set a password in DQ_PASSWORD");
        bail!(Failure::BadInput(reason));
    }
    let monitor = Monitor::new(Watcher::new(connection, queues));
    match monitor.watcher.get_client().await {
        // It may be needed most during an outage, so it starts then too.
        Ok(_) | Err(redis_dq::Error::Unavailable(_)) => {}
        Err(error) => bail!(error),
    }
    let listener =
        TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let address = listener.local_addr()?;
    let auth = Auth::new(password, allow_writes, address.port())?;
    terminal::note(format!(
        "The metrics are at /metrics, and the dashboard is at http://{address}/{}",
        auth.get_login_query()
    ));
    let app = Arc::new(App { auth, monitor, reads: Reads::default(), writes: Writes::default() });
    tokio::select! {
        result = axum::serve(listener, create_router(app.clone())) => Ok(result?),
        never = app.monitor.run() => match never {},
        never = evict_forever(&app) => match never {},
        () = termination => Ok(()),
    }
}

/// While the monitor gets no answer, no request waits for one or adds to the load.
async fn open_queue(app: &App, query: &Query) -> Page<Queue> {
    let key = query.get_text("queue");
    let key = key.ok_or_else(|| {
        ErrorPage::not_found("The URL names no queue, or one whose name is not UTF-8.")
    })?;
    let (latest, name) = (app.monitor.get_latest().await, Name::new(key));
    let is_plain = |overview: &Overview| {
        overview.rows.iter().any(|row| row.name == name && row.partitions.is_empty())
    };
    match latest.error {
        Some(error) if matches!(*error, Error::Unavailable(_)) => Err(error.into()),
        _ if app.monitor.is_excluded(&name) => {
            Err(ErrorPage::not_found("There is no such queue among those that --match selects."))
        }
        _ if latest.overview.is_some_and(|(overview, _)| is_plain(&overview)) => {
            Ok(app.monitor.watcher.get_client().await?.queue_with(key, Codec::bytes()))
        }
        _ => Ok(find_queue(app.monitor.watcher.get_client().await?, key).await?),
    }
}

async fn evict_forever(app: &App) -> ! {
    loop {
        tokio::time::sleep(scans::IDLE_TIMEOUT / 4).await;
        app.reads.remove_idle_scans();
        app.writes.remove_expired_plans();
    }
}

async fn resolve_address(address: &str) -> Result<SocketAddr, Failure> {
    let found = lookup_host(address).await.ok().and_then(|mut all| all.next());
    found.ok_or_else(|| {
        Failure::BadInput("--listen takes a host and a port, such as 127.0.0.1:9737".into())
    })
}

fn create_router(app: Arc<App>) -> Router {
    let file = |kind, content: &'static str| get(async move || ([(CONTENT_TYPE, kind)], content));
    Router::new()
        .route("/", get(pages::show_overview))
        .route("/queue", get(pages::show_queue))
        .route("/group", get(pages::show_group))
        .route("/job", get(pages::show_job))
        .route("/confirm", get(pages::confirm_job_write))
        .route("/write", post(writes::apply_write))
        .route("/plan", get(writes::create_plan))
        .route("/bulk", get(pages::confirm_plan).post(writes::apply_plan))
        .route("/metrics", get(metrics::serve_metrics))
        .route("/style.css", file("text/css", include_str!("../../assets/style.css")))
        .route("/refresh.js", file("text/javascript", include_str!("../../assets/refresh.js")))
        .route("/icon.svg", file("image/svg+xml", include_str!("../../assets/icon.svg")))
        .layer(middleware::from_fn_with_state(app.clone(), auth::authorize))
        .route("/healthz", file("text/plain", "ok\n"))
        .with_state(app)
}
