//! Batches, which only revision 2025-03-26 has.

use serde::de::IgnoredAny;

/// The members of a JSON array, each still to be [parsed](super::Message::parse). `None` if the
/// bytes are anything else.
pub fn split_batch(bytes: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let mut rest = bytes.trim_ascii_start().strip_prefix(b"[")?;
    serde_json::from_slice::<IgnoredAny>(bytes).ok()?;
    Some(std::iter::from_fn(move || {
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        let (member, after) = rest.split_at(values.byte_offset());
        // The array is well formed, so a comma or its end comes next.
        rest = after.trim_ascii_start().get(1..)?;
        Some(member.trim_ascii_start())
    }))
}
