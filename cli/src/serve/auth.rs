//! Who may read and write, and the headers of every response.
//!
//! A write needs a random token in its form, which no other site can read. Pages contain it for
//! those who have the password or, if there is none, have opened the URL that `dq serve` printed.

use std::net::IpAddr;
use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use subtle::ConstantTimeEq;

use super::App;
use super::error_page::ErrorPage;
use super::links::Query;

/// Nothing inline runs, so even markup that slipped through would stay harmless.
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
                      connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const MAX_FORM_BYTES: usize = 1024;
const LOGIN_HINT: &str = "open the URL with the token, which dq serve printed when it last started";

pub struct Auth {
    password: Option<String>,
    /// `None` if writes are not allowed.
    token: Option<Arc<str>>,
    /// Browsers share cookies among a host's ports.
    cookie_name: String,
}

/// What a request's page may offer.
#[derive(Clone)]
pub struct Access {
    /// For its forms. `None` if it may not write.
    pub token: Option<Arc<str>>,
    /// It could write with the printed URL.
    pub needs_login: bool,
}

impl Auth {
    pub fn new(password: Option<String>, allows_writes: bool, port: u16) -> anyhow::Result<Self> {
        let mut random = [0; 24];
        getrandom::fill(&mut random)?;
        let token = allows_writes.then(|| BASE64_URL_SAFE_NO_PAD.encode(random).into());
        Ok(Self { password, token, cookie_name: format!("dq_token_{port}") })
    }

    /// What the printed URL needs after its path.
    pub fn get_login_query(&self) -> String {
        let token = self.token.as_ref().filter(|_| self.password.is_none());
        token.map(|token| format!("?token={token}")).unwrap_or_default()
    }

    fn is_token(&self, given: impl AsRef<[u8]>) -> bool {
        self.token.as_ref().is_some_and(|token| token.as_bytes().ct_eq(given.as_ref()).into())
    }

    fn reject_reader(&self, headers: &HeaderMap) -> Option<Response> {
        match &self.password {
            Some(password) if !has_password(headers, password) => {
                let challenge =
                    [(header::WWW_AUTHENTICATE, r#"Basic realm="dq", charset="UTF-8""#)];
                Some(
                    (StatusCode::UNAUTHORIZED, challenge, "This needs the password.\n")
                        .into_response(),
                )
            }
            // Another site can point its own name at loopback, and then read all that is here.
            None if !get_header(headers, "host").is_some_and(is_loopback) => {
                let reason = "Without a password, dq answers only to localhost.\n";
                Some((StatusCode::FORBIDDEN, reason).into_response())
            }
            _ => None,
        }
    }

    fn get_access(&self, headers: &HeaderMap) -> Access {
        let cookies = get_header(headers, "cookie").unwrap_or_default().split(';');
        let mut cookies = cookies.filter_map(|cookie| cookie.trim().split_once('='));
        let is_logged_in = self.password.is_some()
            || cookies.any(|(name, value)| name == self.cookie_name && self.is_token(value));
        Access {
            token: self.token.clone().filter(|_| is_logged_in),
            needs_login: self.token.is_some() && !is_logged_in,
        }
    }

    async fn respond(&self, request: Request, next: Next) -> Response {
        let (mut parts, body) = request.into_parts();
        if let Some(rejection) = self.reject_reader(&parts.headers) {
            return rejection;
        }
        let forbid =
            |reason| ErrorPage::new(StatusCode::FORBIDDEN, "Not done", reason).into_response();
        if !parts.method.is_safe() {
            let form = to_bytes(body, MAX_FORM_BYTES).await.unwrap_or_default();
            let has_token = form.strip_prefix(b"token=").is_some_and(|token| self.is_token(token));
            match (&self.token, &self.password) {
                _ if has_token => {}
                (None, _) => {
                    return forbid("To change a queue, start dq serve with --allow-writes.".into());
                }
                (_, None) => return forbid(format!("To change a queue, {LOGIN_HINT}.")),
                _ => {
                    return forbid(
                        "The page is from before dq serve last started: reload it.".into(),
                    );
                }
            }
        } else if let Some(token) =
            Query::parse(&parts.uri).get_text("token").filter(|it| self.is_token(it))
        {
            let cookie = format!("{}={token}; HttpOnly; SameSite=Lax", self.cookie_name);
            return ([(header::SET_COOKIE, cookie)], Redirect::to("./")).into_response();
        }
        parts.extensions.insert(self.get_access(&parts.headers));
        next.run(Request::from_parts(parts, Body::empty())).await
    }
}

pub async fn authorize(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut response = app.auth.respond(request, next).await;
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn get_header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

fn has_password(headers: &HeaderMap, password: &str) -> bool {
    let get_given = || {
        let (scheme, encoded) = get_header(headers, "authorization")?.split_once(' ')?;
        let credentials = BASE64_STANDARD
            .decode(encoded)
            .ok()
            .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
        Some(credentials.splitn(2, |&byte| byte == b':').nth(1)?.to_vec())
    };
    get_given().is_some_and(|given| given.ct_eq(password.as_bytes()).into())
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
