use std::cell::Cell;
use std::iter;

use smallvec::SmallVec;

use super::Command;
use super::options::{self, Options, conflict};
use crate::Dq;
use crate::engine::{BlockedPop, Operation, Popped};
use crate::error::{Result, invalid};
use crate::host::{Arg, ArrayOrNil, Ctx, Reply, Rights, Spec, Str, Waiting};
use crate::queue::parse::{count, duration, positive_duration};
use crate::queue::{AckMode, Headers, PopRequest, Receipt, ReplyFormat};
use crate::store::{self, Delivery, MAX_JOBS};

const MAX_OTHER_QUEUES: usize = 1000;

const COUNT: Arg = Arg::integer(c"count").after(c"COUNT").optional();
const PREFETCH: Arg = Arg::integer(c"count").after(c"PREFETCH").optional();
const BLOCK: Arg = Arg::text(c"duration").after(c"BLOCK").optional();
const NAME: Arg = Arg::text(c"name").after(c"NAME").optional();
const LEASE: Arg = Arg::text(c"duration").after(c"LEASE");
const NO_ACK: Arg = Arg::keyword(c"NOACK");
const WITH_INFO: Arg = Arg::keyword(c"WITHINFO");
const MAP: Arg = Arg::keyword(c"MAP");
const OR: Arg = Arg::key().after(c"OR").repeated().optional();

pub struct Pop;

impl Command for Pop {
    const SPEC: Spec = Spec {
        name: c"dq.pop",
        since: c"0.1.0",
        summary: c"Leases the jobs that are due, and can wait for one.",
        complexity: c"O(K + M log N) for K queues, M jobs returned and N jobs in a queue",
        flags: "blocking",
        rights: Rights::ReadWrite,
        arity: -2,
        positional: &[],
        options: &[
            COUNT,
            PREFETCH,
            BLOCK,
            NAME,
            Arg::one_of(c"hold", &[LEASE, NO_ACK]).optional(),
            Arg::one_of(c"format", &[MAP, WITH_INFO]).optional(),
            OR,
        ],
    };
    type Reply = PopReply;

    fn run(operation: &mut Operation, key: &Str, args: &[Str]) -> Result<Self::Reply> {
        let given = Options::parse(args, Self::SPEC.options, "")?;
        let request = parse_request(&given)?;
        let timeout = given.get(&BLOCK, duration)?;
        let others = given.values(&OR);
        if others.is_some_and(|keys| !(1..=MAX_OTHER_QUEUES).contains(&keys.len())) {
            return Err(invalid!("OR takes 1 to {MAX_OTHER_QUEUES} keys"));
        }
        let keys: SmallVec<&Str, 4> = iter::once(key).chain(others.unwrap_or_default()).collect();

        let name = given.raw(&NAME);
        let holder = name.map_or_else(|| operation.caller(), Str::clone);
        let Popped { deliveries, next_wakes, is_cut_short } =
            operation.pop(&keys, request, &holder, timeout.is_some())?;
        match timeout {
            Some(timeout) if !deliveries.has_found_job() && operation.ctx.may_block() => {
                let mut command =
                    SmallVec::from([Str::new(Self::SPEC.name.to_bytes()), key.clone()]);
                if let Some(others) = others {
                    command.push(Str::new(options::name(&OR).as_bytes()));
                    command.extend(others.iter().cloned());
                }
                let pop = BlockedPop {
                    arrival: operation.engine.waiters.next_arrival(),
                    client_id: operation.ctx.client(),
                    command,
                    holder,
                    is_named: name.is_some(),
                    request: match request.count {
                        0 => PopRequest { prefetch: 0, ..request },
                        _ => request,
                    },
                    answer: Cell::default(),
                };
                let pop = operation.ctx.block(&store::unused_key(key)?, timeout.0, pop);
                operation.add_waiter(pop, next_wakes);
                Ok(PopReply::Later)
            }
            _ if !deliveries.has_found_job() && !is_cut_short => Ok(PopReply::Nothing),
            _ => Ok(PopReply::Jobs(deliveries.jobs)),
        }
    }
}

fn parse_request(given: &Options) -> Result<PopRequest> {
    let parse_job_count = |value| count(value).map(|it| it.min(MAX_JOBS as u64) as usize);
    let count = given.get(&COUNT, parse_job_count)?.unwrap_or(1);
    let prefetch = given.get(&PREFETCH, parse_job_count)?;
    let ack_mode = match given.has(&NO_ACK) {
        true if prefetch.is_some() => return Err(conflict("PREFETCH", "NOACK")),
        true if count == 0 => return Err(conflict("COUNT 0", "NOACK")),
        true => AckMode::NoAck,
        false => AckMode::Lease(given.get(&LEASE, positive_duration)?),
    };
    let format = match (given.has(&MAP), given.has(&WITH_INFO)) {
        (true, _) => ReplyFormat::Map,
        (_, true) => ReplyFormat::ArrayWithInfo,
        _ => ReplyFormat::Array,
    };
    Ok(PopRequest {
        count,
        prefetch: prefetch.unwrap_or(0).min(MAX_JOBS - count),
        ack_mode,
        format,
    })
}

pub enum PopReply {
    /// Empty if the caller should pop again.
    Jobs(Vec<Delivery>),
    Nothing,
    /// The client is blocked.
    Later,
}

impl Reply for PopReply {
    fn send(&self, ctx: &Ctx) {
        match self {
            Self::Jobs(jobs) => ctx.reply(jobs),
            Self::Nothing => ctx.reply(ArrayOrNil(None::<Vec<Delivery>>)),
            Self::Later => {}
        }
    }
}

impl Reply for Delivery {
    fn send(&self, ctx: &Ctx) {
        let (token, lease) = self.lease.unzip();
        let receipt = token.map(|token| Receipt { token, due: self.due, id: &self.id }.to_bytes());
        let fields: [(&[u8], &dyn Reply); _] = [
            (b"id", &self.id),
            (b"payload", &&*self.payload),
            (b"receipt", &receipt.as_deref()),
            (b"attempt", &self.attempt),
            (b"due", &self.due.0),
            (b"queue", &self.queue),
            (b"group", &self.group),
            (b"max_attempts", &self.max_attempts),
            (b"lease", &lease.map(|lease| lease.0)),
        ];
        let field_count = match self.format {
            ReplyFormat::Array => 6,
            ReplyFormat::ArrayWithInfo => 8,
            ReplyFormat::Map => {
                ctx.reply_map(fields.len() + usize::from(self.headers.is_some()));
                for (name, value) in fields {
                    ctx.reply(name);
                    ctx.reply(value);
                }
                if let Some(bytes) = &self.headers {
                    ctx.reply(&b"headers"[..]);
                    ctx.reply(Headers(bytes));
                }
                return;
            }
        };
        ctx.reply_array(field_count);
        fields[..field_count].iter().for_each(|(_, value)| ctx.reply(value));
    }
}

impl Waiting for BlockedPop {
    type Module = Dq;

    fn leave(&self, dq: &Dq) {
        dq.engine.waiters.remove_lazily(self.arrival);
    }

    fn reply(&self, ctx: &Ctx) {
        match self.answer.take() {
            Some(Ok(jobs)) => ctx.reply(jobs),
            Some(Err(error)) => ctx.reply_error(error),
            None => ctx.reply(PopReply::Nothing),
        }
    }
}
