//! Keeps a client in its database, on the versions of Valkey that would lose it.
//!
//! Such a server runs an event's callback on the client itself, switches it to the event's database,
//! and leaves it there. So once any module listens, MOVE and `COPY ... DB` strand their caller in
//! the other database. The callback can switch it back, if it knows where it was. MOVE says so in
//! an event of its own. For COPY it has to be worked out from the commands that came before.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::mem;

use foldhash::HashMap;
use redis_module::raw;
use smallvec::SmallVec;

use super::{Ctx, Incoming, OK, Str, events};

/// How many COPYs, and how many clients' SELECTs, it keeps in mind. Some never run.
const MAX_NOTES: usize = 10_000;

#[derive(Default)]
pub(super) struct DbGuard {
    is_subscribed: bool,
    moved_from: c_int,
    copies: VecDeque<PendingCopy>,
    /// For each client, the last SELECT that its open transaction holds.
    queued_selects: HashMap<u64, c_int>,
    script_db: c_int,
}

struct PendingCopy {
    client: u64,
    destination: Str,
    source_db: c_int,
}

/// `None` for a client of the server's own, such as the one that runs scripts.
fn client_info(id: u64) -> Option<raw::RedisModuleClientInfo> {
    // SAFETY: zeros are valid for its numbers, and the server fills in version 1 of it.
    unsafe {
        let mut info = raw::RedisModuleClientInfo { version: 1, ..mem::zeroed() };
        (api!(RedisModule_GetClientInfoById)((&raw mut info).cast(), id) == OK).then_some(info)
    }
}

impl DbGuard {
    pub fn if_needed(ctx: &Ctx) -> Option<Self> {
        let version = ctx.info_field(c"server", c"valkey_version")?;
        let parts: Vec<u32> = version.split('.').map(|part| part.parse().unwrap_or(0)).collect();
        matches!(parts[..], [8, 0, 8] | [8, 1, 1..=8] | [9, 0, 0..=4] | [9, 1, 0])
            .then(Self::default)
    }

    pub fn note(&mut self, command: &Incoming, ctx: &Ctx) {
        let client = command.client();
        // No filter sees the commands of an AOF, so listening has to wait until that is loaded.
        if !self.is_subscribed && !ctx.is_loading() && client_info(client).is_some() {
            self.is_subscribed = true;
            events::subscribe_to_generic(ctx);
        }
        let name = command.bytes(0).filter(|name| name.len() <= 8).unwrap_or_default();
        let mut name = SmallVec::<u8, 8>::from(name);
        name.make_ascii_lowercase();
        match &*name {
            b"select" => self.note_select(client, command),
            b"multi" | b"discard" => _ = self.queued_selects.remove(&client),
            b"eval" | b"evalsha" | b"fcall" | b"exec" => self.script_db = self.db_of(client),
            b"copy" => {
                let Some(destination) = command.args(2).next() else { return };
                if self.copies.len() == MAX_NOTES {
                    self.copies.pop_front();
                }
                let source_db = self.db_of(client);
                if !is_in_transaction(client) {
                    self.copies.retain(|copy| copy.client != client);
                }
                self.copies.push_back(PendingCopy { client, destination, source_db });
            }
            _ => {}
        }
    }

    fn note_select(&mut self, client: u64, command: &Incoming) {
        let db = command.bytes(1).and_then(|db| str::from_utf8(db).ok()?.parse().ok());
        let Some(db) = db else { return };
        if client_info(client).is_none() {
            self.script_db = db;
        } else if is_in_transaction(client) {
            if self.queued_selects.len() == MAX_NOTES {
                self.queued_selects.retain(|&client, _| is_in_transaction(client));
            }
            self.queued_selects.insert(client, db);
        }
    }

    /// Where the client's newest command will run.
    fn db_of(&self, client: u64) -> c_int {
        match (client_info(client), self.queued_selects.get(&client)) {
            (None, _) => self.script_db,
            (_, Some(&db)) if is_in_transaction(client) => db,
            (Some(info), _) => info.db.into(),
        }
    }

    /// Call it last in an event's callback.
    pub fn after_event(&mut self, ctx: &mut Ctx, event: &[u8], key: &Str) {
        match event {
            b"move_from" => self.moved_from = ctx.db(),
            b"move_to" => _ = ctx.select(self.moved_from),
            b"copy_to" => {
                let is_it =
                    |copy: &PendingCopy| copy.client == ctx.client() && copy.destination == *key;
                let place = self.copies.iter().rposition(is_it);
                if let Some(copy) = place.and_then(|place| self.copies.remove(place)) {
                    ctx.select(copy.source_db);
                }
            }
            _ => {}
        }
    }
}

fn is_in_transaction(client: u64) -> bool {
    let multi = u64::from(raw::REDISMODULE_CLIENTINFO_FLAG_MULTI);
    client_info(client).is_some_and(|info| info.flags & multi != 0)
}
