//! What the subcommands and the dashboard ask of the queues.

mod error_patterns;
mod errors;
mod filter;
mod groups;
mod health;
mod overview;
mod partitions;
mod row;
mod settings;
mod snapshot;

pub use error_patterns::ErrorPattern;
pub use errors::{ErrorCounter, ErrorRow, scan_errors};
pub use filter::{Filter, LIVE_STATES, READING_ORDER, get_state_rank, sort_for_reading};
pub use groups::{GroupOrder, sort_groups};
pub use health::Severity;
pub use overview::{Overview, QueueMatch, Watcher};
pub use partitions::{parse_partition_name, read_queue};
pub use row::{Partition, Row};
pub use settings::{Scope, SettingValues, format_limit, format_rate};
pub use snapshot::Snapshot;
