//! Runs the arguments and probes of `docs/examples/kubernetes`, with local ports and paths.

use std::process::{Command, Stdio};

use harness::{Port, Server, cli_program, module_path, wait_until, workspace_root};

use crate::support::*;

/// The items of the first list in `manifest` that follows `prefix`.
fn read_list(manifest: &str, prefix: &str) -> Vec<String> {
    let path = workspace_root().join(format!("docs/examples/kubernetes/{manifest}.yaml"));
    let text = std::fs::read_to_string(path).unwrap();
    let list =
        text.split_once(prefix).unwrap().1.split_once('[').unwrap().1.split_once(']').unwrap().0;
    list.split(", ").map(|item| item.trim_matches('"').into()).collect()
}

#[test]
fn the_manifests_arguments_start_servers_that_pass_their_probes() {
    let mut builder = Server::builder().without_module();
    for [name, value] in read_list("redis", "args:").as_chunks().0 {
        let value = value.replace("/modules/libdq.so", module_path().to_str().unwrap());
        if name != "--requirepass" {
            builder = builder.config(format!("{} {value}", &name[2..]));
        }
    }
    let server = builder.start();
    server.conn().run("CONFIG SET requirepass secret");
    let mut probe = Command::new(cli_program());
    probe.env("REDISCLI_AUTH", "secret").args(["-p", &server.port().to_string()]);
    output_of(probe.args(&read_list("redis", "readinessProbe:")[1..]));

    for manifest in ["worker", "dashboard"] {
        let port = Port::reserve();
        let address = format!("127.0.0.1:{}", port.number);
        let to_local = |it: String| if it.starts_with("0.0.0.0:") { address.clone() } else { it };
        let mut dq = harness::dq();
        dq.env("REDIS_URL", format!("redis://:secret@{}", server.address()))
            .env("DQ_PASSWORD", "x");
        dq.args(read_list(manifest, "args:").into_iter().map(to_local)).stderr(Stdio::null());
        let mut process = dq.spawn().unwrap();
        let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
        wait_until("it is live or has ended", || {
            agent.get(format!("http://{address}/healthz")).call().is_ok()
                || process.try_wait().unwrap().is_some()
        });
        assert!(process.try_wait().unwrap().is_none(), "{manifest}");
        process.kill().unwrap();
        process.wait().unwrap();
    }
}
