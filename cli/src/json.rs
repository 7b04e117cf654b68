//! How `dq` writes JSON. A job has the client's shape.

use std::io::{self, Write};
use std::time::SystemTime;

use redis_dq::{Error, JobInfo, Name};
use serde_json::ser::Formatter;

use crate::Job;

/// DQ gives this due time for a score that is too low to be a time.
pub const EARLIEST_MILLIS: u64 = 100_000_000_000;

pub fn timestamp(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// Its payloads serialize as text or base64. One that was truncated is left out.
pub fn prepare_job(job: Job) -> JobInfo<Name> {
    let mut job = job.map_payload(Name::from);
    let next = job.next.as_mut().map(|next| (&mut next.payload, next.size));
    for (payload, size) in [(&mut job.payload, job.size)].into_iter().chain(next) {
        if payload.as_ref().is_ok_and(|bytes| Some(bytes.as_bytes().len() as u64) != size) {
            *payload = Err(Error::Decode { id: job.id.clone(), reason: "it is truncated".into() });
        }
    }
    job
}

/// Escapes all that is not ASCII, which PowerShell's `>` would corrupt.
pub struct AsciiFormatter;

impl Formatter for AsciiFormatter {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        writer: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        if fragment.is_ascii() {
            return writer.write_all(fragment.as_bytes());
        }
        fragment.encode_utf16().try_for_each(|unit| match unit {
            ..0x80 => writer.write_all(&[unit as u8]),
            _ => write!(writer, "\\u{unit:04x}"),
        })
    }
}
