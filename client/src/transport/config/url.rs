//! Parses a URL. One that lists several hosts is parsed as several of the `redis` crate's URLs.

use redis::IntoConnectionInfo;

use super::{Credentials, Deployment, Target};
use crate::{Error, Result};

const SERVER_PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;

const FORM: &str = "write it as redis://[[user]:password@]host[:port][/db], with the password \
                    percent-encoded; several hosts need redis+sentinel:// or redis+cluster://";
pub(super) const NEEDS_TLS_FEATURE: &str = "rediss:// needs the feature `tls` of redis-dq";
/// A word in the `redis` crate's error, and the message that replaces it.
const CAUSES: [(&str, &str); 4] = [
    ("database", "the database must be a number, as in redis://host/1"),
    ("protocol", "the protocol must be resp2 or resp3"),
    ("TLS", NEEDS_TLS_FEATURE),
    ("wildcard", "0.0.0.0 and :: name no host: write 127.0.0.1 or ::1"),
];

pub(super) fn parse(url: &str) -> Result<Target> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
    let scheme = scheme.to_ascii_lowercase();
    let Some((scheme, kind @ ("cluster" | "sentinel"))) = scheme.split_once('+') else {
        return parse_server(url, false);
    };
    let (credentials, rest) = rest.split_at(rest.rfind('@').map_or(0, |index| index + 1));
    let (rest, query) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
    let (hosts, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (deployment, default_port, db) = match (kind, path.split_once('/').unwrap_or((path, ""))) {
        ("cluster", _) => (Deployment::Cluster, SERVER_PORT, path),
        (_, ("", _)) => {
            return Err(Error::Url("name the service, as in redis+sentinel://host:26379/mymaster"));
        }
        (_, (service, db)) => (Deployment::Sentinel { service: service.into() }, SENTINEL_PORT, db),
    };
    let mut targets = hosts.split(',').map(str::trim).map(|host| {
        // An IPv6 address has colons of its own, inside brackets.
        let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
        let port = if has_port { String::new() } else { format!(":{default_port}") };
        parse_server(
            &format!("{scheme}://{credentials}{host}{port}/{db}{query}"),
            kind == "sentinel",
        )
    });
    let mut target = Target { deployment, ..targets.next().ok_or(Error::Url(FORM))?? };
    for other in targets {
        target.addresses.extend(other?.addresses);
    }
    Ok(target)
}

fn parse_server(url: &str, is_sentinel: bool) -> Result<Target> {
    let url = redis::parse_redis_url(url).ok_or(Error::Url(FORM))?;
    let (mut username, mut password) = (None, None);
    // The `redis` crate would ignore an unknown name, and for `ssl=true` send the password in clear.
    for (name, value) in url.query_pairs() {
        match &*name {
            "protocol" => {}
            "db" | "user" | "pass" if url.scheme().ends_with("unix") => {}
            "sentinel_username" if is_sentinel => username = Some(value.into_owned()),
            "sentinel_password" if is_sentinel => password = Some(value.into_owned()),
            _ => return Err(Error::Url(explain_query_name(&name.to_ascii_lowercase()))),
        }
    }
    let info = url.into_connection_info().map_err(|error| {
        let cause = CAUSES.iter().find(|(word, _)| error.to_string().contains(word));
        Error::Url(cause.map_or(FORM, |(_, message)| message))
    })?;
    let sentinel_credentials = Credentials::new(username.as_deref(), password.as_deref());
    Ok(Target { sentinel_credentials, ..Target::new(&info)? })
}

/// Does not quote `name`, which may be part of a password.
fn explain_query_name(name: &str) -> &'static str {
    match name {
        _ if name.contains("ssl") || name.contains("tls") => {
            "TLS takes no query parameter: start the URL with rediss:// in place of redis://"
        }
        "db" | "user" | "username" | "pass" | "password" => {
            "the credentials go before the host, and the database after a slash; \
             a Unix socket takes db, user and pass"
        }
        _ => {
            "unknown query parameter: expected protocol, or with redis+sentinel:// also \
             sentinel_username and sentinel_password"
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(target: &Target) -> String {
        let [own, sentinel] =
            [&target.credentials, &target.sentinel_credentials].map(|it| match it {
                Some(it) => format!("{}:{}", it.username.as_deref().unwrap_or("-"), it.password),
                None => "-".into(),
            });
        let addresses: Vec<_> = target.addresses.iter().map(ToString::to_string).collect();
        let Target { deployment, db, is_resp3, .. } = target;
        format!("{deployment:?} {} {own} {sentinel} {db} {is_resp3}", addresses.join(","))
    }

    #[test]
    fn each_form_names_its_servers_and_credentials() {
        for (url, expected) in [
            ("redis://a", "Server a:6379 - - 0 false"),
            ("redis://viewer@a", "Server a:6379 viewer: - 0 false"),
            (" REDIS://u:p%40@a:1/2?protocol=resp3\r\n", "Server a:1 u:p@ - 2 true"),
            ("redis+unix:///run/r.sock?db=1&pass=p", "Server /run/r.sock -:p - 1 false"),
            ("Redis+Cluster://:p@a, b:2", "Cluster a:6379,b:2 -:p - 0 false"),
            ("redis+cluster://[::1]/?protocol=3\n", "Cluster ::1:6379 - - 0 true"),
            (
                "redis+sentinel://u:p@a ,[::1]:2/Jobs/3",
                "Sentinel { service: \"Jobs\" } a:26379,::1:2 u:p - 3 false",
            ),
            (
                "redis+sentinel://[::1]/jobs/?sentinel_password=s%40",
                "Sentinel { service: \"jobs\" } ::1:26379 - -:s@ 0 false",
            ),
        ] {
            assert_eq!(describe(&parse(url).unwrap()), expected, "{url}");
        }
    }

    #[test]
    fn a_bad_url_is_an_error_that_names_the_cause() {
        for (url, cause) in [
            ("", "write it as"),
            ("localhost:6379", "write it as"),
            ("http://a", "write it as"),
            ("redis://a:1,b:2", "several hosts"),
            ("redis://a/first", "database"),
            ("redis://a?db=3", "after a slash"),
            ("redis://:pw@a?ssl=true", "rediss://"),
            ("redis+cluster://a?TLS=1", "rediss://"),
            ("redis://a?timeout=5", "unknown query parameter"),
            ("redis://a?sentinel_password=p", "unknown query parameter"),
            ("redis://a?protocol=resp4", "resp2 or resp3"),
            ("redis:/a:1", "write it as"),
            ("redis+sentinel://a", "name the service"),
            ("redis+sentinel://a/jobs/first", "database"),
            ("redis+cluster://a,,b", "write it as"),
            ("redis+cluster://a:port", "write it as"),
        ] {
            let error = parse(url).err().unwrap();
            assert!(matches!(error, Error::Url(text) if text.contains(cause)), "{url}: {error}");
        }
    }
}
