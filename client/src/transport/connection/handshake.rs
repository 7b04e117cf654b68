//! Authenticates a new connection, and checks that its server responds and has the expected role.

use std::collections::HashMap;
use std::io;
use std::time::Duration;

use futures_util::FutureExt;
use redis::{Cmd, ErrorKind, FromRedisValue, RedisError, RedisResult, Value, cmd};

use super::decoder::parse_reply;
use super::{ConnectOptions, Role, Shared, is_unknown_command};
use crate::transport::config::{Credentials, Deployment};

pub(super) async fn run(shared: &Shared, options: &ConnectOptions) -> RedisResult<()> {
    let send = |command: &Cmd| shared.send(command, Duration::ZERO, false, None).map(parse_reply);
    let target = &options.config.target;
    if let (Role::Sentinel, Deployment::Sentinel { service }) = (options.role, &target.deployment) {
        if let Some(credentials) = &target.sentinel_credentials {
            return authenticate(shared, options, credentials).await;
        }
        let probe = send(cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(service)).await;
        return match (probe, &target.credentials) {
            (Err(error), Some(credentials))
                if matches!(error.code(), Some("NOAUTH" | "NOPERM")) =>
            {
                authenticate(shared, options, credentials).await
            }
            (probe, _) => probe.map(drop),
        };
    }

    if let Some(credentials) = &target.credentials {
        authenticate(shared, options, credentials).await?;
    }
    // Unlike ROLE and PING, HELLO needs no permission.
    let hello = send(cmd("HELLO").arg(if target.is_resp3 { 3 } else { 2 }));
    let select = (target.db != 0).then(|| send(cmd("SELECT").arg(target.db)));
    let server: HashMap<String, Value> = match hello.await {
        Err(error) if is_unknown_command(&error) && !target.is_resp3 => HashMap::new(),
        Err(error) if error.code() == Some("NOAUTH") => {
            return Err(deny(options, "requires a password, as in redis://:password@host"));
        }
        reply => FromRedisValue::from_redis_value(reply?)?,
    };
    let has = |name, value: &str| server.get(name) == Some(&Value::BulkString(value.into()));
    if has("mode", "sentinel") {
        let detail = format!("{} is a Sentinel: use a redis+sentinel:// URL", options.address);
        return Err((ErrorKind::InvalidClientConfig, "wrong URL", detail).into());
    }
    if options.role == Role::Primary && has("role", "replica") {
        return Err(io::Error::other("the server that Sentinel names is a replica").into());
    }
    match select {
        Some(reply) => reply.await.map(drop),
        None => Ok(()),
    }
}

async fn authenticate(
    shared: &Shared,
    options: &ConnectOptions,
    credentials: &Credentials,
) -> RedisResult<()> {
    let Credentials { username, password } = credentials;
    let reply = shared.send(cmd("AUTH").arg(username).arg(password), Duration::ZERO, false, None);
    // The server's error for an unknown command quotes the password, so it is replaced.
    reply.await.map(drop).map_err(|error| match (error.code(), error.detail().unwrap_or_default()) {
        // redis-cli reads that part of a URL as a password, so it is not quoted.
        (Some("WRONGPASS"), _) if password.is_empty() && options.role != Role::Sentinel => deny(
            options,
            "rejects a user without a password: for a password, write redis://:password@host",
        ),
        (Some("WRONGPASS"), _) => deny(options, "rejects the user name or the password (WRONGPASS)"),
        (_, detail) if detail.starts_with("AUTH") || is_unknown_command(&error) => {
            deny(options, "has no password")
        }
        _ => error,
    })
}

fn deny(ConnectOptions { address, role, .. }: &ConnectOptions, reason: &str) -> RedisError {
    let detail = match role {
        Role::Sentinel => format!("the Sentinel {address} {reason}: see sentinel_password"),
        _ => format!("{address} {reason}"),
    };
    (ErrorKind::AuthenticationFailed, "cannot log in", detail).into()
}
