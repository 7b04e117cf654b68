//! TLS and Sentinel options.

use harness::{Port, Sentinel, Server};

use super::dq;
use crate::support::with_tls;

#[test]
fn certificates_come_from_options_or_the_environment() {
    let port = Port::reserve();
    let server = with_tls(Server::builder(), &port).start();
    server.conn().run("DQ.PUSH orders x");
    let url = format!("rediss://localhost:{}", port.number);
    let [cert, key] = ["cert.pem", "key.pem"].map(|name| server.dir().join(name));
    let options = format!("--cacert {cert:?} --cert {cert:?} --key {key:?} --sni 127.0.0.1");
    assert!(dq(&url, &format!("{options} ls")).ok().contains("orders"));
    assert_eq!(dq(&url, &format!("jobs orders --json {options}")).json().len(), 1);

    // As some editors save it.
    let content = std::fs::read_to_string(&key).unwrap().replace('\n', "\r\n");
    std::fs::write(&key, format!("\u{feff}{content}")).unwrap();
    let mut command = harness::dq();
    command.envs([("DQ_CACERT", &cert), ("DQ_CERT", &cert), ("DQ_KEY", &key)]);
    let output = command.env("DQ_SNI", "127.0.0.1").args(["ls", "--url", &url]).output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("orders"));

    assert_eq!(dq(&url, "ls").code, 3);
    let without_key = dq(&url, &format!("ls --cert {cert:?}"));
    assert!(without_key.code == 2 && without_key.notes.contains("private key"));
}

#[test]
fn a_sentinel_can_have_a_password_of_its_own() {
    let primary = Server::start();
    primary.conn().run("DQ.PUSH orders x");
    let sentinel = Sentinel::watching(primary.port(), 1).config("requirepass watch").start();
    let url = format!("redis+sentinel://{}/{}", sentinel.address(), Sentinel::SERVICE);
    assert_eq!(dq(&url, "ls").code, 3);
    assert!(dq(&format!("{url}?sentinel_password=watch"), "ls").ok().contains("orders"));
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let server = Server::start();
    let mut command = harness::dq();
    command.envs(["DQ_CACERT", "DQ_CERT", "DQ_KEY", "DQ_SNI"].map(|name| (name, "")));
    assert!(command.args(["ls", "--url", &server.url()]).output().unwrap().status.success());
}

#[test]
fn a_url_for_another_kind_of_server_names_the_mistake() {
    let primary = Server::builder().config("user app on >secret ~* +@all").start();
    let sentinel = Sentinel::watching(primary.port(), 1).start();
    let (primary, sentinel) = (primary.address(), sentinel.address());
    for (url, code, cause) in [
        (format!("redis://{sentinel}"), 2, "redis+sentinel://"),
        (format!("redis+sentinel://{sentinel}/misspelt"), 2, "misspelt"),
        (format!("redis+sentinel://{primary}/jobs"), 2, "does not match the URL"),
        (format!("redis+cluster://{primary}"), 2, "does not match the URL"),
        (format!("redis+sentinel://app:wrong@{sentinel}/jobs"), 3, &*primary),
        (format!("redis+sentinel://{sentinel}/jobs?sentinel_password=x"), 3, "Sentinel"),
    ] {
        let result = dq(&url, "ls");
        assert!(result.code == code && result.notes.contains(cause), "{url}: {}", result.notes);
    }
}
