//! Shows the keys of a partitioned queue as one queue.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use redis_dq::{Client, Codec, Name, Settings, Stats};

use super::health::{self, Problem, Severity};
use super::row::{Partition, Row, read_keys};
use super::snapshot::Snapshot;
use crate::text;

/// The name of the queue that `key` would be a partition of, and its index.
pub fn parse_partition_name(key: &Name) -> Option<(&str, u64)> {
    let (queue, digits) = key.as_str()?.rsplit_once(":p")?;
    Some((queue, digits.parse().ok().filter(|index: &u64| index.to_string() == digits)?))
}

/// One queue, with its partitions if it has any.
pub async fn read_queue(client: &Client, name: Name) -> Row {
    let row = Row::read_key(client, name.clone()).await;
    if row.snapshot.as_ref().is_none_or(|it| it.stats.settings.partitions.is_none()) {
        return row;
    }
    let pattern =
        Vec::from_iter(name.as_bytes().iter().flat_map(|&byte| [b'\\', byte]).chain(*b":p*"));
    let (names, _) = client.reachable_queues_matching(pattern).await.unwrap_or_default();
    let rows = read_keys(client, names).await.into_iter().chain([row]).collect();
    merge_partitions(client, rows)
        .await
        .into_iter()
        .find(|row| row.name == name)
        .expect("its row was merged")
}

/// Replaces the rows of each partitioned queue by one, and reads those of its keys that have no row.
pub async fn merge_partitions(client: &Client, mut rows: Vec<Row>) -> Vec<Row> {
    let mut counts = BTreeMap::new();
    for row in &rows {
        let Some(settings) = row.snapshot.as_ref().map(|it| &it.stats.settings) else { continue };
        if let Some((queue, count)) = row.name.as_str().zip(settings.partitions) {
            counts.insert(queue.to_owned(), count);
        } else if let Some(((queue, _), count)) =
            parse_partition_name(&row.name).zip(settings.partition_of)
        {
            counts.entry(queue.to_owned()).or_insert(count);
        }
    }
    let find_queue = |key: &Name| {
        let names = key.as_str().into_iter().chain(parse_partition_name(key).map(|it| it.0));
        names.filter(|name| counts.contains_key(*name)).map(String::from).next()
    };
    let mut by_queue = BTreeMap::<String, BTreeMap<Name, Row>>::new();
    for row in rows.extract_if(.., |row| find_queue(&row.name).is_some()) {
        by_queue
            .entry(find_queue(&row.name).unwrap_or_default())
            .or_default()
            .insert(row.name.clone(), row);
    }

    for (queue, mut keys) in by_queue {
        let names =
            Vec::from_iter((0..counts[&queue]).map(|index| Name::new(format!("{queue}:p{index}"))));
        let missing = names
            .iter()
            .cloned()
            .chain([Name::new(&queue)])
            .filter(|name| !keys.contains_key(name));
        keys.extend(
            read_keys(client, missing.collect())
                .await
                .into_iter()
                .map(|row| (row.name.clone(), row)),
        );
        let partitions = names.iter().filter_map(|name| {
            let node_address = client.queue_with(name.to_string(), Codec::bytes()).node_address();
            Some(Partition { row: keys.remove(name)?, node_address })
        });
        let partitions = partitions.collect();
        rows.push(merge_rows(Name::new(queue), partitions, keys.into_values()));
    }
    rows
}

/// `other_keys` are the queue's name, and partitions beyond its count.
fn merge_rows(
    name: Name,
    partitions: Vec<Partition>,
    other_keys: impl Iterator<Item = Row>,
) -> Row {
    let snapshots = || partitions.iter().filter_map(|it| it.row.snapshot.clone());
    let snapshot = snapshots().reduce(merge_snapshots);
    let without_paused_jobs = |mut snapshot: Snapshot| {
        if let stats @ Stats { settings: Settings { paused: true, .. }, .. } = &mut snapshot.stats {
            (stats.due, stats.overdue, stats.slowest_group) = Default::default();
        }
        snapshot
    };
    let running = snapshots().map(without_paused_jobs).reduce(merge_snapshots);
    let mut problems = running.as_ref().map(health::find_problems).unwrap_or_default();
    for Partition { row, .. } in &partitions {
        // A worker whose slots are all busy with some partitions is not seen at the others.
        for problem in row.problems.iter().filter(|it| it.kind != "no_consumers") {
            if problems.iter().all(|other| other.kind != problem.kind) {
                let has_same_kind =
                    |it: &&Partition| it.row.problems.iter().any(|it| it.kind == problem.kind);
                let others = match partitions.iter().filter(has_same_kind).count() - 1 {
                    0 => String::new(),
                    count => format!(" and {count} more"),
                };
                let description =
                    format!("{}{others}: {}", text::line(&row.name), problem.description);
                problems.push(Problem { description, ..*problem });
            }
        }
    }
    let stranded = other_keys.filter_map(|row| Some((row.snapshot?.stats.count_all(), row.name)));
    if let Some((count, key)) = stranded.filter(|it| it.0 > 0).max() {
        let description =
            format!("{} in {}, which no worker pops", text::counted(count, "job"), text::line(key));
        problems.push(Problem { severity: Severity::Critical, kind: "stranded", description });
    }
    problems.sort_by_key(|problem| Reverse(problem.severity));
    Row { name, snapshot, problems, partitions }
}

fn merge_snapshots(one: Snapshot, other: Snapshot) -> Snapshot {
    let running = one.oldest_running.into_iter().chain(other.oldest_running);
    Snapshot {
        stats: one.stats.merge(other.stats),
        oldest_running: running.min_by_key(|it| it.since),
    }
}
