//! Reading one line, and charging it as it grows.

use std::io;

use mcpbelt_core::{Charge, NoRoom};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};

use super::origin::END_BYTES;
use crate::memory::Memory;

const STEP: usize = 64 * 1024;

/// Of a line that finds no room, this much of each end is kept.
const KEPT: usize = 2 * END_BYTES;

pub(crate) struct Line {
    /// Only its two ends, if there was no room for it.
    pub(crate) bytes: Vec<u8>,
    /// How long it was, without its line break.
    pub(crate) length: usize,
    pub(crate) charge: Result<Charge, NoRoom>,
}

impl Line {
    /// One that has been read already.
    pub(crate) fn whole(bytes: Vec<u8>) -> Self {
        let length = bytes.strip_suffix(b"\n").unwrap_or(&bytes).len();
        Self { bytes, length, charge: Ok(Charge::default()) }
    }

    /// The next line, or its next `limit + 1` bytes. `None` at the end of the stream.
    pub(crate) async fn read(
        reader: &mut (impl AsyncBufRead + Unpin),
        limit: usize,
        memory: &Memory,
    ) -> io::Result<Option<Self>> {
        let Self { mut bytes, mut length, mut charge } = Self::whole(Vec::new());
        while length <= limit {
            let step = (limit - length).saturating_add(1).min(STEP);
            let read = (&mut *reader).take(step as u64).read_until(b'\n', &mut bytes).await?;
            let has_break = bytes.ends_with(b"\n");
            length += read - usize::from(has_break);
            charge = charge.and_then(|mut it| memory.grow(&mut it, length).map(|()| it));
            if charge.is_err() && bytes.len() > 2 * KEPT {
                bytes = [&bytes[..KEPT], &bytes[bytes.len() - KEPT..]].concat();
            }
            if has_break || read < step {
                break;
            }
        }
        Ok((!bytes.is_empty()).then_some(Self { bytes, length, charge }))
    }
}
