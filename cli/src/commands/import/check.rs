//! The first pass of an import, which reads every line and changes nothing.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, bail};
use redis_dq::{Error, JobFields, Outcome};

use super::Counts;
use super::batch::Batch;
use super::duplicates::Duplicates;
use super::line::Line;
use crate::commands::setting_lines::FileSettings;
use crate::commands::spool::{Spool, read_batch};
use crate::exit::{Failure, reject_line};
use crate::{Queue, terminal};

const BATCH_SIZE: usize = 1000;

/// Returns the encoded batches, the settings and the ids. The server checks a batch while the next is parsed.
pub async fn check_file(
    queue: &Queue,
    path: Option<&Path>,
    is_as_due: bool,
    counts: &mut Counts,
) -> Result<(Spool, FileSettings, Duplicates)> {
    let (mut input, progress) = (open_input(path)?.split(b'\n'), terminal::progress("checking"));
    let (mut batches, mut duplicates, mut settings) =
        (Spool::new()?, Duplicates::new()?, FileSettings::default());
    let (mut line_number, mut max_payload_size, mut pending) = (0, 0, None);
    while let Some(lines) = read_batch(&mut input, BATCH_SIZE).context("cannot read the input")? {
        let mut batch = Batch::default();
        let parsed = lines.iter().try_for_each(|bytes| {
            line_number += 1;
            match Line::parse(bytes, is_as_due)
                .map_err(|reason| reject_line(line_number, reason))?
            {
                Line::Settings(line) if !is_as_due => settings.add(line_number, line)?,
                Line::Job(job) => {
                    counts.made_due += u64::from(job.is_made_due);
                    counts.dead += u64::from(
                        job.get("state").is_some_and(|it| it.eq_ignore_ascii_case(b"dead")),
                    );
                    duplicates.add(&job, line_number)?;
                    batch.jobs.push(job.fields);
                    batch.line_numbers.push(line_number);
                }
                Line::Skipped => counts.skipped += 1,
                Line::Settings(..) | Line::Blank => {}
            }
            anyhow::Ok(())
        });
        progress.set_position(line_number);
        let previous = pending.take();
        if !batch.jobs.is_empty() {
            batches.push(batch.encode()?)?;
            batch.jobs.iter_mut().for_each(|job| omit_payload_up_to(job, &mut max_payload_size));
            pending = Some((queue.check_restore(&batch.jobs), batch.line_numbers));
        }
        finish_check(previous).await?;
        if parsed.is_err() {
            // An earlier line may be invalid too.
            finish_check(pending.take()).await?;
        }
        parsed?;
    }
    finish_check(pending).await?;
    Ok((batches, settings, duplicates))
}

fn open_input(path: Option<&Path>) -> Result<impl BufRead + use<>> {
    let input: Box<dyn Read> = match path.filter(|path| *path != "-") {
        Some(path) => Box::new(File::open(path).map_err(|error| {
            Failure::BadInput(format!("cannot open {}: {error}", path.display()))
        })?),
        None if io::stdin().is_terminal() => {
            terminal::note(
                "Reading jobs from the terminal. To read a file, give it after the key.",
            );
            Box::new(io::stdin())
        }
        None => Box::new(io::stdin()),
    };
    // Windows saves with a byte order mark, and PowerShell in UTF-16.
    let input = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(input);
    Ok(BufReader::with_capacity(1 << 16, input))
}

/// `check` has the reply, and the line number of each job.
async fn finish_check(
    check: Option<(impl Future<Output = redis_dq::Result<Vec<Outcome>>>, Vec<u64>)>,
) -> Result<()> {
    let Some((reply, line_numbers)) = check else { return Ok(()) };
    match reply.await {
        Err(Error::InvalidJob { index, reason }) if index < line_numbers.len() => {
            bail!(reject_line(line_numbers[index], reason))
        }
        result => Ok(result.map(drop)?),
    }
}

/// A check needs only the largest payload so far, or one that is its job's id.
fn omit_payload_up_to(JobFields(fields): &mut JobFields, max_size: &mut usize) {
    let [id, payload] =
        ["id", "payload"].map(|expected| fields.iter().position(|(name, _)| name == expected));
    let Some((_, index)) =
        id.zip(payload).filter(|&(id, payload)| fields[id].1 != fields[payload].1)
    else {
        return;
    };
    let size = fields[index].1.len();
    if size <= *max_size {
        // Not empty, as an empty id is valid only if the payload equals it.
        fields[index].1 = b"-".into();
    }
    *max_size = size.max(*max_size);
}
