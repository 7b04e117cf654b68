use redis::{ErrorKind, ParsingError, RedisError};

use crate::JobId;

/// The result of a call to DQ.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error, as a [`Codec`](crate::Codec) gives it.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a call failed. No variant holds a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL cannot be used.
    #[error("bad Redis URL: {0}")]
    Url(&'static str),
    /// A [setting](crate::ClientBuilder) cannot be used, or the URL is for another kind of server.
    #[error("bad connection settings: {0}")]
    Config(String),
    /// The server has not loaded DQ, or has an older release that lacks the command.
    #[error(
        "the server has no DQ module, or an older one: add `loadmodule /path/to/libdq.so` to \
         redis.conf, or run MODULE LOAD /path/to/libdq.so, which needs `enable-module-command`"
    )]
    NoModule,
    /// The URL names a cluster node as if it were a single server.
    #[error(
        "the server is part of a cluster: connect with a redis+cluster:// URL, or rediss+cluster:// for TLS"
    )]
    Clustered,
    /// The password is wrong or missing, or the user lacks a right.
    #[error("the server denied access: {}", describe(.0))]
    Denied(RedisError),
    /// The queue, or the group of the job, is at its `maxlen`.
    #[error("the queue or the job's group is at its maxlen")]
    Full,
    /// The job of a [conditional write](crate::Queue::if_match) has changed, or is gone.
    #[error("the job has changed, or is gone")]
    Conflict,
    /// A [partitioned queue](crate::Client::partitioned_queue) cannot be opened or configured so. Nothing changed.
    #[error("{0}")]
    Partitions(String),
    /// The server refused the command, and would again. Nothing changed.
    #[error("{}", describe(.0))]
    Refused(RedisError),
    /// No server answered, or it was not ready, for as long as the client retries.
    /// The command may have taken effect.
    #[error("Redis is unavailable: {}", describe(.0))]
    Unavailable(RedisError),
    /// A cancel took effect, but its reply was lost. These jobs are not in the queue now. Each may
    /// have been waiting, running or already done.
    #[error("the reply to a cancel was lost: the job is gone, and the state it was in is unknown")]
    StateUnknown {
        /// The jobs whose state is unknown. The others of a `cancel_all` are cancelled too.
        ids: Vec<JobId>,
    },
    /// The server's reply has a shape that this client does not know. The command took effect.
    #[error("the server's reply cannot be read: {0}")]
    UnexpectedReply(#[from] ParsingError),
    /// [`Worker::run`](crate::Worker::run) could not listen for signals.
    #[error("the worker cannot listen for signals: {0}")]
    Signal(std::io::Error),
    /// A payload could not be encoded. Nothing was sent.
    #[error("the payload does not encode: {0}")]
    Encode(BoxError),
    /// A payload is not of the queue's type.
    #[error("the payload does not decode: {reason}")]
    Decode {
        /// The job that has it.
        id: JobId,
        /// What the codec said.
        reason: BoxError,
    },
    /// A job of [`Queue::restore`](crate::Queue::restore) is invalid. Nothing changed.
    #[error("the job at index {index} is invalid: {reason}")]
    InvalidJob {
        /// Its index among the jobs of the call.
        index: usize,
        /// What the server said, which names the field.
        reason: String,
    },
    /// A bulk push stopped part of the way.
    #[error("after {pushed} jobs: {cause}")]
    Partial {
        /// This many, from the first on, are known to be pushed. Recurring jobs and partitions go side by side,
        /// so some of those after a refused one can be pushed too.
        pushed: usize,
        /// What stopped it.
        cause: Box<Error>,
    },
}

impl Error {
    /// Clones an error that connecting can give.
    pub(crate) fn copy_connection_error(&self) -> Self {
        match self {
            Self::Clustered => Self::Clustered,
            Self::Config(text) => Self::Config(text.clone()),
            Self::Denied(cause) | Self::Refused(cause) => cause.clone().into(),
            other => Self::Unavailable(std::io::Error::other(other.to_string()).into()),
        }
    }
}

/// The `redis` crate would put its kind, such as "ResponseError", in front of the detail.
fn describe(error: &RedisError) -> String {
    match (error.code(), error.detail()) {
        (Some("ERR") | None, Some(detail)) => detail.into(),
        _ => error.to_string(),
    }
}

/// The codes of a server that will be ready, or be replaced by one that is.
const NOT_READY: [&str; 9] = [
    "LOADING",
    "READONLY",
    "UNBLOCKED",
    "TRYAGAIN",
    "CLUSTERDOWN",
    "MASTERDOWN",
    "BUSY",
    "NOREPLICAS",
    "MISCONF",
];
const DENIALS: [&str; 3] = ["WRONGPASS", "NOAUTH", "NOPERM"];

impl From<RedisError> for Error {
    fn from(error: RedisError) -> Self {
        let code = error.code().unwrap_or_default();
        let detail = error.detail().unwrap_or_default();
        match error.kind() {
            _ if detail.starts_with("unknown command 'DQ.") => Self::NoModule,
            _ if code == "FULL" => Self::Full,
            _ if code == "CONFLICT" => Self::Conflict,
            _ if DENIALS.contains(&code) => Self::Denied(error),
            _ if NOT_READY.contains(&code) || error.redirect_node().is_some() => {
                Self::Unavailable(error)
            }
            _ if detail.contains("max number of clients") => Self::Unavailable(error),
            ErrorKind::AuthenticationFailed => Self::Denied(error),
            ErrorKind::InvalidClientConfig => Self::Config(detail.into()),
            ErrorKind::Io => Self::Unavailable(error),
            _ => Self::Refused(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classify(reply: &str) -> String {
        let value = redis::parse_redis_value(format!("-{reply}\r\n").as_bytes()).unwrap();
        let error = Error::from(value.extract_error().unwrap_err());
        format!("{error:?}").split('(').next().unwrap().to_owned()
    }

    #[test]
    fn only_what_can_pass_is_worth_a_retry() {
        for (reply, variant) in [
            ("BUSY Redis is busy running a script", "Unavailable"),
            ("LOADING Redis is loading the dataset in memory", "Unavailable"),
            ("READONLY You can't write against a read only replica.", "Unavailable"),
            ("MOVED 3999 127.0.0.1:6381", "Unavailable"),
            ("ERR max number of clients reached", "Unavailable"),
            ("BUSYKEY Target key name already exists.", "Refused"),
            ("OOM command not allowed", "Refused"),
            ("ERR DB index is out of range", "Refused"),
            ("ERR unknown command 'DQ.POP', with args beginning with: 'q'", "NoModule"),
            ("FULL the queue is at its maxlen of 5", "Full"),
            ("NOPERM No permissions to access a key", "Denied"),
        ] {
            assert_eq!(classify(reply), variant, "{reply}");
        }
    }
}
