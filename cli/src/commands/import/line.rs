//! Turns a line of JSON into the fields of DQ.RESTORE.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use redis_dq::{JobFields, Name, State};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::commands::setting_lines::{SettingsLine, Target};
use crate::parsers::{MAX_NAME_BYTES, state_named};

/// An export has these only for its readers. Its `options` repeats other fields.
const DERIVED_FIELDS: [&str; 3] = ["size", "holder", "etag"];

type Fields<'a> = Vec<(Cow<'a, str>, Cow<'a, [u8]>)>;

/// A JSON object's members, with any name that is repeated.
#[serde_with::serde_as]
#[derive(Deserialize)]
struct Members<'a>(
    #[serde_as(as = "serde_with::Map<serde_with::BorrowCow, _>")]
    #[serde(borrow)]
    Vec<(Cow<'a, str>, &'a RawValue)>,
);

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Base64 {
    base64: String,
}

/// One of a job's `errors`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PastError<'a> {
    attempt: u64,
    #[serde(borrow)]
    time: &'a RawValue,
    holder: Option<&'a RawValue>,
    error: Option<&'a RawValue>,
}

/// A job or a deferred push. Its lists stay apart, as a header can have the name of a field.
#[derive(Default)]
struct Run<'a> {
    fields: Fields<'a>,
    headers: Fields<'a>,
    errors: Fields<'a>,
    next: Option<Box<Run<'a>>>,
}

pub enum Line<'a> {
    Blank,
    Settings(SettingsLine),
    Job(JobLine<'a>),
    /// With `--as-due`, no push can make it.
    Skipped,
}

pub struct JobLine<'a> {
    pub fields: JobFields<'a>,
    pub is_exported: bool,
    pub is_made_due: bool,
}

impl<'a> Line<'a> {
    pub fn parse(bytes: &'a [u8], is_as_due: bool) -> Result<Self, String> {
        let text = str::from_utf8(bytes.trim_ascii()).ok().filter(|text| !text.contains('\0'));
        let text = text.ok_or(
            "its encoding is not UTF-8, nor UTF-16 with a byte order mark: save the file as UTF-8",
        )?;
        // Concatenated files each start with a byte order mark.
        let text = text.trim_start_matches('\u{FEFF}');
        if text.is_empty() {
            return Ok(Self::Blank);
        }
        let Members(members) =
            serde_json::from_str(text).map_err(|error| describe_syntax_error(text, &error))?;
        let find_member =
            |expected| members.iter().find(|(name, _)| name == expected).map(|it| it.1);
        let has_member = |name| find_member(name).is_some();
        if let Some(settings) = find_member("settings").filter(|_| {
            members.len() == 1 + usize::from(has_member("group") || has_member("partition"))
        }) {
            let target = match (find_member("group"), find_member("partition")) {
                (Some(json), _) => Target::Group(Name::new(parse_value("group", json.get())?)),
                (_, Some(json)) => Target::Partition(
                    json.get().parse().map_err(|_| "partition must be a whole number")?,
                ),
                _ => Target::Queue,
            };
            let settings =
                serde_json::from_str(settings.get()).map_err(|_| "settings must be an object")?;
            return Ok(Self::Settings(SettingsLine { target, settings }));
        }
        let is_exported = has_member("etag") || has_member("size") && has_member("state");
        let Run { mut fields, mut headers, errors, next } =
            parse_run(members, is_exported, is_as_due)?;
        let state =
            find(&fields, "state").and_then(|word| state_named(str::from_utf8(word).ok()?.trim()));
        let mut is_made_due = false;
        if let Some(state) = state.filter(|_| is_as_due) {
            let has_valid_id =
                find(&fields, "id").is_none_or(|id| (1..=MAX_NAME_BYTES).contains(&id.len()));
            if matches!(state, State::Parked | State::Done) || !has_valid_id {
                return Ok(Self::Skipped);
            }
            is_made_due = matches!(state, State::Dead | State::Leased) && next.is_none();
            fields.retain(|(name, _)| match &**name {
                "state" | "attempts" | "error" | "leased_at" => false,
                "due" => next.is_none() && !is_made_due,
                name => next.is_none() || name == "id",
            });
            // A deferred push replaces its job, as it would when the lease ended.
            if let Some(next) = next {
                fields.extend(next.fields);
                headers = next.headers;
            }
            fields.extend(is_made_due.then_some(("delay".into(), b"0".into())));
            fields.extend(headers);
        } else {
            fields.extend(headers.into_iter().chain(errors));
            if let Some(Run { fields: mut next, headers, .. }) = next.map(|next| *next) {
                let payload = next
                    .iter()
                    .position(|(name, _)| name == "payload")
                    .ok_or("next has no payload")?;
                fields.push(("next".into(), next.remove(payload).1));
                fields.extend(next.into_iter().chain(headers));
            }
        }
        if fields.is_empty() {
            return Err("it has no id".into());
        }
        Ok(Self::Job(JobLine { fields: JobFields(fields), is_exported, is_made_due }))
    }
}

impl JobLine<'_> {
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        find(&self.fields.0, name)
    }
}

fn find<'a>(fields: &'a Fields, name: &str) -> Option<&'a [u8]> {
    fields.iter().find(|(other, _)| other == name).map(|(_, value)| &**value)
}

fn parse_run<'a>(
    members: Vec<(Cow<'a, str>, &'a RawValue)>,
    is_exported: bool,
    is_as_due: bool,
) -> Result<Run<'a>, String> {
    let parse_object = |name: &str, json: &'a RawValue| {
        serde_json::from_str::<Members>(json.get()).map_err(|_| format!("{name} must be an object"))
    };
    let (mut fields, mut details, mut run) =
        (Vec::with_capacity(members.len()), Vec::new(), Run::default());
    for (mut name, json) in members {
        if name.bytes().any(|byte| byte.is_ascii_uppercase()) {
            name = name.to_ascii_lowercase().into();
        }
        match &*name {
            name if DERIVED_FIELDS.contains(&name) || name == "options" && is_exported => {}
            name if json.get() == "null" && name != "payload" => {}
            "details" if is_as_due => {}
            "details" => details = parse_object(&name, json)?.0,
            "next" => {
                run.next =
                    Some(parse_run(parse_object(&name, json)?.0, is_exported, is_as_due)?.into())
            }
            "headers" => run.headers.extend(parse_headers(parse_object(&name, json)?)?),
            "errors" => run.errors.extend(parse_errors(json)?),
            _ => fields.push((name.clone(), parse_value(&name, json.get())?)),
        }
    }
    for (name, json) in details {
        fields.retain(|(other, _)| *other != name);
        fields.push((name.clone(), parse_value(&name, json.get())?));
    }
    Ok(Run { fields, ..run })
}

fn create_list_head<'a>(name: &'a str, item_count: usize) -> Fields<'a> {
    vec![(name.into(), item_count.to_string().into_bytes().into())]
}

fn parse_headers(Members(members): Members) -> Result<Fields, String> {
    let mut fields = create_list_head("headers", members.len());
    for (name, json) in members {
        fields.push((name, parse_value("a header", json.get())?));
    }
    Ok(fields)
}

fn parse_errors<'a>(json: &'a RawValue) -> Result<Fields<'a>, String> {
    let errors: Vec<PastError> = serde_json::from_str(json.get())
        .map_err(|_| "errors must be an array of objects with attempt, time, holder and error")?;
    let parse_text = |json: Option<&'a RawValue>| {
        json.map_or(Ok(b"".into()), |it| parse_value("an error", it.get()))
    };
    let mut fields = create_list_head("errors", errors.len());
    for PastError { attempt, time, holder, error } in errors {
        fields.push((attempt.to_string().into(), parse_text(holder)?));
        fields.push((time.get().trim_matches('"').into(), parse_text(error)?));
    }
    Ok(fields)
}

/// A string's content, the bytes of `{"base64": "..."}`, or else the JSON text as it stands.
fn parse_value<'a>(name: &str, json: &'a str) -> Result<Cow<'a, [u8]>, String> {
    if json.starts_with('"') {
        return match serde_json::from_str(json)
            .map_err(|error| format!("{name} is not valid text: {error}"))?
        {
            Text(Cow::Borrowed(text)) => Ok(text.as_bytes().into()),
            Text(Cow::Owned(text)) => Ok(text.into_bytes().into()),
        };
    }
    if json.starts_with('{')
        && let Ok(Base64 { base64 }) = serde_json::from_str(json)
    {
        return BASE64_STANDARD
            .decode(base64)
            .map(Cow::Owned)
            .map_err(|error| format!("{name} has invalid base64: {error}"));
    }
    match json.starts_with(['{', '[']) && name != "payload" {
        true => Err(format!("{name} must be a string or a number")),
        false => Ok(json.as_bytes().into()),
    }
}

fn describe_syntax_error(line: &str, error: &serde_json::Error) -> String {
    let error = error.to_string().replace(" at line 1 ", " at ");
    match line.as_bytes()[0] {
        b'[' => "it starts a JSON array, but each job needs a line of its own: convert the file with `jq -c '.[]'`".into(),
        b'{' if line == "{" || line.ends_with(',') => format!("{error}. Each job needs one line: convert indented JSON with `jq -c .`"),
        b'{' => format!("it is not valid JSON: {error}"),
        _ => "it is not a JSON object. The file needs one per line: convert CSV, and remove any header or footer".into(),
    }
}
