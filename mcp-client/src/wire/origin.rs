//! Whose a message is, from its two ends alone. One that is too large to parse, or even to keep, must
//! still fail its request at once.

use mcpbelt_core::internal::from_text;
use mcpbelt_core::{Rejection, RequestId, RpcError};

/// SDKs write the id before or after the one large member, within this many bytes of an end.
pub(crate) const END_BYTES: usize = 512;

pub(crate) enum Origin {
    Response(RequestId),
    Request(RequestId),
    /// A notification, or no message at all.
    Unknown,
}

impl Origin {
    /// What is between the two ends may have been left out of `message`.
    pub(crate) fn of(message: &[u8]) -> Self {
        let head = message[..message.len().min(END_BYTES)].trim_ascii_start();
        let tail = &message[message.len().saturating_sub(END_BYTES)..];
        let Some(first) = head.strip_prefix(b"{") else { return Self::Unknown };
        // Only the outermost object's last members make an object with nothing left over.
        let mut commas = (0..tail.len()).filter(|&at| tail[at] == b',');
        let last = commas.find_map(|at| {
            let object = format!("{{{}", str::from_utf8(&tail[at + 1..]).ok()?);
            from_text(&object).map(|_| object)
        });
        let members = match last.as_deref().and_then(|last| last.trim_end().strip_suffix('}')) {
            // A short message's two ends are the same members.
            Some(last) if message.len() > 2 * END_BYTES => [last.as_bytes(), b",", first].concat(),
            _ => message[..message.len().min(2 * END_BYTES)].to_vec(),
        };
        let seen = Rejection::new(&members, RpcError::invalid_request(""));
        match seen.id {
            Some(id) if seen.expects_response => Self::Request(id),
            Some(id) => Self::Response(id),
            None => Self::Unknown,
        }
    }
}
