//! Standard output for results, and standard error for notes, questions and progress.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;
use serde_json::Serializer;
use tabwriter::TabWriter;

use crate::json::AsciiFormatter;

pub struct Output {
    pub is_json: bool,
    stdout: BufWriter<Stdout>,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, stdout: BufWriter::with_capacity(1 << 16, io::stdout()) }
    }

    pub fn line(&mut self, text: impl Display) -> io::Result<()> {
        writeln!(self.stdout, "{text}")
    }

    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        value.serialize(&mut Serializer::with_formatter(&mut self.stdout, AsciiFormatter))?;
        self.line("")
    }

    /// One result, in the form that was asked for.
    pub fn result(&mut self, text: impl Display, json: serde_json::Value) -> io::Result<()> {
        if self.is_json { self.json(&json) } else { self.line(text) }
    }

    /// Lines up the columns. No cell may hold a tab or a line break.
    pub fn table(&mut self, rows: impl IntoIterator<Item = Vec<String>>) -> io::Result<()> {
        let mut table = TabWriter::new(&mut self.stdout);
        for row in rows {
            writeln!(table, "{}", row.join("\t").trim_end())?;
        }
        table.flush()
    }

    /// Makes way for the next frame: a clean screen, or in a file an empty line.
    pub fn clear(&mut self) -> io::Result<()> {
        match self.stdout.get_ref().is_terminal() {
            true => write!(self.stdout, "\x1b[H\x1b[2J"),
            false => self.line(""),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}

pub fn header(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| name.to_uppercase()).collect()
}

/// Unlike `eprintln!`, it does not panic if nobody reads standard error.
pub fn note(text: impl Display) {
    _ = writeln!(io::stderr(), "{text}");
}

/// The end of the input is a no.
pub fn confirm(question: &str) -> io::Result<bool> {
    _ = write!(io::stderr(), "{question} [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// A count of jobs that shows only on a terminal, and goes when it is dropped.
pub fn progress(doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg}: {human_pos} jobs, {elapsed}");
    let bar = ProgressBar::no_length().with_message(doing).with_finish(ProgressFinish::AndClear);
    bar.with_style(style.expect("the template is valid"))
}
