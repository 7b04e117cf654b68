use super::Command;
use super::args::{self, COUNT_HINT, CURSOR, MATCH};
use super::options::Options;
use super::reply::Page;
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{Rights, Spec, Str};
use crate::queue::{Glob, parse};

pub struct Queues;

impl Command for Queues {
    const SPEC: Spec = Spec {
        name: c"dq.queues",
        since: c"0.2.0",
        summary: c"Goes through the names of this node's queues, a page at a time.",
        complexity: c"O(COUNT log Q) a call, for Q queues",
        // In a script, the server does not tell a module whose rights apply.
        flags: "deny-script",
        rights: Rights::NoKey,
        arity: -2,
        positional: &[CURSOR],
        options: &[MATCH, COUNT_HINT],
    };
    type Reply = Page<Str>;

    fn run(operation: &mut Operation, cursor: &Str, args: &[Str]) -> Result<Self::Reply> {
        let cursor = parse::count(cursor).map_err(|_| args::invalid_cursor(cursor))?;
        let given = Options::parse(args, Self::SPEC.options, "")?;
        let pattern = given.get(&MATCH, Glob::parse)?;
        let count = args::count_hint(&given)?;
        let user = operation.ctx.user_of(operation.ctx.client());
        let (cursor, items) = operation.list_queues(cursor, count, |key, budget| {
            user.as_ref().is_none_or(|user| user.may_read(key))
                && pattern.is_none_or(|pattern| budget.matches(pattern, key))
        });
        Ok(Page { cursor: cursor.to_string(), items })
    }
}
