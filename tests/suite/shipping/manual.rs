//! Types each `> ` line of the manual into redis-cli, and compares what it prints.

use std::process::Command;

use harness::{Server, cli_program, workspace_root};

use crate::support::output_of;

fn is_receipt(word: &str) -> bool {
    let word = word.trim_matches('"');
    word.starts_with('r') && word.as_bytes().get(28) == Some(&b'.')
}

/// A time that depends on when the example is run. Those in 2100 are the manual's own.
fn is_moment(word: &str) -> bool {
    word.parse::<u64>().is_ok_and(|number| (1_700_000_000_000..4_000_000_000_000).contains(&number))
}

/// Returns the commands that it ran. A page is one session, on one server.
fn run_examples(page: &str) -> Vec<String> {
    let (server, text) =
        (Server::start(), std::fs::read_to_string(workspace_root().join(page)).unwrap());
    let blocks = text.split("```console\n").skip(1).map(|block| block.split_once("```").unwrap().0);
    let (mut receipts, mut ran) = (Vec::<(String, String)>::new(), Vec::new());
    for exchange in blocks.flat_map(|block| block.strip_prefix("> ").unwrap().split("\n> ")) {
        let (line, shown) = exchange.split_once('\n').unwrap();
        let typed =
            receipts.iter().fold(line.to_owned(), |line, (shown, real)| line.replace(shown, real));
        let mut cli = Command::new(cli_program());
        let printed = output_of(
            cli.args(["-3", "--no-raw", "-u", &server.url()]).args(shlex::split(&typed).unwrap()),
        );

        let mut printed_words = printed.split_whitespace();
        for word in shown.split_whitespace() {
            // The example leaves the rest out.
            if word == "..." {
                printed_words.by_ref().for_each(drop);
                break;
            }
            let real = printed_words.next().unwrap_or_default();
            if is_receipt(word) && is_receipt(real) {
                receipts.push((word.trim_matches('"').into(), real.trim_matches('"').into()));
            } else {
                assert!(
                    word == real
                        || is_moment(word) && is_moment(real)
                        || is_etag(word) && is_etag(real),
                    "{page}: {line}\n{printed}"
                );
            }
        }
        assert_eq!(printed_words.next(), None, "{page}: {line}\n{printed}");
        ran.push(line.split(' ').next().unwrap().to_lowercase());
    }
    ran
}

fn is_etag(word: &str) -> bool {
    word.len() == 18 && word.trim_matches('"').bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[test]
fn the_reference_shows_every_command_as_it_behaves() {
    let shown = run_examples("docs/commands.md");
    let commands: Vec<String> = Server::start().conn().get("COMMAND LIST FILTERBY MODULE dq");
    assert_eq!(commands.iter().find(|command| !shown.contains(command)), None);
}

#[test]
fn the_other_pages_show_commands_as_they_behave() {
    assert_eq!(run_examples("README.md"), ["dq.push", "dq.pop", "dq.ack"]);
    for page in ["deduplication", "groups", "schedules", "operations", "dq"] {
        assert!(!run_examples(&format!("docs/{page}.md")).is_empty());
    }
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    words.chars().filter(|letter| letter.is_alphanumeric() || *letter == '-').collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let docs = std::fs::read_dir(workspace_root().join("docs")).unwrap();
    let pages = docs.map(|file| file.unwrap().path());
    let pages = pages.chain(["README.md", "CHANGELOG.md"].map(|name| workspace_root().join(name)));
    for page in pages.filter(|path| path.extension().is_some_and(|kind| kind == "md")) {
        for link in std::fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let link = link.split_once(')').unwrap().0;
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists(), "{page:?}: {link}");
            if !heading.is_empty() {
                let text = std::fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                assert!(headings.any(|line| anchor(line) == heading), "{page:?}: {link}");
            }
        }
    }
}
