//! The task of a busy slot. It starts the next buffered job itself, which saves two wake-ups a job,
//! and wakes the event loop once for all the jobs that it has finished in a row.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::handler::{CallContext, Handler};
use super::state::WorkerState;
use crate::task::yield_to_others;

/// How long handlers that never await may keep the thread, and their acks, from other tasks.
const TIME_SLICE: Duration = Duration::from_micros(250);

pub(super) struct Shared<T> {
    pub state: Mutex<WorkerState>,
    pub has_finished_jobs: Notify,
    pub context: CallContext<T>,
}

impl<T> Shared<T> {
    pub fn lock(&self) -> MutexGuard<'_, WorkerState> {
        self.state.lock().expect("no holder panics")
    }
}

/// Runs calls until none is ready.
pub(super) async fn run<T>(shared: Arc<Shared<T>>, handler: impl Handler<T>) {
    let mut slice_start = Instant::now();
    let (mut call_start, mut has_unreported_jobs) = (slice_start, false);
    let mut next_call = shared.lock().start_call(None, slice_start);
    while let Some(call) = next_call {
        let mut has_awaited = false;
        let mut future = pin!(shared.context.call(handler.clone(), call.deliveries));
        let mut output = poll_fn(|cx| {
            let poll = future.as_mut().poll(cx);
            has_awaited |= poll.is_pending();
            if has_awaited && std::mem::take(&mut has_unreported_jobs) {
                shared.has_finished_jobs.notify_one();
            }
            poll
        })
        .await;

        let now = Instant::now();
        next_call = {
            let mut state = shared.lock();
            state.finish_call(call.id, &mut output, call_start, now);
            state.fill_slots(now);
            state.start_call(None, now)
        };
        // This reports the jobs that were lost, outside the lock.
        drop(output);
        (call_start, has_unreported_jobs) = (now, true);
        if has_awaited {
            slice_start = now;
        } else if next_call.is_some() && now - slice_start >= TIME_SLICE {
            shared.has_finished_jobs.notify_one();
            yield_to_others().await;
            slice_start = Instant::now();
            (call_start, has_unreported_jobs) = (slice_start, false);
            next_call = shared.lock().start_call(next_call, slice_start);
        }
    }
    shared.has_finished_jobs.notify_one();
}
