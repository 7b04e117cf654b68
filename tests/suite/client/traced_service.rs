//! The example of that name, with exporters that keep what they get.

#[expect(dead_code, reason = "its `main` runs only as a program")]
#[path = "../../../client/examples/traced_service.rs"]
mod example;

use std::time::Duration;

use axum::body::Body;
use axum::http::{Request, StatusCode};
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
use opentelemetry_sdk::trace::{InMemorySpanExporter, SdkTracerProvider};
use tower::ServiceExt;
use tracing_subscriber::prelude::*;

use super::*;
use example::{Shop, add_metrics, add_tracing};

#[tokio::test]
async fn an_unpaid_order_is_closed_after_30_minutes_in_a_span_that_links_to_its_request() {
    let (spans, metrics) = (InMemorySpanExporter::default(), InMemoryMetricExporter::default());
    let traces = SdkTracerProvider::builder().with_simple_exporter(spans.clone()).build();
    let meters = SdkMeterProvider::builder().with_periodic_exporter(metrics.clone()).build();
    let layer = tracing_opentelemetry::layer().with_tracer(traces.tracer("test"));
    let _subscriber = set_subscriber(tracing_subscriber::registry().with(layer));
    let server = Server::start();
    let builder = add_metrics(add_tracing(Client::builder(server.url())), &meters.meter("test"));
    let shop = Shop::new(&builder.connect().await.unwrap());
    let post = async |path: &str| {
        let request = Request::post(path).body(Body::empty()).unwrap();
        shop.create_router().oneshot(request).await.unwrap().status()
    };

    assert_eq!(post("/orders/1").await, StatusCode::CREATED);
    assert_eq!(post("/orders/2").await, StatusCode::CREATED);
    assert_eq!(post("/orders/2/payment").await, StatusCode::OK);
    assert_eq!(shop.timeouts.advance(Duration::from_mins(29)).await.unwrap(), 0);
    assert_eq!(shop.timeouts.advance(Duration::from_mins(30)).await.unwrap(), 1);
    soon(shop.create_workers().run_due()).await.unwrap();
    assert_eq!(post("/orders/1/payment").await, StatusCode::GONE);

    let spans = spans.get_finished_spans().unwrap();
    let find_linked = |target: usize| {
        let links_to_target = |index: &usize| {
            spans[*index]
                .links
                .iter()
                .any(|it| it.span_context.span_id() == spans[target].span_context.span_id())
        };
        Vec::from_iter((0..spans.len()).filter(links_to_target))
    };
    assert_eq!(spans[0].name, "place_order");
    let [timeout] = find_linked(0)[..] else { panic!("{spans:#?}") };
    assert_eq!(find_linked(timeout).len(), 2, "the email and the restock");
    assert_eq!(spans.iter().filter(|span| span.name == "job").count(), 3);

    meters.force_flush().unwrap();
    let exported = metrics.get_finished_metrics().unwrap();
    let metric = exported[0].scope_metrics().flat_map(|scope| scope.metrics()).next().unwrap();
    let AggregatedMetrics::F64(MetricData::Histogram(durations)) = metric.data() else {
        panic!("{metric:?}")
    };
    let acked =
        durations.data_points().filter(|it| it.attributes().any(|it| it.value.as_str() == "acked"));
    assert_eq!(Vec::from_iter(acked.map(|point| point.count())), [1, 1, 1]);
}
