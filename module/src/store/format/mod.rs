//! The bytes of a job's record, a group's head and a queue's settings. The first byte is the
//! format's number.
//!
//! Format 1 is still written for a plain job that waits. Those are most of what a server stores,
//! and it holds them in the fewest bytes.

mod fields;
mod first_lease;
mod group_head;
mod settings;
#[cfg(test)]
mod tests;
mod v1;
mod v2;

pub use group_head::{Head, decode as decode_group_head, encode as encode_group_head};

pub use settings::encode_settings;

use serde::Serialize;

use first_lease::FirstLease;

use crate::queue::{Job, Settings, StoredState};

/// Hands the job's record to `take`. A bare member needs none.
pub fn encode_job<R>(job: &Job, take: impl FnOnce(&[u8]) -> R) -> Option<R> {
    #[cfg(feature = "panic-probe")]
    assert!(![job.run.group, job.error].contains(&Some(b"panic")), "the probe was hit");
    match (v1::ShortRecord::of(job), FirstLease::of(job)) {
        (Some(short), _) if short.is_bare() => None,
        (Some(short), _) => Some(encode_short(&short, take)),
        (_, Some(first_lease)) => Some(encode_short(&first_lease, take)),
        _ => Some(take(&v2::encode_job(job))),
    }
}

fn encode_short<R>(record: &impl Serialize, take: impl FnOnce(&[u8]) -> R) -> R {
    // It fits on the stack, unless someone has stored a larger payload inline than DQ would.
    match postcard::to_slice(record, &mut [0; 352]) {
        Ok(bytes) => take(bytes),
        Err(_) => take(&postcard::to_stdvec(record).expect("memory takes any write")),
    }
}

/// The job as it was written. A short record holds no state, and takes `state`.
pub fn decode_job(bytes: &[u8], state: StoredState) -> Option<Job<'_>> {
    match bytes.split_first()? {
        (&v1::VERSION, rest) => v1::decode_job(rest, state),
        _ if bytes.starts_with(&first_lease::START) => first_lease::decode_job(bytes, state),
        (&v2::VERSION, rest) => v2::decode_job(rest),
        _ => None,
    }
}

pub fn decode_settings(bytes: &[u8]) -> Option<Settings> {
    match bytes.split_first()? {
        (&v1::VERSION, rest) => v1::decode_settings(rest),
        (&v2::VERSION, rest) => settings::decode_settings(rest),
        _ => None,
    }
}
