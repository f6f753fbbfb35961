//! Messages as lines of a byte stream.

use std::io;

use futures_util::{Sink, SinkExt, Stream, stream};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio_util::codec::{FramedWrite, LinesCodec};

use crate::memory::Memory;
use crate::wire::line::Line;

/// The lines, which need not be UTF-8. One that is too long comes in pieces of `limit + 1` bytes.
pub(super) fn read_lines(
    reader: impl AsyncRead + Send + 'static,
    limit: usize,
    memory: Memory,
) -> impl Stream<Item = io::Result<Line>> + Send {
    let reading = (Box::pin(BufReader::new(reader)), memory);
    stream::try_unfold(reading, move |(mut reader, memory)| async move {
        let line = Line::read(&mut reader, limit, &memory).await?;
        Ok(line.map(|line| (line, (reader, memory))))
    })
}

pub(super) fn write_lines(writer: impl AsyncWrite) -> impl Sink<String, Error = io::Error> {
    SinkExt::<String>::sink_map_err(FramedWrite::new(writer, LinesCodec::new()), io::Error::other)
}
