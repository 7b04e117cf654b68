use harness::Server;

use super::*;
use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn an_operator_finds_a_failure_and_retries_runs_removes_and_pauses() {
    let (server, mut c) = start();
    kill(&mut c, "hook:1", "", "timed out [*]");
    kill(&mut c, "hook:2", "", "timed out again");
    push(&mut c, "q x ID tomorrow DELAY 23h");
    push(&mut c, "q x ID nightly EVERY 2d");
    let dashboard = Dashboard::start(&server.url(), &["--allow-writes"]);
    let browser = Browser::open(&dashboard, 1280).await;
    browser.wait_for_text("2 dead jobs").await;
    browser.click("q").await;
    browser.wait_for_text("every 2days").await;
    let bars =
        "[...document.querySelectorAll('.bars')].map(plot => plot.querySelectorAll('rect').length)";
    assert_eq!(browser.evaluate(bars).await, json!([0, 1, 1]));

    browser.click("timed out [*]").await;
    assert_eq!(browser.evaluate("document.querySelectorAll('#found tbody tr').length").await, 1);
    browser.click("hook:1").await;
    browser.click("Retry").await;
    assert_eq!(c.field::<String>("DQ.GET q hook:1", "state"), "due");
    browser.click("Remove").await;
    browser.click("Leave it").await;
    assert_eq!(c.field::<String>("DQ.GET q hook:1", "state"), "due");
    browser.click("Remove").await;
    browser.click("Remove").await;
    c.expect("DQ.GET q hook:1", "nil");

    browser.click("tomorrow").await;
    browser.click("Run now").await;
    assert_eq!(c.pop_one("q NAME worker-7").id, "tomorrow");
    browser.wait_for_text("worker-7").await;

    browser.page.goto(&format!("{}/queue?queue=q", dashboard.origin)).await.unwrap();
    browser.click("Pause 15").await;
    browser.wait_for_text("paused, resumes in 14m").await;
    browser.click("Resume").await;
    assert_eq!(c.field::<String>("DQ.STATS q", "paused"), "no");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_page_refreshes_by_itself_keeps_what_is_typed_and_says_who_is_away() {
    let (mut server, mut c) = start();
    push(&mut c, "first x");
    let dashboard = Dashboard::start(&server.url(), &[]);
    let browser = Browser::open(&dashboard, 1280).await;
    let search =
        async || browser.page.find(Locator::Css("input")).await.ok()?.send_keys("sec").await.ok();
    browser.retry("typing", search).await;
    push(&mut c, "second x");
    browser.wait_for_text("second").await;
    assert_eq!(browser.evaluate("document.activeElement.value").await, "sec");

    server.kill();
    browser.wait_for_text("Redis is away").await;
    server.restart();
    browser.wait_for("!document.body.innerText.includes('Redis is away')").await;
    drop(dashboard);
    browser.wait_for_text("dq serve does not answer").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn names_stay_text_and_every_page_fits_a_phone() {
    let (server, mut c) = start();
    add_hostile_job(&mut c);
    let dashboard = Dashboard::start(&server.url(), &["--allow-writes"]);
    let browser = Browser::open(&dashboard, 360).await;
    let name = String::from_iter(HOSTILE.bytes().map(|byte| format!("%{byte:02X}")));
    for path in
        ["", "queue?queue=NAME", "group?queue=NAME&group=NAME", "job?queue=NAME&id=NAME", "Remove"]
    {
        match path {
            "Remove" => browser.click(path).await,
            _ => {
                browser.goto(format!("{}/{}", dashboard.origin, path.replace("NAME", &name))).await
            }
        }
        browser.wait_for_text("<img src=x").await;
        let is_sound = "!document.querySelector('main img') && document.title != 'owned' \
                        && document.documentElement.scrollWidth <= 360 \
                        && performance.getEntriesByType('resource').every(it => it.name.startsWith(location.origin))";
        assert_eq!(browser.evaluate(is_sound).await, true, "{path}");
    }
    browser.click("Remove").await;
    c.expect("DBSIZE", "0");
}

#[tokio::test(flavor = "multi_thread")]
async fn names_do_not_break_inside_words_at_any_width() {
    let (server, mut c) = start();
    c.fill("notifications_transactional", 1000, "GROUP customer_organization", "0");
    let dashboard = Dashboard::start(&server.url(), &["--allow-writes"]);
    for width in [320, 900, 1150] {
        let browser = Browser::open(&dashboard, width).await;
        for path in ["", "queue?queue=notifications_transactional"] {
            browser.goto(format!("{}/{path}", dashboard.origin)).await;
            let is_whole = "[...document.querySelectorAll('td a')].every(it => it.getClientRects().length == 1)";
            assert_eq!(browser.evaluate(is_whole).await, true, "{width} {path}");
            assert_eq!(
                browser.evaluate("document.documentElement.scrollWidth <= innerWidth").await,
                true,
                "{width} {path}"
            );
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refresh_or_an_outage_keeps_the_focus_the_scroll_position_and_typed_text() {
    let mut server = Server::builder().config("appendonly yes\nappendfsync always").start();
    let mut c = server.conn();
    c.fill("q", 40, "", "1h");
    let dashboard = Dashboard::start(&server.url(), &["--allow-writes"]);
    let browser = Browser::open(&dashboard, 1280).await;
    browser.goto(format!("{}/queue?queue=q", dashboard.origin)).await;
    browser.page.find(Locator::Css("[name=group]")).await.unwrap().send_keys("half").await.unwrap();
    browser.evaluate("[...document.links].find(it => it.textContent == '7').focus()").await;
    kill(&mut c, "new", "", "boom");
    browser.wait_for_text("boom").await;
    assert_eq!(browser.evaluate("document.activeElement.textContent").await, "7");

    browser.evaluate("getSelection().selectAllChildren(document.querySelector('h1'))").await;
    browser.wait_for_text("Updates are paused").await;
    let state = "[scrollY > 0 && scrollY, document.querySelector('[name=group]').value]";
    let before = browser.evaluate(state).await;
    assert!(before[0].is_number() && before[1] == "half", "{before}");
    server.kill();
    browser.wait_for_text("Redis is away").await;
    assert_eq!(browser.evaluate(state).await, before);
    server.restart();
    browser.evaluate("getSelection().empty()").await;
    browser.wait_for("document.querySelector('#status').hidden").await;
    assert_eq!(browser.evaluate(state).await[1], "half");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_double_click_has_one_effect_and_confirms_nothing() {
    let (server, mut c) = start();
    push(&mut c, "q x ID a DELAY 1h");
    let dashboard = Dashboard::start(&server.url(), &["--allow-writes"]);
    let browser = Browser::open(&dashboard, 360).await;
    for interval in [0, 300].map(Duration::from_millis) {
        browser.goto(format!("{}/queue?queue=q", dashboard.origin)).await;
        browser.double_click("Pause", interval).await;
        browser.wait_for_text("q is paused until you resume it.").await;
        assert_eq!(c.field::<String>("DQ.STATS q", "paused"), "yes");
        browser.click("Resume").await;
    }

    browser.goto(format!("{}/job?queue=q&id=a", dashboard.origin)).await;
    browser.click("Remove").await;
    let get_pointer_events = "(form => (form.style.animation = 'none', form.offsetWidth, form.style.animation = '', \
                              getComputedStyle(form).pointerEvents))(document.querySelector('#confirmation form'))";
    assert_eq!(
        browser.evaluate(get_pointer_events).await,
        "none",
        "a new form ignores the pointer"
    );
    browser.click("Remove").await;
    push(&mut c, "q new ID a DELAY 1h");
    browser.page.back().await.unwrap();
    browser.wait_for_text("The job has changed").await;
    assert_eq!(c.field::<String>("DQ.GET q a", "payload"), "new");
}

/// Debian's nginx with a bare `proxy_pass`.
struct Nginx(Child);

impl Drop for Nginx {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn behind_nginx_over_plain_http_only_the_printed_url_allows_writes() {
    let (server, mut c) = start();
    bury(&mut c, "q", "a");
    let (dashboard, port) = (Dashboard::start(&server.url(), &["--allow-writes"]), Port::reserve());
    let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path .;"))
        .concat();
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {temp_paths} \
         server {{ listen 127.0.0.1:{}; location /dq/ {{ proxy_pass {}/; }} }} }}",
        port.number, dashboard.origin
    );
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("nginx.conf"), config).unwrap();
    let nginx = Command::new("nginx")
        .args(["-e", "stderr", "-c", "nginx.conf", "-p"])
        .arg(directory.path())
        .spawn();
    let _nginx = Nginx(nginx.expect("no nginx: `make test` installs it"));
    wait_until("nginx listens", || {
        std::net::TcpStream::connect(("127.0.0.1", port.number)).is_ok()
    });

    let (browser, base) =
        (Browser::open(&dashboard, 1280).await, format!("http://dq.test:{}/dq", port.number));
    browser.goto(format!("{base}/job?queue=q&id=a")).await;
    browser.wait_for_text("open the URL with the token").await;
    let post = "fetch('write?action=pause&queue=q', { method: 'POST' }).then(it => it.status)";
    assert_eq!(browser.evaluate(post).await, 403);
    browser.goto(format!("{base}/?token={}", dashboard.token)).await;
    for label in ["q", "Retry 1 dead job", "Retry 1 job"] {
        browser.click(label).await;
    }
    browser.wait_for_text("Retried 1 job.").await;
    assert_eq!(c.pop_one("q").id, "a");
}
