//! How much memory JSON takes once it is parsed, which may be a hundred times its length.
//!
//! The figures are those of serde_json's `Value` on a 64-bit allocator, rounded up.

use serde_json::Value;

/// A value's place in its array. One that has just doubled has room for as many again, but the
/// system does not back room that was never written.
const ITEM: usize = size_of::<Value>();

/// The least that an array which is not empty allocates.
const ARRAY: usize = 4 * ITEM + ALLOCATION;

/// The nodes of a B-tree, each with room for eleven fields. A split leaves them half full.
const LEAF: usize = 640;
const BRANCH: usize = 736;
const FIRST_SPLIT: usize = 12;
const HALF_FULL: usize = 6;

/// What the allocator adds to a string.
const ALLOCATION: usize = 32;

/// Deeper than this nothing is parsed, so nothing has to be counted exactly.
const DEPTH: usize = 128;

/// About how many bytes `json` takes as a [`Value`]. It reads the text once and allocates nothing, so
/// it can be asked before the parser is. The text need not be valid.
pub fn parsed_size(json: &[u8]) -> usize {
    // How many fields each open object has had.
    let (mut fields, mut depth) = ([0_u32; DEPTH], 0_usize);
    let (mut size, mut at) = (ITEM, 0);
    while let Some(&byte) = json.get(at) {
        at += 1;
        match byte {
            b'"' => {
                let length = string_length(&json[at..]);
                size += string_size(length);
                at += length + 1;
            }
            b'[' => size += ARRAY,
            b'{' => {
                depth += 1;
                fields[depth % DEPTH] = 0;
            }
            b'}' => depth = depth.saturating_sub(1),
            b':' => {
                let count = &mut fields[depth % DEPTH];
                *count = count.saturating_add(1);
                size += nodes_for(*count as usize);
                // The comma before it was taken for an array's.
                size = size.saturating_sub(ITEM * usize::from(*count > 1));
            }
            b',' => size += ITEM,
            _ => {}
        }
    }
    size
}

fn string_size(length: usize) -> usize {
    if length == 0 { 0 } else { length + ALLOCATION }
}

/// What an object's B-tree grows by with its field of this number.
fn nodes_for(field: usize) -> usize {
    match field {
        1 => LEAF,
        FIRST_SPLIT => LEAF + BRANCH,
        _ if field > FIRST_SPLIT && field.is_multiple_of(HALF_FULL) => LEAF + BRANCH / HALF_FULL,
        _ => 0,
    }
}

/// How many bytes come before the quote that ends a string.
pub(crate) fn string_length(rest: &[u8]) -> usize {
    let is_end = |&quote: &usize| {
        rest[..quote].iter().rev().take_while(|&&byte| byte == b'\\').count().is_multiple_of(2)
    };
    memchr::memchr_iter(b'"', rest).find(is_end).unwrap_or(rest.len())
}

/// About how many bytes a copy of `value` takes.
pub fn value_size(value: &Value) -> usize {
    match value {
        Value::String(text) => string_size(text.len()),
        Value::Array(items) => {
            ARRAY
                + ITEM * items.len().saturating_sub(1)
                + items.iter().map(value_size).sum::<usize>()
        }
        Value::Object(fields) => object_size(fields),
        _ => 0,
    }
}

/// As [`value_size`], for an object.
pub fn object_size(fields: &serde_json::Map<String, Value>) -> usize {
    let field = |(number, (key, value)): (usize, (&String, &Value))| {
        nodes_for(number) + string_size(key.len()) + value_size(value)
    };
    (1..).zip(fields).map(field).sum()
}
