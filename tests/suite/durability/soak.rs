use std::process::Command;

use crate::support::{heavy, output_of};

#[test]
fn a_short_soak_breaks_no_promise() {
    let _turn = heavy();
    let mut soak = Command::new(env!("CARGO_BIN_EXE_soak"));
    soak.env("DQ_MODULE", harness::module_path()).args(["--jobs", "6000", "--topology", "server"]);
    let report = output_of(&mut soak);
    assert!(report.ends_with("7 faults, 0 violations\n"), "{report}");
}

#[test]
fn a_partitioned_queue_outlasts_a_new_node_a_rebalance_and_a_failover() {
    let _turn = heavy();
    let mut soak = Command::new(env!("CARGO_BIN_EXE_soak"));
    let report = output_of(soak.env("DQ_MODULE", harness::module_path()).args([
        "--jobs",
        "1",
        "--topology",
        "partitions",
    ]));
    assert!(report.ends_with("2 faults, 0 violations\n"), "{report}");
}
