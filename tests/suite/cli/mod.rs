//! The program `dq`, against real servers.

mod alerts;
mod browser;
mod commands;
mod connecting;
mod finding;
mod groups;
mod health;
mod history;
mod on_call;
mod partitions;
mod selection;
mod serving;
mod transfer;
mod work;
mod writes;

use std::io::Write;
use std::process::Stdio;

use harness::Conn;
use serde_json::Value;

use crate::support::lease;

/// Would steer a terminal, run in a page, and end a metric's label.
const HOSTILE: &str = "<img src=x onerror=\"document.title='owned'\">\x1b[2J\\\n\u{202e}&amp;+%41";

pub struct Ran {
    code: i32,
    printed: String,
    notes: String,
}

impl Ran {
    /// What a run that must succeed printed.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}", self.notes);
        self.printed
    }

    #[track_caller]
    fn json(self) -> Vec<Value> {
        self.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub fn dq(url: &str, line: &str) -> Ran {
    dq_with_input(url, line, b"")
}

pub fn dq_with_input(url: &str, line: &str, input: &[u8]) -> Ran {
    let mut dq = harness::dq();
    dq.env("REDIS_URL", url).args(shlex::split(line).unwrap());
    let mut process =
        dq.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It may have ended without reading.
    _ = process.stdin.take().unwrap().write_all(input);
    let output = process.wait_with_output().unwrap();
    let [printed, notes] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    Ran { code: output.status.code().unwrap(), printed, notes }
}

fn kill(c: &mut Conn, id: &str, options: &str, error: &str) {
    let receipt = lease(c, "q", id, options).receipt;
    redis::cmd("DQ.NACK").arg(("q", receipt, "DEAD", "ERROR", error)).exec(&mut c.0).unwrap();
}

/// A dead job in a queue, where every name and text is [`HOSTILE`].
fn add_hostile_job(c: &mut Conn) {
    let h = HOSTILE;
    redis::cmd("DQ.PUSH").arg((h, h, "ID", h, "GROUP", h)).exec(&mut c.0).unwrap();
    let job = harness::Job::all(redis::cmd("DQ.POP").arg(h).query(&mut c.0).unwrap()).remove(0);
    redis::cmd("DQ.NACK").arg((h, job.receipt, "DEAD", "ERROR", h)).exec(&mut c.0).unwrap();
}

/// Sends a job dead for each error, with the ids from `first_id` on.
fn add_dead_jobs(c: &mut Conn, first_id: usize, errors: impl IntoIterator<Item = String>) {
    let errors = Vec::from_iter(errors);
    for (errors, start) in errors.chunks(1000).zip((first_id..).step_by(1000)) {
        let mut push = harness::command("DQ.MPUSH q JOBS");
        (start..start + errors.len()).for_each(|id| _ = push.arg((format!("job:{id:06}"), 0, "x")));
        push.exec(&mut c.0).unwrap();
        let mut nacks = redis::pipe();
        for (job, error) in c.pop("q COUNT 1000").iter().zip(errors) {
            nacks
                .cmd("DQ.NACK")
                .arg(("q", &job.receipt, "DEAD"))
                .arg((!error.is_empty()).then_some(("ERROR", error)));
        }
        nacks.exec(&mut c.0).unwrap();
    }
}

/// The URL and text of each link in the page's section `id`.
fn find_links(page: &str, id: &str) -> Vec<(String, String)> {
    let section = page.split_once(&format!("<section id=\"{id}\"")).expect(page).1;
    let links = section.split_once("</section>").unwrap().0.split("href=\"").skip(1);
    let parse_link = |link: &str| {
        let (url, rest) = link.split_once("\">").unwrap();
        (
            url.split("#jobs").next().unwrap().replace("&#38;", "&"),
            rest.split_once('<').unwrap().0.into(),
        )
    };
    links.map(parse_link).collect()
}

/// The URL of the first link in the list of jobs whose text starts with `label`.
fn find_list_link(page: &str, label: &str) -> String {
    find_links(page, "found").into_iter().find(|(_, text)| text.starts_with(label)).expect(page).0
}

fn find_listed_ids(page: &str) -> Vec<String> {
    find_links(page, "found")
        .into_iter()
        .filter(|(url, _)| url.starts_with("job?"))
        .map(|link| link.1)
        .collect()
}
