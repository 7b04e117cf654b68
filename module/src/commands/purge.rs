use super::job_options::{self, GROUP};
use super::options::Options;
use super::{Command, args};
use crate::engine::Operation;
use crate::error::{Result, invalid};
use crate::host::{Arg, Rights, Spec, Str};

const WITH_LEASED: Arg = Arg::keyword(c"WITHLEASED").optional();

pub struct Purge;

impl Command for Purge {
    const SPEC: Spec = Spec {
        name: c"dq.purge",
        since: c"0.1.0",
        summary: c"Removes up to 1,000 jobs in one state or one group, or all of a queue's jobs.",
        complexity: c"O(M log N) for M jobs removed and N in the queue; O(1) for ALL without GROUP",
        flags: "",
        rights: Rights::Write,
        arity: -3,
        positional: &[Arg::one_of(c"which", &[args::STATE, Arg::keyword(c"ALL")])],
        options: &[
            args::IF_MATCH,
            WITH_LEASED,
            Arg::one_of(c"only", &[GROUP, args::IDS]).optional(),
        ],
    };
    type Reply = Vec<u64>;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let state = (!args[0].eq_ignore_ascii_case(b"ALL"))
            .then(|| args::parse_state(&args[0], Self::SPEC.positional))
            .transpose()?;
        let given = Options::parse(&args[1..], Self::SPEC.options, "")?;
        let group = given.get(&GROUP, job_options::name)?;
        let ids = args::ids(&given)?;
        let etag = given.raw(&args::IF_MATCH);
        if etag.is_some() && ids.is_none_or(|ids| ids.len() != 1) {
            let id_count = ids.unwrap_or_default().len();
            return Err(invalid!("IFMATCH expects IDS with exactly 1 id after it, got {id_count}"));
        }
        if given.has(&WITH_LEASED) && group.is_none() {
            return Err(invalid!("WITHLEASED needs GROUP"));
        }
        operation.remove_from(key, |store| {
            let mut leased = None;
            let (removed, left) = match (group, ids) {
                (_, Some(ids)) => {
                    store.check_etag(&ids[0], etag)?;
                    store.check_partition_ids(ids)?;
                    (store.purge_ids(state, ids), state.map_or(0, |state| store.count(state)))
                }
                (Some(group), _) => {
                    store.check_is_not_partitioned()?;
                    let (removed_count, leased_count) = store.purge_group(group, state);
                    leased = given.has(&WITH_LEASED).then_some(leased_count as u64);
                    (removed_count, store.count_in_group(group, state))
                }
                _ => (store.purge(state), state.map_or(0, |state| store.count(state))),
            };
            Ok([removed as u64, left as u64].into_iter().chain(leased).collect())
        })
    }
}
