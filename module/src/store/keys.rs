//! The two keys, open. Each write is also noted as a native command, for replicas and the AOF.

use core::fmt::NumBuffer;
use std::ffi::CStr;

use smallvec::SmallVec;

use super::score::Scores;
use super::{Origin, hash_fields, names};
use crate::error::{Error, Result};
use crate::host::{Ctx, Key, Kind, Mode, OpenKeys, Str};

const ZSET: usize = 0;
const HASH: usize = 1;

/// Opened to write, as reading would count a miss for a key that is not there.
pub fn kind_of(ctx: &mut Ctx, key: &Str) -> Kind {
    OpenKeys::open(ctx, [key.clone()], Mode::Write)[0].kind()
}

/// Whether there is a hash where the queue of this name keeps its records.
pub fn has_hash(ctx: &mut Ctx, key: &Str) -> bool {
    names::hash_of(key).is_some_and(|hash| kind_of(ctx, &hash) == Kind::Hash)
}

/// What there is where another queue would keep its records.
pub enum OtherHash {
    Own(Str),
    Missing,
    /// The key cannot name a queue, or someone else's value is there.
    Unusable,
}

pub struct Keys<'a> {
    open: OpenKeys<'a, 2>,
    /// For each key, the writes that are not replicated yet.
    batches: [Batch; 2],
    writes: usize,
    /// A batch of leases shares one score, and so its text.
    last_score: Option<(f64, Str)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Write {
    ZAdd,
    ZRem,
    HSet,
    HDel,
    Unlink,
}

/// Writes of one kind to one key, which are replicated as one command.
#[derive(Default)]
struct Batch {
    write: Option<Write>,
    /// Those after the key.
    args: SmallVec<Str, 2>,
}

impl Batch {
    fn replicate(&mut self, open: &mut OpenKeys<2>, key: usize) {
        let command = match self.write.take() {
            None => return,
            Some(Write::ZAdd) => c"ZADD",
            Some(Write::ZRem) => c"ZREM",
            Some(Write::HSet) => c"HSET",
            Some(Write::HDel) => c"HDEL",
            Some(Write::Unlink) => c"UNLINK",
        };
        open.replicate(command, key, &self.args);
        self.args.clear();
    }
}

/// Even after a panic, replicas get all that was written.
impl Drop for Keys<'_> {
    fn drop(&mut self) {
        if self.writes > 0 {
            self.replicate();
            // Users know a queue by its ZSet, so that stands for both keys.
            self.open.ctx().signal_modified(self.name());
        }
    }
}

impl<'a> Keys<'a> {
    #[inline]
    pub fn open(ctx: &'a mut Ctx, zset: Str, hash: Str, mode: Mode) -> Self {
        let open = OpenKeys::open(ctx, [zset, hash], mode);
        Self { open, batches: Default::default(), writes: 0, last_score: None }
    }

    /// Resharding moves the keys one by one, and a queue cannot be used while they are apart.
    pub fn check_slot_is_at_rest(&mut self, origin: Origin) -> Result<()> {
        if origin == Origin::Command && self.jobs() > 0 && self.fields() > 0 {
            return Ok(());
        }
        // The server refuses this unless both keys are here, or their slot is ours and at rest.
        self.while_closed(|ctx, both| match ctx.call(c"EXISTS", &both.map(Str::clone)) {
            Some(_) => Ok(()),
            None => Err(Error::Moving),
        })
    }

    pub fn check_types(&self) -> Result<()> {
        match (self.open[ZSET].kind(), self.open[HASH].kind()) {
            (Kind::ZSet | Kind::Missing, Kind::Hash | Kind::Missing) => Ok(()),
            (Kind::ZSet | Kind::Missing, _) => Err(Error::NotHash),
            _ => Err(Error::NotZSet),
        }
    }

    /// How many writes there have been.
    pub fn writes(&self) -> usize {
        self.writes
    }

    fn note<const N: usize>(&mut self, key: usize, write: Write, args: [Str; N]) {
        let batch = &mut self.batches[key];
        if batch.write.is_some_and(|earlier| earlier != write) {
            batch.replicate(&mut self.open, key);
        }
        batch.write = Some(write);
        for arg in args {
            batch.args.push(arg);
        }
        self.writes += 1;
    }

    fn replicate(&mut self) {
        for (key, batch) in self.batches.iter_mut().enumerate() {
            batch.replicate(&mut self.open, key);
        }
    }

    /// For native commands. One can expire a key, so earlier writes are replicated first.
    fn while_closed<R>(&mut self, work: impl FnOnce(&mut Ctx, [&Str; 2]) -> R) -> R {
        self.replicate();
        self.open.while_closed(work)
    }

    pub fn name(&self) -> &Str {
        self.open[ZSET].name()
    }

    pub fn hash(&self) -> &Key {
        &self.open[HASH]
    }

    pub fn is_over_maxmemory(&self) -> bool {
        self.open.ctx().is_over_maxmemory()
    }

    pub fn has_ttl(&self) -> bool {
        self.open[ZSET].has_ttl() || self.open[HASH].has_ttl()
    }

    pub fn jobs(&self) -> usize {
        self.open[ZSET].len()
    }

    pub fn fields(&self) -> usize {
        self.open[HASH].len()
    }

    pub fn score(&self, id: &Str) -> Option<f64> {
        self.open[ZSET].score(id)
    }

    pub fn members(&mut self, scores: Scores) -> impl Iterator<Item = (Str, f64)> {
        self.open[ZSET].members(scores)
    }

    pub fn field(&self, name: &Str) -> Option<Str> {
        self.open[HASH].field(name)
    }

    pub fn count(&mut self, scores: &Scores) -> usize {
        if self.members(scores.clone()).next().is_none() {
            return 0;
        }
        let args = [self.name().clone(), text(scores.start()), text(scores.end())];
        self.while_closed(|ctx, _| ctx.call(c"ZCOUNT", &args).map_or(0, |answer| answer.count()))
    }

    pub fn ids_from_rank(&mut self, rank: usize, count: usize) -> Vec<Str> {
        let args = [self.name().clone(), text(rank), text(rank + count - 1)];
        self.while_closed(|ctx, _| match ctx.call(c"ZRANGE", &args) {
            Some(answer) => answer.strings().map(Str::new).collect(),
            None => Vec::new(),
        })
    }

    /// About `count` ids, and the next cursor.
    pub fn scan_ids(&mut self, cursor: u64, count: usize) -> (u64, Vec<Str>) {
        let args = [self.name().clone(), text(cursor), text("COUNT"), text(count)];
        self.scan(c"ZSCAN", &args, 2)
    }

    /// The next cursor, and the names and values that match among about `count` fields.
    pub fn scan_fields(&mut self, cursor: u64, pattern: &str, count: usize) -> (u64, Vec<Str>) {
        let args = [
            self.hash().name().clone(),
            text(cursor),
            text("MATCH"),
            text(pattern),
            text("COUNT"),
            text(count),
        ];
        self.scan(c"HSCAN", &args, 1)
    }

    /// Keeps one of every `stride` strings.
    fn scan(&mut self, command: &CStr, args: &[Str], stride: usize) -> (u64, Vec<Str>) {
        self.while_closed(|ctx, _| {
            let Some(answer) = ctx.call(command, args) else { return (0, Vec::new()) };
            let (cursor, strings) = answer.page();
            let cursor = cursor.and_then(|text| str::from_utf8(text).ok()?.parse().ok());
            (cursor.unwrap_or(0), strings.step_by(stride).map(Str::new).collect())
        })
    }

    /// Without a copy of the value. Zero if it is missing.
    pub fn field_len(&mut self, name: &Str) -> usize {
        self.while_closed(|ctx, [_, hash]| {
            ctx.call(c"HSTRLEN", &[hash.clone(), name.clone()]).map_or(0, |answer| answer.count())
        })
    }

    pub fn set_score(&mut self, id: &Str, score: f64) {
        self.open[ZSET].add_member(id, score);
        let text = match &self.last_score {
            Some((last, text)) if *last == score => text.clone(),
            _ => {
                let text = match score as i64 {
                    whole if whole as f64 == score => {
                        Str::new(whole.format_into(&mut NumBuffer::new()).as_bytes())
                    }
                    _ => text(score),
                };
                self.last_score = Some((score, text.clone()));
                text
            }
        };
        self.note(ZSET, Write::ZAdd, [text, id.clone()]);
    }

    pub fn remove_member(&mut self, id: &Str) {
        self.open[ZSET].remove_member(id);
        self.note(ZSET, Write::ZRem, [id.clone()]);
    }

    /// Returns whether the field was there before.
    pub fn set_field(&mut self, name: &Str, value: Str) -> bool {
        let existed = self.open[HASH].set_field(name, &value);
        self.note(HASH, Write::HSet, [name.clone(), value]);
        existed
    }

    pub fn remove_field(&mut self, name: &Str) {
        if self.open[HASH].remove_field(name) {
            self.note(HASH, Write::HDel, [name.clone()]);
        }
    }

    pub fn unlink_zset(&mut self) {
        self.open[ZSET].unlink();
        self.note(ZSET, Write::Unlink, []);
    }

    pub fn unlink_hash(&mut self) {
        self.open[HASH].unlink();
        self.note(HASH, Write::Unlink, []);
    }

    pub fn look_up_hash_of(&mut self, key: &Str) -> OtherHash {
        let Some(name) = names::hash_of(key) else { return OtherHash::Unusable };
        self.while_closed(|ctx, _| {
            let open = OpenKeys::open(ctx, [name.clone()], Mode::Write);
            match open[0].kind() {
                Kind::Missing => OtherHash::Missing,
                Kind::Hash if !hash_fields::is_foreign(&open[0]) => OtherHash::Own(name),
                _ => OtherHash::Unusable,
            }
        })
    }

    pub fn replace_hash(&mut self, old_hash: Str) -> Result<()> {
        self.while_closed(|ctx, [_, new_hash]| {
            let args = [old_hash, new_hash.clone()];
            ctx.call(c"RENAME", &args).ok_or(Error::Moving)?;
            ctx.replicate(c"RENAME", &args[0], &args[1..]);
            Ok(())
        })
    }
}

fn text(number: impl ToString) -> Str {
    Str::new(number.to_string().as_bytes())
}
