//! Every test that needs a real server. Each starts its own and stops it.

mod cli;
mod client;
mod commands;
mod durability;
mod host;
#[cfg(target_os = "linux")]
mod model;
mod native;
mod shipping;
mod support;
