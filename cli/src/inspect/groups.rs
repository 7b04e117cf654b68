use std::cmp::Reverse;

use redis_dq::GroupStats;

#[derive(clap::ValueEnum, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum GroupOrder {
    /// The most waiting jobs first
    #[default]
    Size,
    /// The most delayed first
    Lag,
}

/// Also removes those that a scan gave twice.
pub fn sort_groups(groups: &mut Vec<GroupStats>, order: GroupOrder) {
    groups.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    groups.dedup_by(|one, other| one.name == other.name);
    match order {
        GroupOrder::Size => groups.sort_by_key(|it| Reverse((it.waiting, it.leased, it.dead))),
        GroupOrder::Lag => groups.sort_by_key(|it| Reverse((it.lag, it.waiting))),
    }
}
