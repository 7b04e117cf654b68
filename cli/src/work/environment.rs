//! The environment of a command: this process's without its secrets, and then the job's metadata.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use percent_encoding::percent_decode_str;

use super::{Job, list_metadata};

/// Leaves out `dq`'s own variables, and any that has a password of `redis_url`.
pub fn list_inherited(redis_url: &str) -> Vec<(OsString, OsString)> {
    // A command could otherwise read this process's environment.
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable).ok();
    let passwords = list_passwords(redis_url);
    let is_inherited = |name: &str, value: &str| {
        if name.starts_with("DQ_") || ["REDIS_URL", "REDISCLI_AUTH"].contains(&name) {
            return false;
        }
        let has_password = passwords.iter().any(|password| contains_word(value, password));
        if has_password {
            tracing::warn!(
                name,
                "the command does not get this variable, as it has the Redis password"
            );
        }
        !has_password
    };
    std::env::vars_os()
        .filter(|(name, value)| is_inherited(&name.to_string_lossy(), &value.to_string_lossy()))
        .collect()
}

/// Whether `text` has `word` other than within a longer name or a path.
fn contains_word(text: &str, word: &str) -> bool {
    let is_name = |letter: char| letter.is_alphanumeric() || "/_-".contains(letter);
    text.match_indices(word).any(|(start, _)| {
        !text[..start].ends_with(is_name) && !text[start + word.len()..].starts_with(is_name)
    })
}

/// Each as the URL has it, and decoded.
fn list_passwords(url: &str) -> Vec<String> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let login = address.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
    let in_query = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .filter(|(name, _)| name.contains("pass"));
    let pairs = login.and_then(|(login, _)| login.split_once(':')).into_iter().chain(in_query);
    let passwords = pairs.map(|(_, password)| password).filter(|password| !password.is_empty());
    passwords
        .flat_map(|it| [it.into(), percent_decode_str(it).decode_utf8_lossy().into()])
        .collect()
}

/// Of headers whose names give the same variable, the first counts.
pub fn list_job_variables(job: &Job) -> Vec<(String, OsString)> {
    let to_letter = |letter: char| {
        if letter.is_ascii_alphanumeric() { letter.to_ascii_uppercase() } else { '_' }
    };
    let headers = job.headers.iter().map(|(name, value)| {
        (format!("DQ_HEADER_{}", String::from_iter(name.chars().map(to_letter))), value.to_vec())
    });
    let metadata = list_metadata(job).map(|(name, value)| (format!("DQ_{name}"), value));
    // No variable can hold a NUL.
    let to_value = |bytes: Vec<u8>| {
        OsString::from_vec(Vec::from_iter(bytes.split(|&byte| byte == 0)).join(&b"%00"[..]))
    };
    let mut variables =
        Vec::from_iter(headers.chain(metadata).map(|(name, value)| (name, to_value(value))));
    variables.reverse();
    variables
}
