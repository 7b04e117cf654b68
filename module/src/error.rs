use crate::host::Panicked;

pub type Result<T> = std::result::Result<T, Error>;

/// An error reply. Its text starts with the code that clients go by.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// Names the argument, and says what to give instead.
    #[error("ERR {0}")]
    Invalid(String),
    #[error("WRONGTYPE Operation against a key holding the wrong kind of value")]
    NotZSet,
    #[error("WRONGTYPE the key for this queue's records (key:dq{{key}} or key:dq) is not a hash")]
    NotHash,
    #[error("FULL the queue is at its maxlen of {0}: let it drain, or raise maxlen with DQ.CONFIG")]
    Full(u64),
    #[error(
        "FULL the group {0} is at its maxlen of {1}: let it drain, or raise that with DQ.CONFIG"
    )]
    GroupFull(String, u64),
    #[error("CONFLICT the job has changed or is gone: its etag is not that of IFMATCH")]
    Conflict,
    #[error("CROSSSLOT Keys in request don't hash to the same slot")]
    CrossSlot,
    #[error("TRYAGAIN the queue's slot is moving")]
    Moving,
    #[error(
        "ERR this queue's settings are damaged, or from a later version of DQ: upgrade, or remove \
         them with HDEL <key>:dq{{<key>}} ~settings (<key>:dq if the key has a hash tag) and set \
         them again with DQ.CONFIG"
    )]
    UnreadableSettings,
    #[error("READONLY a replica neither delivers jobs nor changes a queue")]
    Replica,
    #[error("NOPERM this user lost its permissions on the command or a key while it waited")]
    Revoked,
    #[error(transparent)]
    Internal(#[from] Panicked),
}

/// Builds [`Error::Invalid`] like `format!`.
macro_rules! invalid {
    ($($format:tt)*) => { $crate::error::Error::Invalid(format!($($format)*)) };
}

pub(crate) use invalid;
