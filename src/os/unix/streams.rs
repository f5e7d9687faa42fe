//! Stdin, stdout and pipes, with as few system calls for each message as there can be.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream as StdStream;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use rustix::fs::FileType;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::{Receiver, Sender};

use crate::os::{Input, Output};

/// What a pipe holds at first.
const NARROW: usize = 64 * 1024;

/// Stdin and stdout. Pipes and sockets are polled; files and terminals need a thread.
pub fn stdio() -> io::Result<(Input, Output)> {
    fn kind(descriptor: impl AsFd) -> io::Result<(FileType, OwnedFd)> {
        let kind = FileType::from_raw_mode(rustix::fs::fstat(&descriptor)?.st_mode);
        Ok((kind, descriptor.as_fd().try_clone_to_owned()?))
    }
    let input: Input = match kind(io::stdin())? {
        (FileType::Fifo, fd) => read_pipe(fd)?,
        (FileType::Socket, fd) => Box::new(asynchronous(fd.into())?),
        _ => Box::new(tokio::io::stdin()),
    };
    let output: Output = match kind(io::stdout())? {
        (FileType::Fifo, fd) => Box::new(Pipe { end: Sender::from_owned_fd(fd)?, is_wide: false }),
        (FileType::Socket, fd) => Box::new(asynchronous(fd.into())?),
        _ => Box::new(tokio::io::stdout()),
    };
    Ok((input, output))
}

pub(super) fn asynchronous(socket: StdStream) -> io::Result<UnixStream> {
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}

pub(super) fn read_pipe(descriptor: OwnedFd) -> io::Result<Input> {
    Ok(Box::new(Pipe { end: Receiver::from_owned_fd(descriptor)?, is_wide: false }))
}

/// One end of a pipe, which grows the pipe when a large message passes.
struct Pipe<End> {
    end: End,
    is_wide: bool,
}

impl<End: AsFd> Pipe<End> {
    /// A wider pipe carries a large message in fewer system calls. A user has only so much pipe
    /// memory, so it is widened only once such a message has come. A flood of small ones must not
    /// widen it, as a reply would then wait behind more of them.
    fn widen_for(&mut self, bytes: &[u8]) {
        if !self.is_wide && bytes.get(..NARROW).is_some_and(|start| !start.contains(&b'\n')) {
            self.is_wide = true;
            #[cfg(target_os = "linux")]
            let _ = rustix::pipe::fcntl_setpipe_size(&self.end, 16 * NARROW);
        }
    }
}

impl AsyncRead for Pipe<Receiver> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        loop {
            ready!(self.end.poll_read_ready(context))?;
            let mut read = None;
            let outcome = self.end.try_io(|| {
                let length = rustix::io::read(&self.end, buffer.initialize_unfilled())?;
                buffer.advance(length);
                read = Some(length);
                // A short read has emptied the pipe, and saying so saves tokio a read to find that out.
                if buffer.remaining() > 0 { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
            });
            match (read, outcome) {
                (Some(length), _) => {
                    self.widen_for(&buffer.filled()[buffer.filled().len() - length..]);
                    return Poll::Ready(Ok(()));
                }
                (None, Err(cause)) if cause.kind() == io::ErrorKind::WouldBlock => {}
                (None, outcome) => return Poll::Ready(outcome),
            }
        }
    }
}

impl AsyncWrite for Pipe<Sender> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.widen_for(bytes);
        Pin::new(&mut self.end).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.end).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.end).poll_shutdown(context)
    }
}

/// Whether stdin is a terminal that another job of the shell has.
pub fn is_in_background() -> bool {
    rustix::termios::tcgetpgrp(rustix::stdio::stdin()).is_ok_and(|group| group != rustix::process::getpgrp())
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_pipe_is_widened_for_a_large_message_and_not_for_many_small_ones() {
        let mut pipe = Pipe { end: io::pipe().unwrap().0, is_wide: false };
        pipe.widen_for("small\n".repeat(NARROW).as_bytes());
        assert!(!pipe.is_wide);
        pipe.widen_for(("x".repeat(NARROW) + "\n").as_bytes());
        assert_eq!(rustix::pipe::fcntl_getpipe_size(&pipe.end).unwrap(), 16 * NARROW);
    }
}
