//! The jobs of one DQ.RESTORE, as they wait in a temporary file.

use redis_dq::JobFields;
use serde::{Serialize, Serializer};

#[derive(Default)]
pub struct Batch<'a> {
    pub line_numbers: Vec<u64>,
    pub jobs: Vec<JobFields<'a>>,
}

struct StoredJob<'a>(&'a JobFields<'a>);

impl Serialize for StoredJob<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let to_bytes = serde_with::ser::SerializeAsWrap::<_, serde_with::Bytes>::new;
        serializer.collect_seq(self.0.0.iter().map(|(name, value)| (name, to_bytes(value))))
    }
}

impl<'a> Batch<'a> {
    pub fn encode(&self) -> anyhow::Result<Vec<u8>> {
        Ok(postcard::to_vec(&(
            &self.line_numbers,
            Vec::from_iter(self.jobs.iter().map(StoredJob)),
        ))?)
    }

    pub fn decode(bytes: &'a [u8]) -> anyhow::Result<Self> {
        let (line_numbers, jobs): (_, Vec<_>) = postcard::from_bytes(bytes)?;
        let to_fields = |job: Vec<(&'a str, &'a [u8])>| {
            JobFields(job.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
        };
        Ok(Self { line_numbers, jobs: jobs.into_iter().map(to_fields).collect() })
    }
}
