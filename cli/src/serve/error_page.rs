use std::sync::Arc;

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use redis_dq::Error;

use crate::text;

pub type Page<T = Html<String>> = Result<T, ErrorPage>;

/// A page that says why there is nothing else to show, or why a write was not done.
#[derive(Template)]
#[template(path = "error.html")]
pub struct ErrorPage {
    status: StatusCode,
    pub title: &'static str,
    pub reason: String,
    failed_write: Option<Box<FailedWrite>>,
}

struct FailedWrite {
    url: String,
    token: Arc<str>,
    back_url: String,
}

impl ErrorPage {
    pub fn new(status: StatusCode, title: &'static str, reason: String) -> Self {
        Self { status, title, reason, failed_write: None }
    }

    pub fn not_found(reason: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "Not found", reason.into())
    }

    /// Adds a form that posts to `url` again.
    pub fn for_write(self, url: String, token: Option<Arc<str>>, back_url: String) -> Self {
        let failed_write =
            Some(Box::new(FailedWrite { url, token: token.unwrap_or_default(), back_url }));
        Self { title: "Not done", failed_write, ..self }
    }

    /// Whether it answers a POST, which a refresh must not request again.
    fn is_static(&self) -> bool {
        self.failed_write.is_some() || self.status == StatusCode::FORBIDDEN
    }
}

impl From<Arc<Error>> for ErrorPage {
    fn from(error: Arc<Error>) -> Self {
        let (status, title) = match *error {
            Error::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "Redis is away"),
            _ => (StatusCode::BAD_GATEWAY, "Redis refused"),
        };
        Self::new(status, title, text::line(error.to_string()))
    }
}

impl From<Error> for ErrorPage {
    fn from(error: Error) -> Self {
        Arc::new(error).into()
    }
}

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        (self.status, render(self)).into_response()
    }
}

pub fn render(page: impl Template) -> Html<String> {
    Html(page.render().expect("every value can be shown"))
}
