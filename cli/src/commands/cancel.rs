use std::collections::HashSet;

use anyhow::{Result, bail};
use redis_dq::{Name, State};
use serde_json::json;

use crate::exit::Failure;
use crate::terminal::Output;
use crate::{Queue, text};

pub async fn cancel(queue: &Queue, ids: &[Name], out: &mut Output) -> Result<()> {
    let (mut missing, mut seen) = (Vec::new(), HashSet::new());
    for (id, state) in
        ids.iter().zip(queue.cancel_all(ids).await?).filter(|(id, _)| seen.insert(*id))
    {
        let Some(state) = state else {
            missing.push(text::line(id));
            continue;
        };
        let warning = if state == State::Leased { ": its holder may still finish it" } else { "" };
        out.result(
            format!("Cancelled {}, which was {state}{warning}.", text::line(id)),
            json!({ "id": id, "state": state }),
        )?;
    }
    out.flush()?;
    if !missing.is_empty() {
        let missing = missing.join(", ");
        let hint = if missing.contains('*') { ". For a glob, use dq purge --id" } else { "" };
        bail!(Failure::NotFound(format!("{} has no job {missing}{hint}", queue.name())));
    }
    Ok(())
}
