//! A handler for each page, which fills in a template. The templates escape all that they print.

mod bulk;
mod group;
mod job;
mod job_list;
mod overview;
mod queue;

pub use bulk::confirm_plan;
pub use group::show_group;
pub use job::{confirm_job_write, show_job};
pub use overview::show_overview;
pub use queue::show_queue;

use super::error_page::{ErrorPage, Page, render};
use super::open_queue;
