use anyhow::Result;
use serde_json::json;

use crate::exit::blame_input;
use crate::inspect::Scope;
use crate::json::timestamp;
use crate::terminal::{self, Output};

/// `value` is `yes`, `no` or a duration.
pub async fn set_pause(scope: Scope<'_>, value: &str, out: &mut Output) -> Result<()> {
    if let Some(name) = scope.group {
        let stats = scope.queue.group(name).stats().await.map_err(blame_input)?;
        if stats.waiting + stats.leased + stats.dead == 0 && stats.own_settings.is_empty() {
            terminal::note(format!("{} has no jobs: is its name right?", scope.describe()));
        }
    }
    let settings = scope.change([["paused", value]]).await.map_err(blame_input)?;
    let json = json!({ "paused": settings.is_paused, "resumes": settings.resumes.map(timestamp) });
    Ok(out.result(scope.describe_pause(&settings), json)?)
}
