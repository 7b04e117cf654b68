use std::collections::HashMap;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, InfoDict, RedisResult, Value};

use crate::uninterrupted::Uninterrupted;

/// One job of a `DQ.POP` reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: String,
    pub payload: String,
    /// Empty with NOACK.
    pub receipt: String,
    pub attempt: i64,
    pub due: i64,
    pub key: String,
}

impl Job {
    /// The jobs of a reply; none for nil.
    pub fn all(reply: Value) -> Vec<Self> {
        type Row = (String, String, Option<String>, i64, i64, String);
        let rows: Vec<Value> = redis::from_redis_value(reply).unwrap();
        rows.into_iter()
            .map(|row| {
                let (id, payload, receipt, attempt, due, key): Row =
                    redis::from_redis_value(row).unwrap();
                let receipt = receipt.unwrap_or_default();
                Self { id, payload, receipt, attempt, due, key }
            })
            .collect()
    }
}

/// A connection that takes command lines, quoted as in a shell.
/// For binary arguments and pipelines, use the `redis` connection inside.
pub struct Conn(pub Uninterrupted);

/// A line as redis-cli splits it.
pub fn command(line: &str) -> Cmd {
    let mut command = Cmd::new();
    command.arg(shlex::split(line).expect("unbalanced quotes"));
    command
}

/// A reply's items in order, however they are nested.
pub fn words(reply: &Value) -> Vec<String> {
    match reply {
        Value::Nil => vec!["nil".into()],
        Value::Array(items) => items.iter().flat_map(words).collect(),
        word => vec![String::from_redis_value_ref(word).unwrap()],
    }
}

impl Conn {
    pub fn open(url: &str) -> RedisResult<Self> {
        // A hung server fails the test rather than hanging it.
        Self::open_within(url, Duration::from_secs(60))
    }

    /// A connection that waits at most `timeout` for anything.
    pub fn open_within(url: &str, timeout: Duration) -> RedisResult<Self> {
        let connection = redis::Client::open(url)?.get_connection_with_timeout(timeout)?;
        connection.set_read_timeout(Some(timeout))?;
        Ok(Self(Uninterrupted(connection)))
    }

    pub fn try_get<T: FromRedisValue>(&mut self, line: impl AsRef<str>) -> RedisResult<T> {
        command(line.as_ref()).query(&mut self.0)
    }

    /// The reply of a command that must succeed.
    #[track_caller]
    pub fn get<T: FromRedisValue>(&mut self, line: impl AsRef<str>) -> T {
        match self.try_get(&line) {
            Ok(reply) => reply,
            Err(error) => panic!("{}: {error}", line.as_ref()),
        }
    }

    #[track_caller]
    pub fn run(&mut self, line: impl AsRef<str>) -> Value {
        self.get(line)
    }

    /// Checks a reply, with its items flattened into words. `*` stands for any one word, and a last
    /// `...` for the rest.
    #[track_caller]
    pub fn expect(&mut self, line: impl AsRef<str>, expected: &str) {
        let mut found = words(&self.run(&line));
        let mut expected: Vec<_> = expected.split_whitespace().collect();
        if expected.pop_if(|word| *word == "...").is_some() {
            found.truncate(expected.len());
        }
        let same = found.len() == expected.len()
            && found.iter().zip(&expected).all(|(found, word)| found == word || *word == "*");
        assert!(same, "{}\n   found: {found:?}\nexpected: {expected:?}", line.as_ref());
    }

    /// The code and text of a command that must fail, as redis-cli shows them.
    #[track_caller]
    pub fn error(&mut self, line: impl AsRef<str>) -> String {
        self.send(&line);
        match self.receive() {
            Ok(reply) => panic!("{} succeeded: {reply:?}", line.as_ref()),
            Err(error) => error,
        }
    }

    /// Sends a command without waiting for its reply.
    pub fn send(&mut self, line: impl AsRef<str>) {
        let packed = command(line.as_ref()).get_packed_command();
        self.0.0.send_packed_command(&packed).unwrap();
    }

    /// The next reply, or the code and text of the server's error.
    #[track_caller]
    pub fn receive(&mut self) -> Result<Value, String> {
        match self.0.recv_response().expect("the server did not reply") {
            Value::ServerError(error) => {
                Err(format!("{} {}", error.code(), error.details().unwrap_or_default()))
            }
            reply => Ok(reply),
        }
    }

    /// The jobs of the next reply.
    #[track_caller]
    pub fn receive_jobs(&mut self) -> Vec<Job> {
        Job::all(self.receive().unwrap())
    }

    /// The jobs of `DQ.POP <arguments>`.
    #[track_caller]
    pub fn pop(&mut self, arguments: impl AsRef<str>) -> Vec<Job> {
        Job::all(self.run(format!("DQ.POP {}", arguments.as_ref())))
    }

    /// The only job of `DQ.POP <arguments>`.
    #[track_caller]
    pub fn pop_one(&mut self, arguments: impl AsRef<str>) -> Job {
        let [job] = self.pop(arguments).try_into().expect("exactly one job");
        job
    }

    /// One entry of a map reply, such as `DQ.GET`'s or `DQ.STATS`'s; an absent one reads as nil.
    #[track_caller]
    pub fn field<T: FromRedisValue>(&mut self, line: impl AsRef<str>, name: &str) -> T {
        let mut map: HashMap<String, Value> = self.get(line);
        redis::from_redis_value(map.remove(name).unwrap_or(Value::Nil)).unwrap()
    }

    /// One field of `INFO everything`.
    #[track_caller]
    pub fn info<T: FromRedisValue>(&mut self, name: &str) -> T {
        let info: InfoDict = self.get("INFO everything");
        info.get(name).unwrap_or_else(|| panic!("INFO has no {name}"))
    }

    /// Pushes the jobs `0` to `count - 1` with 100-byte payloads. `options` are MPUSH's.
    pub fn fill(&mut self, key: &str, count: usize, options: &str, when: &str) {
        for start in (0..count).step_by(1000) {
            let mut push = command(&format!("DQ.MPUSH {key} {options} JOBS"));
            for id in start..count.min(start + 1000) {
                push.arg(id).arg(when).arg(&[b'x'; 100]);
            }
            push.exec(&mut self.0).unwrap();
        }
    }

    pub fn digest(&mut self) -> String {
        self.get("DEBUG DIGEST")
    }
}
