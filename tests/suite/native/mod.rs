//! Native commands on a queue's keys.

mod eviction;
mod group_repair;
mod mixed;
mod moves;
mod removals;
mod zset;
