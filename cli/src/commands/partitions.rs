//! Lists a queue's partitions, and changes their count.

use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::{join_all, try_join_all};
use redis_dq::{Client, Codec, Name};
use tempfile::NamedTempFile;

use super::ls::print_partitions;
use super::setting_lines::{FileSettings, list_setting_lines};
use crate::exit::Failure;
use crate::inspect::read_queue;
use crate::terminal::Output;
use crate::{Queue, text};

pub async fn partitions(client: &Client, queue: &Queue, out: &mut Output) -> Result<()> {
    let row = read_queue(client, Name::new(queue.name())).await;
    let name = text::line(queue.name());
    match (&row.partitions[..], row.find_unreadable()) {
        ([], None) => bail!(Failure::NotFound(format!("{name} has no partitions"))),
        ([], Some(problem)) => bail!("{name} {}", problem.description),
        (partitions, _) => print_partitions(partitions, out),
    }
}

/// Gives an empty queue `count` partitions, and keeps its settings and those of its groups.
pub async fn repartition(client: &Client, queue: Queue, count: usize) -> Result<Queue> {
    let old_partitions = queue.partitions();
    if old_partitions.len() == count {
        return Ok(queue);
    }
    // It outlives this process if that fails after the drop.
    let (mut settings, mut backup) = (FileSettings::default(), NamedTempFile::new()?);
    for (line, number) in list_setting_lines(&queue).await?.into_iter().zip(1..) {
        writeln!(backup, "{}", serde_json::to_string(&line)?)?;
        settings.add(number, line)?;
    }
    if let Some((_, conflict)) = settings.find_conflict(count) {
        bail!(Failure::BadInput(format!("{conflict}: first set that to default with dq config")));
    }
    check_is_idle(client, &queue).await?;
    check_new_keys(client, &queue, count).await?;

    let name = queue.name();
    let set_max_len = async |value: &str| {
        let changes = old_partitions.iter().map(|it| it.configure().set("maxlen", value));
        join_all(changes.map(IntoFuture::into_future))
            .await
            .into_iter()
            .try_for_each(|it| it.map(drop))
    };
    let replace_queue = async {
        // From here on pushes are refused, so the drop can lose none.
        set_max_len("0").await?;
        check_is_idle(client, &queue).await?;
        queue.drop_queue().await?;
        let queue = match count {
            1 => client.queue_with(name, Codec::bytes()),
            _ => client.partitioned_queue_with(name, count, Codec::bytes()).await?,
        };
        settings.apply(&queue).await?.apply().await?;
        anyhow::Ok(queue)
    };
    let error = match replace_queue.await {
        Ok(queue) => return Ok(queue),
        Err(error) => error,
    };
    // No key had a maxlen, as that is a conflict.
    let limit = set_max_len("default").await.map_or(", and maxlen may be 0", |()| "");
    Err(error.context(format!(
        "the change stopped{limit}. If the settings are gone, restore them with dq import {} {}",
        text::line(name),
        backup.keep()?.1.display()
    )))
}

async fn check_is_idle(client: &Client, queue: &Queue) -> Result<()> {
    let (stats, main) = (queue.stats().await?, client.stats(queue.name()).await?);
    let name = text::line(queue.name());
    ensure!(main.settings.partition_of.is_none(), "{name} is a partition, and so can have none");
    if let job_count @ 1.. = stats.count_all().max(main.count_all()) {
        bail!(
            "{name} has {}, and its partitions change only while it has none: use dq export, dq purge --yes, and dq import --partitions",
            text::counted(job_count, "job")
        );
    }
    ensure!(
        stats.waiters == 0,
        "{name} has a waiting consumer, which would miss the new partitions: stop its workers first"
    );
    Ok(())
}

/// Fails if a key that would become a partition is another queue, or is no queue.
async fn check_new_keys(client: &Client, queue: &Queue, count: usize) -> Result<()> {
    let old_count = queue.stats().await?.settings.partitions.unwrap_or(0) as usize;
    let check_key = async |index| {
        let key = format!("{}:p{index}", queue.name());
        let stats = client.stats(&key).await.with_context(|| text::line(&key))?;
        ensure!(
            !stats.is_in_use(),
            "{} has jobs or settings, so it cannot become a partition",
            text::line(&key)
        );
        Ok(())
    };
    try_join_all((old_count..count).filter(|_| count > 1).map(check_key)).await.map(drop)
}
