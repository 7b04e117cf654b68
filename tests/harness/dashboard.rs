use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStderr, Stdio};
use std::time::Instant;

use crate::{WAIT_TIMEOUT, dq};

/// `dq serve` on a free port of loopback.
pub struct Dashboard {
    pub process: Child,
    _stderr: BufReader<ChildStderr>,
    /// As in `http://127.0.0.1:1234`.
    pub origin: String,
    /// From the URL that it printed. Empty if that has none.
    pub token: String,
}

pub struct Response {
    pub status: u16,
    /// Empty unless it is a redirect.
    pub location: String,
    pub body: String,
}

impl Dashboard {
    pub fn start(url: &str, options: &[&str]) -> Self {
        let mut serve = dq();
        serve.args(["serve", "--url", url, "--listen", "127.0.0.1:0"]).args(options);
        let mut process = serve.stderr(Stdio::piped()).spawn().unwrap();
        let (mut stderr, mut line) =
            (BufReader::new(process.stderr.take().unwrap()), String::new());
        stderr.read_line(&mut line).unwrap();
        let (origin, query) =
            line.split_whitespace().last().and_then(|url| url.rsplit_once('/')).expect(&line);
        Self {
            process,
            _stderr: stderr,
            origin: origin.into(),
            token: query.replace("?token=", ""),
        }
    }

    /// A redirect is not followed.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let config =
            ureq::Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
        let url = format!("{}/{}", self.origin, path.trim_start_matches('/'));
        let mut request = ureq::http::Request::builder().method(method).uri(url);
        for (name, value) in headers {
            request = request.header(*name, *value);
        }
        let agent = config.build().new_agent();
        let response = if method == "GET" {
            agent.run(request.body(()).unwrap())
        } else {
            agent.run(request.body(body).unwrap())
        };
        let mut response = response.unwrap();
        let location =
            response.headers().get("location").map_or("", |url| url.to_str().unwrap()).into();
        let body = response.body_mut().with_config().read_to_string().unwrap();
        Response { status: response.status().as_u16(), location, body }
    }

    /// Sends a request as a browser that has the token does, and follows redirects.
    pub fn browse(&self, method: &str, path: &str) -> Response {
        let cookie = format!("dq_token_{}={}", self.origin.rsplit(':').next().unwrap(), self.token);
        let response =
            self.send(method, path, &[("Cookie", &cookie)], &format!("token={}", self.token));
        match &*response.location {
            "" => Response { location: path.into(), ..response },
            location => self.browse("GET", location),
        }
    }

    /// A page that must exist, once it shows no scan in progress. Its `location` is its own path.
    #[track_caller]
    pub fn open(&self, path: &str) -> Response {
        let (mut response, start) = (self.browse("GET", path), Instant::now());
        while response.body.contains("examined so far") && start.elapsed() < WAIT_TIMEOUT {
            response = self.browse("GET", &response.location);
        }
        assert_eq!(response.status, 200, "{path}: {}", response.body);
        response
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> String {
        self.open(path).body
    }
}

impl Drop for Dashboard {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
