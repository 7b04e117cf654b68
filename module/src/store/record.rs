//! Makes a job of a member's score and its record, which plain commands can put out of step.

use super::{format, score};
use crate::queue::{IndexEntry, Job, Now, Payload, Run, SlotsInUse, StoredState};

const UNREADABLE: &[u8] = b"unreadable record: it is damaged, or from a later version of DQ";

/// What else of the hash goes with a record, whatever has happened to its job since.
#[derive(Default)]
pub struct Footprint<'a> {
    /// The payload fields that may exist.
    pub slots: SlotsInUse,
    pub index_entry: Option<Box<IndexEntry<'a>>>,
    pub failure_count: usize,
}

/// The job that has this record and this score, which is the truth where the two differ.
pub fn job(record: Option<&[u8]>, score: f64, now: Now) -> (Job<'_>, Footprint<'_>) {
    let state = score::stored_state(score);
    let fresh = |payload| Job::new(state, Run::plain(payload));
    let Some(bytes) = record else { return (fresh(Payload::Id), Footprint::default()) };
    let Some(mut job) = format::decode_job(bytes, state) else {
        let job = Job { error: Some(UNREADABLE), ..fresh(Payload::Unreadable(bytes)) };
        return (job, Footprint { slots: [true; 2], ..Footprint::default() });
    };
    let footprint = Footprint {
        slots: job.payload_slots(),
        index_entry: job.get_index_entry().map(Box::new),
        failure_count: job.get_failures().len(),
    };
    match (job.stored_state, state, job.promoted_at()) {
        (StoredState::Leased(_), StoredState::Leased(_), _) => job.stored_state = state,
        (written, _, None) if written == state => {}
        (_, _, Some(promoted_at)) if promoted_at == score => {}
        // Someone has used ZADD.
        _ => job.restart(state, now),
    }
    (job, footprint)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::queue::{Defaults, Nack, Rules, Timestamp, Verdict};

    const NOW: Now = Now { micros: 1_798_909_200_000_000 };
    const LEASED: f64 = 1e14 + 1_798_909_200_000.0;
    /// The job `hi` on its second delivery, in each format.
    const RETRIED: [&[u8]; 2] = [
        b"\x01\x02\x01\0\x01\x02hi\0\x02\0\x01\x07\0\0\0\0\0\0\0\x01\x01e\0",
        b"\x02\x05\x08\x01\x10\x02\x19\x08\x07\0\0\0\0\0\0\0\x1d\x01e\x25\x02hi",
    ];

    #[test]
    fn a_score_that_dq_did_not_write_starts_a_fresh_run() {
        let state = StoredState::Waiting(Timestamp::EARLIEST);
        let run = Run::plain(Payload::Inline(b"hi"));
        for record in RETRIED {
            assert_eq!(job(Some(record), LEASED, NOW).0.attempts, 2);
            assert_eq!(job(Some(record), 5.0, NOW).0, Job::new(state, run.clone()));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_bytes_make_a_job_that_the_rules_can_take(
            format in 0..2_usize,
            kept in 0..24_usize,
            tail in prop::collection::vec(prop_oneof![4 => 0..3_u8, 1 => any::<u8>()], 0..40),
        ) {
            let mut bytes = RETRIED[format].to_vec();
            bytes.splice(kept.min(bytes.len()).., tail);
            format::decode_settings(&bytes);
            format::decode_group_head(&bytes);
            // Cutting the bytes short also tries the records that end early.
            for end in 0..=bytes.len() {
                let (mut job, _) = job(Some(&bytes[..end]), LEASED, NOW);
                let mut rules = Rules::new(NOW, Defaults::default());
                rules.nack(&mut job.clone(), Nack { verdict: Verdict::Retry(None), error: None });
                rules.resolve(&mut job);
                prop_assert!(!matches!(job.stored_state, StoredState::Leased(_)));
            }
        }
    }
}
