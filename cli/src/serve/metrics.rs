//! `/metrics`, in Prometheus's text format.

use std::collections::HashSet;
use std::sync::Arc;

use axum::extract::State as Shared;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus::core::Collector;
use prometheus::{CounterVec, GaugeVec, Opts, Result, TEXT_FORMAT, TextEncoder};
use redis_dq::State;

use super::App;
use crate::inspect::{Overview, Snapshot};
use crate::text;

/// A name, its help text, and its value for a queue.
type Metric = (&'static str, &'static str, fn(&Snapshot) -> f64);

#[rustfmt::skip]
const GAUGES: &[Metric] = &[
    ("overdue_seconds", "The longest that a due job has waited.", |it| it.stats.overdue.as_secs_f64()),
    ("group_lag_seconds", "The longest that a held job has waited.",
        |it| it.stats.slowest_group.as_ref().map_or(0.0, |group| group.lag.as_secs_f64())),
    ("waiting_consumers", "Consumers that are blocked on the queue.", |it| it.stats.waiters as f64),
    ("oldest_running_seconds", "How long the oldest leased job has run.",
        |it| it.oldest_running.as_ref().map_or(0.0, |job| job.get_age(&it.stats).as_secs_f64())),
    ("lease_seconds", "The queue's lease.", |it| it.stats.settings.lease.as_secs_f64()),
    ("paused", "Whether deliveries are stopped.", |it| it.stats.settings.paused.into()),
];

#[rustfmt::skip]
const COUNTERS: &[Metric] = &[
    ("pushed_total", "Pushes that added or replaced a job.", |it| it.stats.counters.pushed as f64),
    ("delivered_total", "Deliveries, repeated ones too.", |it| it.stats.counters.delivered as f64),
    ("acked_total", "Deliveries that were settled as done.", |it| it.stats.counters.acked as f64),
    ("retried_total", "Failed deliveries that were to be retried.", |it| it.stats.counters.retried as f64),
    ("died_total", "Jobs and runs of a series that failed for good.", |it| it.stats.counters.died as f64),
    ("failed_runs_total", "Runs of a series that failed for good.", |it| it.stats.counters.failed_runs as f64),
    ("expired_leases_total", "Leases that expired unsettled.", |it| it.stats.counters.expired_leases as f64),
    ("lateness_seconds_total", "The time from due to delivery, summed.",
        |it| it.stats.counters.lateness_sum.as_secs_f64()),
];

pub async fn serve_metrics(Shared(app): Shared<Arc<App>>) -> impl IntoResponse {
    let overview = app.monitor.read_overview().await.ok();
    let body = encode_metrics(overview.as_deref()).expect("the names and labels are valid");
    ([(CONTENT_TYPE, TEXT_FORMAT)], body)
}

/// One family at a time, so that the library holds no more than that.
fn encode_metrics(overview: Option<&Overview>) -> Result<String> {
    let mut body = String::new();
    let mut encode = |collector: &dyn Collector| {
        let mut families = collector.collect();
        families.retain(|family| !family.get_metric().is_empty());
        for metric in families.iter_mut().flat_map(|family| family.mut_metric()) {
            let mut labels = metric.take_label();
            labels.retain(|label| label.name() != "partition" || !label.value().is_empty());
            metric.set_label(labels);
        }
        TextEncoder::new().encode_utf8(&families, &mut body)
    };
    let create_options = |name: &str, help: &str| Opts::new(name, help).namespace("dq");
    let create_gauge =
        |name, help, labels: &[&str]| GaugeVec::new(create_options(name, help), labels);

    let up = create_gauge("up", "Whether every primary answered.", &[])?;
    up.with_label_values::<&str>(&[]).set(overview.is_some_and(|it| it.gap.is_none()).into());
    encode(&up)?;

    let rows = overview.iter().flat_map(|overview| overview.rows.iter().chain(&overview.unlisted));
    let mut rows = Vec::from_iter(rows.map(|row| (text::line(&row.name), row)));
    // A name with a line break has the same label as one with `\n`.
    let mut labels = HashSet::new();
    rows.retain(|(label, _)| labels.insert(label.clone()));
    // The sum over some of a queue's partitions would look like progress.
    let snapshots = || {
        let readable_rows = rows.iter().filter(|(_, row)| row.find_unreadable().is_none());
        readable_rows.filter_map(|(label, row)| Some((label.as_str(), row.snapshot.as_ref()?)))
    };

    let readable = create_gauge("readable", "Whether the queue could be read.", &["queue"])?;
    let problems =
        create_gauge("problem", "What dq ls reports of the queue.", &["queue", "problem"])?;
    for (label, row) in &rows {
        readable.with_label_values(&[label]).set(row.find_unreadable().is_none().into());
        row.problems.iter().for_each(|it| problems.with_label_values(&[label, it.kind]).set(1.0));
    }
    encode(&readable)?;
    encode(&problems)?;
    let jobs = create_gauge("jobs", "Jobs by state.", &["queue", "state"])?;
    for (label, snapshot) in snapshots() {
        for &state in State::KNOWN {
            jobs.with_label_values(&[label, state.as_str()])
                .set(snapshot.stats.count(state) as f64);
        }
    }
    encode(&jobs)?;
    for (name, help, get_value) in GAUGES {
        let gauge = create_gauge(name, help, &["queue"])?;
        snapshots().for_each(|(label, it)| gauge.with_label_values(&[label]).set(get_value(it)));
        encode(&gauge)?;
    }
    for (name, help, get_value) in COUNTERS {
        // Each partition's counters start over by themselves, which would make a sum fall.
        let counter = CounterVec::new(create_options(name, help), &["queue", "partition"])?;
        for (label, row) in &rows {
            let partitions =
                row.partitions.iter().enumerate().map(|(index, it)| (index.to_string(), &it.row));
            for (index, row) in
                partitions.chain(row.partitions.is_empty().then(|| (String::new(), *row)))
            {
                row.snapshot.iter().for_each(|it| {
                    counter.with_label_values(&[label, &index]).inc_by(get_value(it))
                });
            }
        }
        encode(&counter)?;
    }
    Ok(body)
}
