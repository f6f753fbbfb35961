//! Roots: the folders that a client works in. Deprecated by revision 2026-07-28.

use crate::JsonObject;

object! {
    /// Asks the client for its roots.
    #[deprecated = "revision 2026-07-28 deprecates roots: take paths as arguments or settings"]
    #[derive(Default)]
    pub struct ListRootsRequest {
        optional {
            /// Holds nothing but `_meta`.
            params: JsonObject,
        }
    }

    /// The client's roots.
    #[deprecated = "revision 2026-07-28 deprecates roots: take paths as arguments or settings"]
    pub struct ListRootsResult {
        required {
            /// The roots.
            roots: Vec<Root>,
        }
    }

    /// A folder or file that the client works in.
    #[deprecated = "revision 2026-07-28 deprecates roots: take paths as arguments or settings"]
    pub struct Root {
        required {
            /// Its `file://` URI.
            uri: String,
        }
        optional {
            /// The name for people.
            name: String,
            /// Its metadata.
            meta as "_meta": JsonObject,
        }
    }
}
