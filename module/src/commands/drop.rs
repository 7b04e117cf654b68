use super::Command;
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Rights, Spec, Str};

pub struct Drop;

impl Command for Drop {
    const SPEC: Spec = Spec {
        name: c"dq.drop",
        since: c"0.2.0",
        summary: c"Removes a queue whole: its jobs, its settings and its keys.",
        complexity: c"O(log N) for N jobs in the queue; the memory is freed in the background",
        flags: "",
        rights: Rights::Write,
        arity: 2,
        positional: &[],
        options: &[],
    };
    type Reply = u64;

    fn run(operation: &mut Operation, key: &Str, _: &[Str]) -> Result<Self::Reply> {
        let jobs = operation.remove_from(key, |store| Ok(store.drop_queue()))?;
        if operation.unregister(key).is_some_and(|state| state.sweep.may_run_without_set) {
            let now = operation.now_as_deadline();
            operation.upsert_state(key, |state| state.sweep.request_without_set(now));
        }
        Ok(jobs as u64)
    }
}
