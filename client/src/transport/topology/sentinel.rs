//! Follows the primary that Sentinel names.
//!
//! After a planned failover the old primary accepts writes for ten more seconds, and then drops
//! them, so a client cannot wait for an error. It polls all Sentinels four times a second, which
//! unlike a subscription can miss no event.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use redis::{ConnectionAddr, RedisResult};
use tokio::sync::watch;

use crate::transport::config::{Config, TcpAddress};
use crate::transport::connection::Role;
use crate::transport::node::Node;
use crate::transport::runtime::{sleep, spawn_in_background};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// An older epoch mostly comes from a Sentinel that has not learnt of the last failover yet.
/// If no other is reported for this long, the Sentinels were set up anew, and it counts.
const OLDER_EPOCH_DELAY: Duration = Duration::from_secs(5);

/// Finds the primary, and keeps it current in the background until the receiver is dropped.
pub async fn follow_primary(
    config: &Arc<Config>,
    service: &str,
) -> RedisResult<watch::Receiver<Arc<Node>>> {
    let create_node = |address: &ConnectionAddr| Node::new(config, address.clone(), Role::Sentinel);
    let nodes = config.target.addresses.iter().map(create_node).collect();
    let sentinels = Sentinels { config: config.clone(), service: service.into(), nodes };
    let newest = sentinels.query_all().await?.into_iter().max_by_key(|report| report.epoch);
    let report = newest.expect("query_all returns a report or an error");
    let (sender, receiver) = watch::channel(sentinels.create_primary(&report));
    let current = CurrentPrimary { report, confirmed_at: Instant::now() };
    spawn_in_background(async move {
        tokio::select! {
            () = sentinels.poll_forever(current, &sender) => {}
            () = sender.closed() => {}
        }
    });
    Ok(receiver)
}

/// What one Sentinel says of the primary.
#[derive(Clone)]
struct Report {
    address: TcpAddress,
    /// Each failover has a higher one.
    epoch: u64,
}

struct Sentinels {
    config: Arc<Config>,
    service: String,
    nodes: Vec<Arc<Node>>,
}

impl Sentinels {
    async fn poll_forever(&self, mut current: CurrentPrimary, primary: &watch::Sender<Arc<Node>>) {
        let (service, mut was_answered) = (&self.service, true);
        loop {
            let next_poll = sleep(POLL_INTERVAL);
            let reports = self.query_all().await;
            match &reports {
                Ok(reports) if current.update(reports, Instant::now()) => {
                    let node = self.create_primary(&current.report);
                    tracing::warn!(service, node = %node.address, "Sentinel names a new primary");
                    primary.send_replace(node).retire();
                }
                Err(error) if was_answered => {
                    tracing::warn!(service, %error, "no Sentinel answers")
                }
                _ => {}
            }
            was_answered = reports.is_ok();
            next_poll.await;
        }
    }

    fn create_primary(&self, Report { address: (host, port), .. }: &Report) -> Arc<Node> {
        Node::new(&self.config, ConnectionAddr::Tcp(host.clone(), *port), Role::Primary)
    }

    /// Returns at least one report. Once it has one, it waits only briefly for the rest.
    async fn query_all(&self) -> RedisResult<Vec<Report>> {
        let mut queries: FuturesUnordered<_> = self.nodes.iter().map(|it| self.query(it)).collect();
        let mut deadline = pin!(sleep(POLL_INTERVAL));
        let (mut reports, mut first_error) = (Vec::new(), None);
        loop {
            tokio::select! {
                result = queries.next() => match result {
                    Some(Ok(report)) => reports.push(report),
                    Some(Err(error)) => first_error = first_error.or(Some(error)),
                    None => break,
                },
                () = &mut deadline, if !reports.is_empty() => break,
            }
        }
        first_error.filter(|_| reports.is_empty()).map_or(Ok(reports), Err)
    }

    /// The epoch is read first, so that it is never newer than the address. The address in
    /// SENTINEL MASTER will not do: it changes only once all replicas follow the new primary.
    async fn query(&self, sentinel: &Node) -> RedisResult<Report> {
        let command = |name: &str| redis::cmd("SENTINEL").arg(name).arg(&self.service).take();
        let state: HashMap<String, String> = sentinel.query(command("MASTER")).await?;
        let epoch = state.get("config-epoch").and_then(|epoch| epoch.parse().ok());
        let address = sentinel.query(command("GET-MASTER-ADDR-BY-NAME")).await?;
        Ok(Report { address, epoch: epoch.unwrap_or_default() })
    }
}

struct CurrentPrimary {
    report: Report,
    confirmed_at: Instant,
}

impl CurrentPrimary {
    /// Returns whether the address has changed.
    fn update(&mut self, reports: &[Report], now: Instant) -> bool {
        let agrees = |report: &Report| report.address == self.report.address;
        let accepts_older = now.duration_since(self.confirmed_at) >= OLDER_EPOCH_DELAY;
        let newest = reports.iter().max_by_key(|report| (report.epoch, agrees(report)));
        let Some(newest) = newest.filter(|it| it.epoch >= self.report.epoch || accepts_older)
        else {
            return false;
        };
        let has_changed = !agrees(newest);
        *self = Self { report: newest.clone(), confirmed_at: now };
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_epoch_wins_and_an_older_one_only_after_a_delay() {
        let create_report = |&(port, epoch): &_| Report { address: ("host".into(), port), epoch };
        let start = Instant::now();
        let mut current = CurrentPrimary { report: create_report(&(1, 5)), confirmed_at: start };
        for (second, reports, has_changed, port) in [
            (1, &[(1, 5), (2, 5)][..], false, 1),
            (2, &[(1, 5), (2, 6), (1, 5)], true, 2),
            (3, &[(1, 5)], false, 2),
            (6, &[(1, 5)], false, 2),
            (7, &[(3, 0)], true, 3),
            (8, &[(4, 0)], true, 4),
        ] {
            let reports: Vec<_> = reports.iter().map(create_report).collect();
            assert_eq!(current.update(&reports, start + Duration::from_secs(second)), has_changed);
            assert_eq!(current.report.address.1, port);
        }
    }
}
