//! With `io-threads`, a server parses commands and finds their keys off its main thread.

use std::thread;

use harness::{Cluster, Job, Server, command};
use redis::Value;

use crate::support::*;

#[test]
fn a_cluster_node_survives_pipelined_pops_on_io_threads() {
    let _guard = heavy();
    let cluster = Cluster::start_with(1, 0, || Server::builder().io_threads(4));
    let node = &cluster.nodes[0];
    // Valkey would start its threads only under sustained load.
    _ = node.conn().try_get::<()>("CONFIG SET io-threads-always-active yes");
    thread::scope(|threads| {
        for client in 0..40 {
            threads.spawn(move || {
                let (mut c, mut pipeline) = (node.conn(), redis::pipe());
                for _ in 0..50 {
                    pipeline.add_command(command(&format!("DQ.PUSH {{{client}}}a x"))).ignore();
                    let pop = format!("DQ.POP {{{client}}}b NOACK OR {{{client}}}a");
                    pipeline.add_command(command(&pop));
                }
                for _ in 0..50 {
                    let replies: Vec<Value> = pipeline.query(&mut c.0).unwrap();
                    assert_eq!(replies.into_iter().flat_map(Job::all).count(), 50);
                }
            });
        }
    });

    let mut c = node.conn();
    push(&mut c, "{a}q x");
    let digest = c.digest();
    assert!(c.error("DQ.POP {a}q OR {b}q").starts_with("CROSSSLOT"));
    assert!(c.error("DQ.POP {b}q BLOCK 0 OR {b}r {a}q").starts_with("CROSSSLOT"));
    assert_eq!(c.digest(), digest);
}
