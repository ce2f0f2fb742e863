//! Gathers a connection's writes. HTTP/2 flushes after each frame of 16 KiB, and a system call for each would cost a
//! third of all the CPU that a block takes.

use std::future::poll_fn;
use std::io::{IoSlice, Result};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};

const BATCH_BYTES: usize = 128 << 10;

/// A socket that ignores flushes, so it must be used within [`run`](Self::run).
pub(super) struct Batched<S>(Arc<Mutex<BufWriter<S>>>);

impl<S: AsyncWrite + Unpin> Batched<S> {
    /// Runs `work` on `socket`, and flushes whenever it waits.
    pub(super) async fn run<F: Future>(socket: S, work: impl FnOnce(Self) -> F) -> F::Output {
        let batched = Self(Arc::new(Mutex::new(BufWriter::with_capacity(BATCH_BYTES, socket))));
        let mut work = pin!(work(Self(batched.0.clone())));
        let outcome = poll_fn(|context| {
            let outcome = work.as_mut().poll(context);
            // A broken socket also fails the next read or write of `work`.
            _ = batched.with(|socket| socket.poll_flush(context));
            outcome
        });
        outcome.await
    }

    fn with<T>(&self, act: impl FnOnce(Pin<&mut BufWriter<S>>) -> T) -> T {
        act(Pin::new(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner)))
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Batched<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<Result<()>> {
        self.with(|socket| socket.poll_read(context, buffer))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Batched<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<Result<usize>> {
        self.with(|socket| socket.poll_write(context, bytes))
    }

    fn poll_write_vectored(self: Pin<&mut Self>, context: &mut Context<'_>, parts: &[IoSlice]) -> Poll<Result<usize>> {
        self.with(|socket| socket.poll_write_vectored(context, parts))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// It sends what is left, and a connection that ends in order calls it.
    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<()>> {
        self.with(|socket| socket.poll_shutdown(context))
    }
}
