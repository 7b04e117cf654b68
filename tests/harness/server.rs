use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use redis::{FromRedisValue, InfoDict};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::{Conn, Port, module_path, server_program, valgrind, wait_until};

const LOG: &str = "server.log";
const CONFIG: &str = "server.conf";

/// How a [`Server`] is started.
#[derive(Default)]
pub struct Builder {
    config: Vec<String>,
    environment: Vec<(String, String)>,
    files: Vec<(String, Vec<u8>)>,
    without_module: bool,
    may_panic: bool,
    sentinel: bool,
    program: Option<PathBuf>,
}

impl Builder {
    /// Adds a line to the config file.
    pub fn config(mut self, line: impl Into<String>) -> Self {
        self.config.push(line.into());
        self
    }

    /// Reads and writes sockets on `count` threads. The default is `DQ_IO_THREADS`, or 1.
    pub fn io_threads(self, count: usize) -> Self {
        self.config(format!("io-threads {count}")).config("io-threads-do-reads yes")
    }

    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Puts a file, such as `dump.rdb`, in the server's folder.
    pub fn file(mut self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.into(), content.into()));
        self
    }

    /// Loads this build of the module, which may panic.
    pub fn module(mut self, path: &Path) -> Self {
        self.may_panic = true;
        self.without_module().config(format!("loadmodule {path:?}"))
    }

    /// Runs this server, in place of that of `DQ_SERVER`.
    pub fn program(mut self, path: impl Into<PathBuf>) -> Self {
        self.program = Some(path.into());
        self
    }

    pub fn without_module(mut self) -> Self {
        self.without_module = true;
        self
    }

    pub(crate) fn sentinel(mut self) -> Self {
        self.sentinel = true;
        self.without_module()
    }

    pub fn start(self) -> Server {
        self.try_start().unwrap_or_else(|log| panic!("the server did not start:\n{log}"))
    }

    /// Gives the log of a server that refuses to start.
    pub fn try_start(self) -> Result<Server, String> {
        let (port, bus, dir) = (Port::reserve(), Port::reserve(), TempDir::new().unwrap());
        let mut config = vec![
            "bind 127.0.0.1".to_owned(),
            format!("port {}", port.number),
            format!("cluster-port {}", bus.number),
            format!("logfile {LOG}"),
            "save \"\"".to_owned(),
            "enable-debug-command yes".to_owned(),
            "enable-module-command yes".to_owned(),
            "repl-diskless-sync-delay 0".to_owned(),
            "shutdown-on-sigterm nosave now force".to_owned(),
        ];
        if !self.without_module {
            config.push(format!("loadmodule {:?}", module_path()));
        }
        config.extend(self.config.iter().cloned());
        fs::write(dir.path().join(CONFIG), config.join("\n") + "\n").unwrap();
        for (name, content) in &self.files {
            fs::write(dir.path().join(name), content).unwrap();
        }
        let process = self.spawn(dir.path());
        let mut server = Server { process, port, _bus: bus, dir, builder: self };
        server.wait_ready()?;
        Ok(server)
    }

    fn spawn(&self, dir: &Path) -> Child {
        let mut command = match &self.program {
            Some(path) => Command::new(path),
            None if valgrind::is_on() => valgrind::command(),
            None => Command::new(server_program()),
        };
        command
            .arg(dir.join(CONFIG))
            .args(self.sentinel.then_some("--sentinel"))
            .envs(self.environment.iter().cloned())
            .current_dir(dir)
            .stdin(Stdio::null())
            .stderr(fs::File::options().append(true).create(true).open(dir.join(LOG)).unwrap())
            .spawn()
            .expect("no redis-server: `make test` installs one, or set DQ_SERVER")
    }
}

/// A private server on loopback, in a temporary folder. Dropping it stops it, and fails the test
/// if it crashed or the module panicked.
pub struct Server {
    process: Child,
    port: Port,
    _bus: Port,
    dir: TempDir,
    builder: Builder,
}

impl Server {
    pub fn builder() -> Builder {
        match std::env::var("DQ_IO_THREADS") {
            Ok(count) => Builder::default().io_threads(count.parse().expect("DQ_IO_THREADS")),
            Err(_) => Builder::default(),
        }
    }

    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn port(&self) -> u16 {
        self.port.number
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port())
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy_owned(fs::read(self.dir().join(LOG)).unwrap())
    }

    pub fn conn(&self) -> Conn {
        Conn::open(&self.url()).unwrap()
    }

    /// Starts `replica` as this server's replica, and returns once it is in step.
    pub fn replica(&self, replica: Builder) -> Server {
        let replica = replica.config(format!("replicaof 127.0.0.1 {}", self.port())).start();
        replica.wait_in_step_with(self);
        replica
    }

    /// Returns once this replica has all that `primary` has written so far.
    pub fn wait_in_step_with(&self, primary: &Server) {
        let mut offset = None;
        wait_until("the replica is in step", || {
            offset = offset.or_else(|| primary.replication("master_repl_offset"));
            self.replication::<String>("master_link_status").is_some_and(|link| link == "up")
                && offset.is_some()
                && self.replication::<u64>("slave_repl_offset") >= offset
        });
    }

    pub fn is_primary(&self) -> bool {
        self.replication::<String>("role").is_some_and(|role| role == "master")
    }

    /// Sentinel closes every connection to a server whose role it changes.
    fn replication<T: FromRedisValue>(&self, field: &str) -> Option<T> {
        Conn::open(&self.url()).ok()?.try_get::<InfoDict>("INFO replication").ok()?.get(field)
    }

    /// Returns once exactly `count` clients are blocked.
    pub fn wait_for_blocked(&self, count: usize) {
        let mut conn = self.conn();
        wait_until(&format!("{count} clients are blocked"), || {
            conn.info::<usize>("blocked_clients") == count
        });
    }

    /// How many clients are connected, beside the one that asks.
    pub fn clients(&self) -> usize {
        self.conn().info::<usize>("connected_clients") - 1
    }

    /// A new connection that is blocked in `DQ.POP <arguments>`.
    pub fn waiter(&self, arguments: &str) -> Conn {
        let (mut conn, before) = (self.conn(), self.conn().info::<usize>("blocked_clients"));
        conn.send(format!("DQ.POP {arguments}"));
        self.wait_for_blocked(before + 1);
        conn
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    /// Kills the server if it runs, and starts it again on the same port and folder.
    pub fn restart(&mut self) {
        self.kill();
        self.process = self.builder.spawn(self.dir.path());
        self.wait_ready().unwrap_or_else(|log| panic!("the server did not restart:\n{log}"));
    }

    /// Stops the process with its sockets open.
    pub fn freeze(&self) {
        kill_process(Pid::from_child(&self.process), Signal::STOP).unwrap();
    }

    pub fn thaw(&self) {
        kill_process(Pid::from_child(&self.process), Signal::CONT).unwrap();
    }

    fn wait_ready(&mut self) -> Result<(), String> {
        let mut exited = false;
        wait_until("the server answers", || {
            exited = self.process.try_wait().unwrap().is_some();
            exited
                || match Conn::open(&self.url()).and_then(|mut conn| conn.try_get::<()>("PING")) {
                    Ok(()) => true,
                    // A refusal for want of a password is an answer too.
                    Err(error) => error.code().is_some_and(|code| code != "LOADING"),
                }
        });
        if exited { Err(self.log()) } else { Ok(()) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if valgrind::is_on() && self.process.try_wait().unwrap().is_none() {
            // It looks for leaks when the server exits by itself.
            self.thaw();
            kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
            wait_until("the server exits", || self.process.try_wait().unwrap().is_some());
        }
        self.kill();
        let findings = valgrind::findings(self.dir());
        assert!(findings.is_empty() || std::thread::panicking(), "{}", findings.join("\n"));
        let log = self.log();
        if log.contains("BUG REPORT START") || log.contains("panicked") && !self.builder.may_panic {
            eprintln!("{log}");
            assert!(std::thread::panicking(), "the server crashed or the module panicked");
        }
    }
}
