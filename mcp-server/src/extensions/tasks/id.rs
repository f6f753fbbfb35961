//! A task's id: in hexadecimal, a time and 128 bits that cannot be guessed. One that a request
//! follows ends with its call's fingerprint too, so that the id alone leads to its attendance.

use sha2::{Digest, Sha256};

use crate::base::Runtime;
use crate::replay::Seed;

const DIGITS: usize = 40;
const FINGERPRINT_DIGITS: usize = 16;

/// The time keeps new rows together in the store's indexes, so that a write costs the same however
/// many tasks there are.
pub(super) fn new_id(runtime: &dyn Runtime, seed: Option<&Seed>) -> String {
    let (seconds, bits) = match seed {
        Some(Seed { seconds, secret }) => (*seconds, hash("task id", secret)),
        None => (runtime.since_epoch().as_secs(), runtime.random()),
    };
    format!("{:08x}{:032x}", seconds as u32, u128::from_be_bytes(bits))
}

/// `call` is a digest of all that a retry has in common with its first try.
pub(super) fn new_fingerprint(call: &str) -> String {
    format!("{:016x}", u64::from_be_bytes(hash("fingerprint", call)))
}

fn hash<const N: usize>(purpose: &str, text: &str) -> [u8; N] {
    let hash = Sha256::new_with_prefix(purpose).chain_update(text).finalize();
    std::array::from_fn(|at| hash[at])
}

pub(super) fn fingerprint_in(id: &str) -> Option<&str> {
    id.get(DIGITS..).filter(|rest| rest.len() == FINGERPRINT_DIGITS)
}

/// Whether this could be an id. Nothing else is looked up.
pub(super) fn is_id(text: &str) -> bool {
    (text.len() == DIGITS || fingerprint_in(text).is_some())
        && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}
