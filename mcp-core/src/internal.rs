//! What mcpbelt's own crates share, and ask for by this crate's exact version. It is no part of
//! the API, and may change in any release. The same goes for the methods that the docs hide.

#[cfg(feature = "policy")]
pub use crate::access::parse_key_file;
pub use crate::access::{
    Action, Decision, Item, Pattern, Rate, Verdict, approval_prompt, without_secrets,
};
pub use crate::address::AddressScope;
pub use crate::budget::SMALL;
pub use crate::json::from_text;
pub use crate::jsonrpc::split_batch;
pub use crate::mend::{
    Mending, drop_unusable_items, mend_from_client, mend_question, mend_result, mend_webhook,
    objects_in,
};
pub use crate::method::{
    is_about_events, is_cacheable, is_subscription, may_become_task, may_require_input,
    name_parameter,
};
pub use crate::one_thread::on_one_thread;
pub use crate::opaque_debug;
pub use crate::schema::{
    DropNulls, InvalidSchema, RemovedPattern, Validator, Violation, Violations, is_costly_to_check,
    narrow_whole_numbers, value_count,
};
#[cfg(feature = "validation")]
pub use crate::schema::{can_run_pattern, retain_patterns};
#[cfg(feature = "skills")]
pub use crate::skills::{
    frontmatter::{check_frontmatter, differing_fields, frontmatter_warnings},
    rules::{check_skill_size, skill_path, skill_uri},
};

pub mod cards {
    pub use crate::cards::*;
}

pub mod legacy {
    pub use crate::legacy::*;
}

pub mod trace {
    pub use crate::trace::*;
}

/// Implements `Debug` with the name alone, for a type that holds closures or secrets.
#[doc(hidden)]
#[macro_export]
macro_rules! opaque_debug {
    ($name:ident $(<$($parameter:tt),*>)?) => {
        impl $(<$($parameter),*>)? std::fmt::Debug for $name $(<$($parameter),*>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}
