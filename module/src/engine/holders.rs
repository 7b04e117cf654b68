//! Who a POP's jobs are leased to, in words that an operator can trace.

use std::cell::RefCell;

use foldhash::HashMap;

use super::Operation;
use crate::host::Str;

/// Nothing says when a client leaves, so the addresses start over at this many.
const MAX_ADDRESSES: usize = 10_000;

/// Clients' addresses by their ids. Asking for one is too slow for every POP.
#[derive(Default)]
pub struct Addresses(RefCell<HashMap<u64, Str>>);

impl Operation<'_> {
    /// For a POP that has no NAME: the connection's name, or else its address.
    pub fn caller(&self) -> Str {
        let client = self.ctx.client();
        self.ctx.client_name(client).unwrap_or_else(|| {
            let mut known = self.engine.addresses.0.borrow_mut();
            if known.len() > MAX_ADDRESSES {
                known.clear();
            }
            let ask = || self.ctx.client_address(client).unwrap_or_else(|| Str::new(b"script"));
            known.entry(client).or_insert_with(ask).clone()
        })
    }
}
