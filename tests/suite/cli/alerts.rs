use std::process::Command;

use harness::workspace_root;

use crate::support::output_of;

#[test]
fn each_alert_fires_for_its_own_problem_and_no_other() {
    let cases = workspace_root().join("tests/fixtures/alerts-test.yml");
    let printed = output_of(Command::new("promtool").args(["test", "rules"]).arg(cases));
    assert!(printed.contains("SUCCESS"), "{printed}");
}
