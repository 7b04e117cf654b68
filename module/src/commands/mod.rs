//! A file for each command: it parses all its arguments, then reads or writes the queue, and
//! returns its reply.

mod ack;
mod args;
mod cancel;
mod config;
mod drop;
mod extend;
mod get;
mod groups;
mod history;
mod job_fields;
mod job_map;
mod job_options;
mod list;
mod mpush;
mod nack;
mod options;
mod pop;
mod promote;
mod purge;
mod push;
mod queues;
mod redrive;
mod reply;
mod reschedule;
mod restore;
mod scan;
mod stats;
mod unblock;

use std::marker::PhantomData;

use crate::Dq;
use crate::engine::Operation;
use crate::error::Result;
use crate::host::{self, Ctx, Loader, Reply, Spec, Str};
use crate::store::Origin;

trait Command {
    const SPEC: Spec;
    type Reply: Reply;

    /// `args` are those after the key. An error means that nothing has changed.
    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply>;
}

pub fn register(loader: &mut Loader) -> std::result::Result<(), String> {
    let category = loader.add_acl_category(c"dq");
    loader.add_command::<Handler<push::Push>>(category)?;
    loader.add_command::<Handler<mpush::MPush>>(category)?;
    loader.add_command::<Handler<restore::Restore>>(category)?;
    loader.add_command::<Handler<cancel::Cancel>>(category)?;
    loader.add_command::<Handler<reschedule::Reschedule>>(category)?;
    loader.add_command::<Handler<promote::Promote>>(category)?;
    loader.add_command::<Handler<pop::Pop>>(category)?;
    loader.add_command::<Handler<unblock::Unblock>>(category)?;
    loader.add_command::<Handler<ack::Ack>>(category)?;
    loader.add_command::<Handler<nack::Nack>>(category)?;
    loader.add_command::<Handler<extend::Extend>>(category)?;
    loader.add_command::<Handler<get::Get>>(category)?;
    loader.add_command::<Handler<list::List>>(category)?;
    loader.add_command::<Handler<scan::Scan>>(category)?;
    loader.add_command::<Handler<groups::Groups>>(category)?;
    loader.add_command::<Handler<queues::Queues>>(category)?;
    loader.add_command::<Handler<drop::Drop>>(category)?;
    loader.add_command::<Handler<stats::Stats>>(category)?;
    loader.add_command::<Handler<redrive::Redrive>>(category)?;
    loader.add_command::<Handler<purge::Purge>>(category)?;
    loader.add_command::<Handler<config::Config>>(category)
}

/// Runs a command as one operation, and sends its reply or its error.
struct Handler<C>(PhantomData<C>);

impl<C: Command> host::Command for Handler<C> {
    type Module = Dq;
    const SPEC: Spec = C::SPEC;

    fn run(dq: &Dq, ctx: &mut Ctx, key: &Str, args: &[Str]) {
        match C::run(&mut Operation::new(&dq.engine, ctx, Origin::Command), key, args) {
            Ok(reply) => ctx.reply(reply),
            Err(error) => ctx.reply_error(error),
        }
    }
}
