//! Opens a socket that reports its progress, with TLS on top if configured.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::future::select_ok;
use redis::ConnectionAddr;
use redis::io::tcp::socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpStream, lookup_host};

use crate::transport::config::Config;

/// The kernel would accept megabytes at once, and then show no progress while it sends them.
#[cfg(target_os = "linux")]
const MAX_UNSENT_BYTES: u32 = 256 << 10;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

/// The socket sets `has_moved_bytes` whenever its peer sends or accepts any.
pub(super) async fn connect(
    config: &Config,
    address: &ConnectionAddr,
    has_moved_bytes: &Arc<AtomicBool>,
) -> io::Result<Box<dyn Stream>> {
    let has_moved_bytes = has_moved_bytes.clone();
    match address {
        ConnectionAddr::Tcp(host, port) => {
            let announced = (host.clone(), *port);
            let (host, port) = config.address_map.get(&announced).unwrap_or(&announced);
            let socket = connect_tcp(lookup_host((&**host, *port)).await?.collect()).await?;
            let socket = Monitored { socket, has_moved_bytes, was_full: false };
            #[cfg(feature = "tls-no-provider")]
            if let Some(tls) = &config.tls {
                return Ok(Box::new(tls.connect(host, socket).await?));
            }
            Ok(Box::new(socket))
        }
        #[cfg(unix)]
        ConnectionAddr::Unix(path) => {
            let socket = tokio::net::UnixStream::connect(path).await?;
            Ok(Box::new(Monitored { socket, has_moved_bytes, was_full: false }))
        }
        _ => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// Connects to whichever of `addresses` answers first.
async fn connect_tcp(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    if addresses.is_empty() {
        return Err(io::Error::other("the host name resolves to no address"));
    }
    let connect = |address| Box::pin(TcpStream::connect(address));
    let (stream, _) = select_ok(addresses.into_iter().map(connect)).await?;

    let socket = SockRef::from(&stream);
    // Nagle's algorithm would hold an ack back behind an unanswered command.
    socket.set_tcp_nodelay(true)?;
    // Closing then resets the connection. Otherwise the kernel would go on delivering commands
    // that have failed, perhaps long after later ones have taken another connection.
    socket.set_linger(Some(Duration::ZERO))?;
    // Only a refinement, which some sandboxes lack.
    #[cfg(target_os = "linux")]
    let _ = socket.set_tcp_notsent_lowat(MAX_UNSENT_BYTES);
    Ok(stream)
}

struct Monitored<S> {
    socket: S,
    has_moved_bytes: Arc<AtomicBool>,
    was_full: bool,
}

impl<S: AsyncRead + Unpin> AsyncRead for Monitored<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
        self.has_moved_bytes.store(true, Relaxed);
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Monitored<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(cx, bytes);
        // Any write fits into an empty buffer. Only room in a full one shows a reader.
        if written.is_ready() && self.was_full {
            self.has_moved_bytes.store(true, Relaxed);
        }
        self.was_full = written.is_pending();
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn a_host_without_addresses_is_an_outage() {
        let error = redis::RedisError::from(super::connect_tcp(Vec::new()).await.unwrap_err());
        assert!(matches!(error.into(), crate::Error::Unavailable(_)));
    }
}
