//! The task that opens a connection and moves its bytes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{future, io, mem};

use futures_util::StreamExt;
use redis::{ErrorKind, RedisError, RedisResult};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::codec::FramedRead;
use tokio_util::sync::CancellationToken;

use super::decoder::{ReplyDecoder, parse_reply};
use super::watchdog;
use super::{ConnectOptions, Shared, handshake, socket};
use crate::transport::runtime::sleep;

/// However many calls wait for a node that is down, it is connected to no more often than this.
const MIN_CONNECT_INTERVAL: Duration = Duration::from_millis(20);
/// What the server writes to a client at a time.
const READ_BUFFER_SIZE: usize = 64 << 10;

/// Fails the pending requests however the task ends, even by a panic.
pub(super) struct CloseOnDrop(pub Arc<Shared>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        let reason = self.0.lock().close(io::Error::other("the connection's task panicked").into());
        _ = self.0.ready.set(Err(reason));
    }
}

pub(super) async fn run(guard: CloseOnDrop, options: ConnectOptions, close: CancellationToken) {
    let shared = &*guard.0;
    let has_moved_bytes = Arc::new(AtomicBool::new(false));
    let mut reason = tokio::select! {
        biased;
        Err(error) = drive(shared, &options, &has_moved_bytes) => error,
        error = watchdog::watch(shared, &options, &has_moved_bytes) => error,
        // No request is left to fail if the last handle was dropped.
        () = close.cancelled() => io::Error::other("the server is no longer the primary").into(),
    };
    if !shared.ready.initialized() {
        sleep(MIN_CONNECT_INTERVAL).await;
        if reason.is_io_error() && !reason.is_timeout() {
            let hint = get_hint(&options, &reason);
            let detail = format!("cannot connect to {}: {reason}{hint}", options.address);
            reason = (ErrorKind::Io, "cannot connect", detail).into();
        }
    }
    shared.lock().close(reason);
}

/// A server that rejects a handshake says little or nothing of the cause.
fn get_hint(options: &ConnectOptions, reason: &RedisError) -> &'static str {
    let is_closed = reason.is_connection_dropped() && !reason.is_connection_refusal();
    let mentions = |word| reason.to_string().contains(word);
    match options.config.target.is_tls {
        true if is_closed || mentions("CertificateRequired") => {
            " (the server may require a client certificate)"
        }
        true if mentions("UnknownIssuer") => " (give the certificate of its CA)",
        true if mentions("not valid for name") => " (give the server name, as SNI)",
        true if mentions("CaUsedAsEndEntity") => " (the server's certificate must not be a CA's)",
        false if is_closed => " (if the server requires TLS, use rediss://)",
        _ => "",
    }
}

/// Returns only with an error, and then drops the socket.
async fn drive(
    shared: &Shared,
    options: &ConnectOptions,
    has_moved_bytes: &Arc<AtomicBool>,
) -> RedisResult<()> {
    let stream = socket::connect(&options.config, &options.address, has_moved_bytes).await?;
    let (reader, writer) = tokio::io::split(stream);
    let prepare = async {
        handshake::run(shared, options).await?;
        // The handshake's bytes are no progress of a call.
        has_moved_bytes.store(false, Relaxed);
        shared.lock().restart_watchdog_if_idle();
        _ = shared.ready.set(Ok(()));
        future::pending().await
    };
    tokio::select! {
        biased;
        result = prepare => result,
        result = write_requests(shared, writer) => result,
        result = read_replies(shared, reader) => result,
    }
}

async fn write_requests(shared: &Shared, mut writer: impl AsyncWrite + Unpin) -> RedisResult<()> {
    loop {
        shared.has_output.notified().await;
        let output = mem::take(&mut shared.lock().output);
        writer.write_all(&output).await?;
        writer.flush().await?;
    }
}

async fn read_replies(shared: &Shared, reader: impl AsyncRead + Unpin) -> RedisResult<()> {
    let mut replies = FramedRead::with_capacity(reader, ReplyDecoder::default(), READ_BUFFER_SIZE);
    while let Some(reply) = replies.next().await {
        let reply = reply?;
        let reply = match reply[0] {
            b'>' => continue,
            b'-' | b'!' => parse_reply(Ok(reply.clone()))?.extract_error().map(|_| reply),
            _ => Ok(reply),
        };
        let receiver = shared.lock().receivers.pop_front();
        if let Some(receiver) = receiver.flatten() {
            _ = receiver.sender.send(reply);
        }
    }
    Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the server closed the connection").into())
}
