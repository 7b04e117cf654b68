//! The commands, over the wire.

mod access;
mod blocking;
mod bounds;
mod fairness;
mod fuzz;
mod group_limits;
pub mod groups;
mod health;
mod history;
mod input;
mod interactions;
mod introspection;
mod leases;
mod limits;
mod memory;
mod operating;
mod prefetch;
mod promote;
mod push;
mod recurring;
mod retries;
mod seeing;
mod spellings;
mod steering;
mod unique;
