//! The image's entry point, in front of a stand-in for the official one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use harness::{Conn, module_path, server_program, wait_until, workspace_root};
use tempfile::TempDir;

use crate::support::*;

/// `official` is the body of the script that it hands over to.
fn entry_point(volume: &Path, official: &str) -> Command {
    let script = volume.join("docker-entrypoint.sh");
    // Written by another process, or a test that forks meanwhile would keep it busy.
    output_of(
        Command::new("sh")
            .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$0" >"$1""#, official])
            .arg(&script),
    );
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = Command::new(workspace_root().join("module/docker-entrypoint.sh"));
    command.env("PATH", format!("{}:{}", volume.display(), std::env::var("PATH").unwrap()));
    command.current_dir(volume);
    command
}

/// Dropping it is a `kill -9`.
struct Container(Child, Conn);

impl Container {
    fn run(volume: &Path, arguments: &str) -> Self {
        let (server, module) = (server_program(), module_path());
        let official = format!(r#"shift; exec {server:?} "$@" --loadmodule {module:?}"#);
        let mut command = entry_point(volume, &official);
        command.args(arguments.split(' ')).args(["--port", "0", "--unixsocket", "socket"]);
        let process = command.stdout(Stdio::null()).spawn().unwrap();
        let url = format!("redis+unix://{}/socket", volume.display());
        wait_until("the server answers", || {
            Conn::open(&url).and_then(|mut conn| conn.try_get::<()>("PING")).is_ok()
        });
        Self(process, Conn::open(&url).unwrap())
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn with_arguments_it_keeps_its_jobs_and_those_of_an_earlier_snapshot() {
    let volume = TempDir::new().unwrap();
    let mut plain = Container::run(volume.path(), "--appendonly no");
    plain.1.run("ZADD q 1700000000 old");
    plain.1.run("SAVE");
    drop(plain);

    push(&mut Container::run(volume.path(), "--maxmemory 1gb").1, "q x ID new");
    let mut again = Container::run(volume.path(), "redis-server --maxmemory 1gb");
    assert_eq!(ids(&again.1.pop("q COUNT 9")), ["old", "new"]);
}

#[test]
fn it_leaves_other_programs_and_a_config_file_alone() {
    let volume = TempDir::new().unwrap();
    for (given, passed) in [
        ("", "redis-server --appendonly yes"),
        ("redis-server", "redis-server --appendonly yes"),
        ("--port 1", "redis-server --port 1 --appendonly yes"),
        ("--dir /other", "redis-server --dir /other"),
        ("'--appendonly no'", "redis-server --appendonly no"),
        ("--APPENDONLY no", "redis-server --APPENDONLY no"),
        ("redis-server my.conf --port 1", "redis-server my.conf --port 1"),
        ("my.conf", "my.conf"),
        ("dq ls", "dq ls"),
    ] {
        let mut command = entry_point(volume.path(), r#"echo "$@""#);
        assert_eq!(output_of(command.args(shlex::split(given).unwrap())).trim(), passed);
    }
}

/// The official entry point gives root's files to the server's user only if it knows them all.
#[test]
fn a_snapshot_becomes_the_aof_without_a_file_that_the_official_image_does_not_know() {
    let volume = TempDir::new().unwrap();
    fs::write(volume.path().join("dump.rdb"), "").unwrap();
    let names = output_of(&mut entry_point(volume.path(), "ls -A"));
    assert_eq!(names, "appendonlydir\ndocker-entrypoint.sh\ndump.rdb\n");
}
