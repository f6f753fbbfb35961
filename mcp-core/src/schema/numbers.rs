//! Numbers that keep their value: from a text, and from a float to an integer.

use std::cmp::Ordering;

use serde_json::{Number, Value};

/// From here on a float cannot tell neighbouring integers apart.
const INEXACT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// To JSON Schema `2.0` is an integer, and to serde it is not.
pub fn narrow_whole_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(narrow_whole_numbers),
        Value::Object(fields) => fields.values_mut().for_each(narrow_whole_numbers),
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) = number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < INEXACT) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}

/// Exact, even where an integer has no float of its own. `None` for a number past the largest float.
pub(super) fn compare(left: &Number, right: &Number) -> Option<Ordering> {
    if let (Some(left), Some(right)) = (left.as_i128(), right.as_i128()) {
        return Some(left.cmp(&right));
    }
    // Rounding never swaps two numbers, though it can make them equal.
    let (rounded_left, rounded_right) = (left.as_f64()?, right.as_f64()?);
    let whole = |number: &Number, rounded| number.as_i128().unwrap_or(rounded as i128);
    let exactly = || whole(left, rounded_left).cmp(&whole(right, rounded_right));
    Some(rounded_left.partial_cmp(&rounded_right)?.then_with(exactly))
}

/// Whether a text of JSON can be read without rounding, which would turn an id into another's.
pub(super) fn has_only_exact_numbers(json: &str) -> bool {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_separator = |it: char| {
        in_string ^= it == '"' && !is_escaped;
        is_escaped = it == '\\' && !is_escaped;
        in_string || !(it.is_ascii_alphanumeric() || matches!(it, '+' | '-' | '.'))
    };
    json.split(is_separator).all(|token| !is_rounded(token))
}

fn is_rounded(token: &str) -> bool {
    if token.parse::<i64>().is_ok() || token.parse::<u64>().is_ok() {
        return false;
    }
    let Ok(float) = token.parse::<f64>() else { return false };
    let is_integer = !token.contains(['.', 'e', 'E']);
    is_integer || significant_digits(token) != significant_digits(&format!("{float:e}"))
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(['-', '.'], "").trim_matches('0').into()
}
