//! An axum service with three workers under one graceful shutdown. Each job's span links to the
//! span that pushed it, and each outcome is counted, with OpenTelemetry.
//!
//! `cargo run --example traced_service -- redis://127.0.0.1`, then
//! `curl -X POST 127.0.0.1:3000/orders/42`, and within 30 minutes `.../orders/42/payment`.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{TraceContextExt, TracerProvider};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use redis_dq::{BoxError, CancellationToken, Client, ClientBuilder, Queue, WorkerSet};
use tracing::{Span, info_span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::prelude::*;

const PAYMENT_TIMEOUT: Duration = Duration::from_mins(30);

pub fn add_tracing(builder: ClientBuilder) -> ClientBuilder {
    builder
        .on_push(|headers| {
            let mut carrier = HashMap::new();
            TraceContextPropagator::new().inject_context(&Span::current().context(), &mut carrier);
            headers.extend(carrier);
        })
        .job_span(|job| {
            let read = |name: &str| Some((name.to_owned(), job.headers.get(name)?.to_owned()));
            let carrier: HashMap<_, _> =
                ["traceparent", "tracestate"].into_iter().filter_map(read).collect();
            let producer = TraceContextPropagator::new().extract(&carrier);
            let span = info_span!("job", queue = &*job.queue, id = ?job.id, attempt = job.attempt);
            span.add_link(producer.span().span_context().clone());
            span
        })
}

pub fn add_metrics(builder: ClientBuilder, meter: &Meter) -> ClientBuilder {
    let durations = meter.f64_histogram("job.duration").with_unit("s").build();
    builder.on_settlement(move |it| {
        let labels = [
            KeyValue::new("queue", it.job.queue.clone()),
            KeyValue::new("outcome", it.outcome.as_str()),
        ];
        durations.record(it.duration.as_secs_f64(), &labels);
    })
}

#[derive(Clone)]
pub struct Shop {
    pub timeouts: Queue<u64>,
    emails: Queue<String>,
    restocks: Queue<u64>,
    /// A real service has these in its database.
    unpaid_orders: Arc<Mutex<HashSet<u64>>>,
}

impl Shop {
    pub fn new(client: &Client) -> Self {
        Self {
            timeouts: client.queue("example:timeouts"),
            emails: client.queue("example:emails"),
            restocks: client.queue("example:restocks"),
            unpaid_orders: Arc::default(),
        }
    }

    pub fn create_router(&self) -> Router {
        let router = Router::new().route("/orders/{order}", post(place_order));
        router.route("/orders/{order}/payment", post(pay_order)).with_state(self.clone())
    }

    pub fn create_workers(&self) -> WorkerSet {
        let shop = self.clone();
        let timeouts = self.timeouts.worker(async move |job| {
            let order = job.payload;
            if shop.unpaid_orders.lock().unwrap().contains(&order) {
                // With ids, a retry of this handler adds no second job.
                let (id, text) = (order.to_string(), format!("order {order} is closed"));
                shop.restocks.push(&order).id(&id).unique(PAYMENT_TIMEOUT).await?;
                shop.emails.push(&text).id(&id).unique(PAYMENT_TIMEOUT).await?;
                shop.unpaid_orders.lock().unwrap().remove(&order);
            }
            Ok(())
        });
        let emails = self.emails.worker(async |job| {
            println!("email: {}", job.payload);
            Ok(())
        });
        let restocks = self.restocks.worker(async |job| {
            println!("restocking the items of order {}", job.payload);
            Ok(())
        });
        timeouts.and(emails.concurrency(16)).and(restocks)
    }
}

#[tracing::instrument(skip_all)]
async fn place_order(State(shop): State<Shop>, Path(order): Path<u64>) -> StatusCode {
    shop.unpaid_orders.lock().unwrap().insert(order);
    let pushed = shop.timeouts.push(&order).id(order.to_string()).delay(PAYMENT_TIMEOUT).await;
    pushed.map_or(StatusCode::SERVICE_UNAVAILABLE, |_| StatusCode::CREATED)
}

#[tracing::instrument(skip_all)]
async fn pay_order(State(shop): State<Shop>, Path(order): Path<u64>) -> StatusCode {
    if !shop.unpaid_orders.lock().unwrap().remove(&order) {
        return StatusCode::GONE;
    }
    // If this fails, the handler finds the order paid.
    _ = shop.timeouts.cancel(order.to_string()).await;
    StatusCode::OK
}

#[tokio::main]
pub async fn main() -> Result<(), BoxError> {
    let url = std::env::args().nth(1).unwrap_or("redis://127.0.0.1".into());
    let address = std::env::args().nth(2).unwrap_or("127.0.0.1:3000".into());
    let traces = SdkTracerProvider::builder()
        .with_batch_exporter(opentelemetry_stdout::SpanExporter::default())
        .build();
    let metrics = SdkMeterProvider::builder()
        .with_periodic_exporter(opentelemetry_stdout::MetricExporter::default())
        .build();
    tracing_subscriber::registry()
        .with(tracing_opentelemetry::layer().with_tracer(traces.tracer("shop")))
        .init();

    let client =
        add_metrics(add_tracing(Client::builder(url)), &metrics.meter("shop")).connect().await?;
    let (shop, stop) = (Shop::new(&client), CancellationToken::new());
    let (signal, listener) =
        (redis_dq::termination()?, tokio::net::TcpListener::bind(address).await?);
    println!("listening on {}", listener.local_addr()?);

    // The workers end at a signal, or at an error that no retry can fix. The server follows them.
    let shutdown = async {
        signal.await;
        stop.cancel();
    };
    let workers = async {
        let _stop_on_return = stop.drop_guard_ref();
        shop.create_workers().run_until(shutdown).await
    };
    let server = axum::serve(listener, shop.create_router())
        .with_graceful_shutdown(stop.clone().cancelled_owned());
    let (worker_result, server_result) = tokio::join!(workers, server.into_future());
    traces.shutdown()?;
    metrics.shutdown()?;
    server_result?;
    Ok(worker_result?)
}
