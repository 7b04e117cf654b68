use anyhow::{Result, bail};
use redis_dq::Name;

use crate::exit::Failure;
use crate::json::prepare_job;
use crate::terminal::Output;
use crate::{Queue, text};

pub async fn show(queue: &Queue, id: &Name, out: &mut Output) -> Result<()> {
    let Some(job) = queue.get(id).await? else {
        let hint = match queue.stats().await.map(|stats| stats.settings.retention) {
            Ok(Some(time)) => {
                format!(". Its retention keeps acked jobs for {}", text::duration(time))
            }
            _ => ". Acked jobs are kept only if the queue has a retention".into(),
        };
        bail!(Failure::NotFound(format!("{} has no job {}{hint}", queue.name(), text::line(id))));
    };
    if out.is_json {
        return Ok(out.json(&prepare_job(job))?);
    }
    let queue_attempts = queue.stats().await.ok().map(|stats| stats.settings.attempts);
    out.table(
        text::facts(&job, queue_attempts).into_iter().map(|(name, value)| vec![name.into(), value]),
    )?;
    let headers = job.headers.iter().map(|(name, value)| vec![text::line(name), text::line(value)]);
    let events = text::list_events(&job).into_iter().map(|(time, event)| vec![time, event]);
    for (name, rows) in [("timeline", Vec::from_iter(events)), ("headers", headers.collect())] {
        if !rows.is_empty() {
            out.line(format_args!("\n{name}:"))?;
            out.table(rows)?;
        }
    }
    let parts = [
        ("last error", job.error.map(Vec::from)),
        ("payload", job.payload.ok().filter(|_| job.size.is_some())),
        ("payload of the next run", job.next.and_then(|next| next.payload.ok())),
    ];
    for (name, bytes) in parts {
        if let Some(bytes) = bytes {
            out.line(format_args!("\n{name}:\n{}", text::lines(bytes)))?;
        }
    }
    Ok(())
}
