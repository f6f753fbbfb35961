//! What a check costs, and keeping the explanation of a bad value as cheap.
//!
//! To say whether a value is valid costs little. To say why not, a validator makes an error for
//! each wrong part, with a copy of its path.

use serde_json::Value;

/// About how many bytes all the errors of one value may take.
const BUDGET: usize = 8 * 1024 * 1024;

/// About what an error takes, without its path and its value.
const ERROR_BYTES: usize = 512;

/// About ten milliseconds' worth.
const CHEAP_COMPARISONS: usize = 1_000_000;

/// A pattern is matched against about this much of a string in the time of one comparison.
const STRING_BYTES_PER_COMPARISON: usize = 64;

/// How many values there are in this one. A long string counts as several.
pub fn value_count(value: &Value) -> usize {
    usize::MAX - left_after(value, usize::MAX).unwrap_or(0)
}

/// Whether checking `value` against a schema of this [many values](value_count) might hold a thread
/// for more than some milliseconds.
pub fn is_costly_to_check(value: &Value, schema_values: usize) -> bool {
    left_after(value, CHEAP_COMPARISONS / schema_values.max(1)).is_none()
}

/// What is left of `budget` after one for each part of `value`. It stops counting at zero.
fn left_after(value: &Value, budget: usize) -> Option<usize> {
    let left = budget.checked_sub(1)?;
    match value {
        Value::Array(items) => items.iter().try_fold(left, |left, item| left_after(item, left)),
        Value::Object(fields) => {
            fields.values().try_fold(left, |left, field| left_after(field, left))
        }
        Value::String(text) => left.checked_sub(text.len() / STRING_BYTES_PER_COMPARISON),
        _ => Some(left),
    }
}

/// Whether the errors stay within the budget even if every part of the value is wrong.
pub(super) fn can_list_all(value: &Value, fan_out: usize) -> bool {
    /// `times` is how often a part at this depth may be reported.
    fn spend(
        value: &Value,
        path: usize,
        times: usize,
        fan_out: usize,
        left: &mut usize,
    ) -> Option<()> {
        let bytes = ERROR_BYTES + path + value.as_str().map_or(0, str::len);
        *left = left.checked_sub(bytes.checked_mul(times)?)?;
        let mut inner =
            |part, key: usize| spend(part, path + key, times.checked_mul(fan_out)?, fan_out, left);
        match value {
            Value::Array(items) => items.iter().try_for_each(|item| inner(item, 8)),
            Value::Object(fields) => {
                fields.iter().try_for_each(|(key, field)| inner(field, key.len()))
            }
            _ => Some(()),
        }
    }
    spend(value, 0, 1, fan_out, &mut { BUDGET }).is_some()
}
