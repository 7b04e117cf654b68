//! A file for each subcommand.

mod cancel;
mod config;
mod errors;
mod export;
mod groups;
mod import;
mod jobs;
mod ls;
mod partitions;
mod pause;
mod promote;
mod purge;
mod push;
mod redrive;
mod selection;
mod setting_lines;
mod show;
mod spool;

pub use cancel::cancel;
pub use config::config;
pub use errors::errors;
pub use export::export;
pub use groups::{GroupsOptions, groups};
pub use import::import;
pub use jobs::jobs;
pub use ls::{ls, watch};
pub use partitions::partitions;
pub use pause::set_pause;
pub use promote::promote;
pub use purge::purge;
pub use push::{PushOptions, push};
pub use redrive::redrive;
pub use show::show;
