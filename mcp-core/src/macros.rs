//! The two shapes that nearly every wire type has, so that each follows the same rules.

/// Declares JSON objects of the protocol.
///
/// Each gets camel-case keys (or the one given by `as`), a `new` that takes the required fields,
/// a setter for each optional one, and an `extra` map that keeps the fields we do not know.
/// `#[mend(…)]` calls a method of a field's [`Member`](crate::shape::Member), for how it is mended.
/// An optional field that is `null` reads as absent, unless it is declared `or null`.
macro_rules! object {
    ($(
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $(required {$(
                $(#[doc = $required_doc:literal])*
                $(#[mend($($required_mend:tt)*)])?
                $required:ident $(as $required_key:literal)?: $required_type:ty,
            )*})?
            $(optional {$(
                $(#[doc = $optional_doc:literal])*
                $(#[mend($($optional_mend:tt)*)])?
                $optional:ident $(as $optional_key:literal)? $(or $null:ident)?: $optional_type:ty,
            )*})?
        }
    )*) => {$(
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq, serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct $name {
            $($(
                $(#[doc = $required_doc])*
                $(#[serde(rename = $required_key)])?
                pub $required: $required_type,
            )*)?
            $($(
                $(#[doc = $optional_doc])*
                $(#[serde(rename = $optional_key)])?
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $optional: Option<$optional_type>,
            )*)?
            /// Fields that this revision does not define, kept as they came.
            #[serde(flatten)]
            pub extra: $crate::JsonObject,
        }

        impl $name {
            /// Makes one from its required fields.
            pub fn new($($($required: impl Into<$required_type>),*)?) -> Self {
                Self {
                    $($($required: $required.into(),)*)?
                    $($($optional: None,)*)?
                    extra: $crate::JsonObject::new(),
                }
            }

            $($(
                $(#[doc = $optional_doc])*
                #[must_use]
                pub fn $optional(mut self, value: impl Into<$optional_type>) -> Self {
                    self.$optional = Some(value.into());
                    self
                }
            )*)?
        }

        impl $crate::shape::Shaped for $name {
            const SHAPE: $crate::shape::Shape = $crate::shape::Shape::Record(&[
                $($(
                    member!(Required, key!($required $($required_key)?), $required_type)
                    $(.$($required_mend)*)?,
                )*)?
                $($(
                    member!(Optional, key!($optional $($optional_key)?), $optional_type)
                    $(.$($optional_mend)*)?,
                )*)?
            ]);
        }

        impl $crate::read::FromJson for $name {
            fn from_json(value: serde_json::Value) -> Result<Self, $crate::read::ReadError> {
                $crate::read::Record::from_members(&mut $crate::read::members(value)?)
            }
        }

        impl $crate::read::Record for $name {
            fn from_members(members: $crate::read::Members) -> Result<Self, $crate::read::ReadError> {
                $($(let mut $required = None;)*)?
                $($(let mut $optional = None;)*)?
                let mut extra = $crate::JsonObject::new();
                for (name, value) in members {
                    $($(
                        let key = key!($required $($required_key)?);
                        if name == key {
                            $crate::read::fill(&mut $required, key, value)?;
                            continue;
                        }
                    )*)?
                    $($(
                        let key = key!($optional $($optional_key)?);
                        if name == key {
                            if takes_null!($($null)?) || !value.is_null() {
                                $crate::read::fill(&mut $optional, key, value)?;
                            }
                            continue;
                        }
                    )*)?
                    extra.insert(name.into_owned(), value);
                }
                Ok(Self {
                    $($(
                        $required: $required
                            .or_else(<$required_type as $crate::read::FromJson>::absent)
                            .ok_or_else(|| $crate::read::missing(key!($required $($required_key)?)))?,
                    )*)?
                    $($($optional,)*)?
                    extra,
                })
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_map($crate::read::RecordVisitor(std::marker::PhantomData))
            }
        }
    )*};
}

macro_rules! key {
    ($field:ident $key:literal) => {
        $key
    };
    ($field:ident) => {{
        const NAME: &$crate::shape::CamelCase = &$crate::shape::CamelCase::of(stringify!($field));
        const { NAME.as_str() }
    }};
}

macro_rules! takes_null {
    () => {
        false
    };
    (null) => {
        true
    };
}

macro_rules! member {
    ($presence:ident, $key:expr, $type:ty) => {
        $crate::shape::Member::new::<$type>($key, $crate::shape::Presence::$presence)
    };
}

/// Declares a union whose member is named by one key.
///
/// The tag alone picks the variant, so a bad field is an error and never another variant. A tag
/// that we do not know becomes `Other`. serde's own tagged enums are not used for reading, since
/// they lose floats once any crate turns on serde_json's `arbitrary_precision`.
macro_rules! tagged {
    (
        $(#[$attribute:meta])*
        pub enum $name:ident by $key:literal {$(
            $(#[$variant_attribute:meta])*
            $tag:literal => $variant:ident($type:ty),
        )*}
    ) => {
        $(#[$attribute])*
        #[derive(Debug, Clone, PartialEq, serde::Serialize)]
        #[serde(tag = $key)]
        #[non_exhaustive]
        pub enum $name {
            $(
                $(#[$variant_attribute])*
                #[serde(rename = $tag)]
                $variant($type),
            )*
            /// A kind that this revision does not define, kept whole.
            #[serde(untagged)]
            Other($crate::JsonObject),
        }

        impl $crate::shape::Shaped for $name {
            const SHAPE: $crate::shape::Shape =
                $crate::shape::Shape::Union(|value| match value[$key].as_str() {
                    $(Some($tag) => <$type as $crate::shape::Shaped>::SHAPE,)*
                    Some(_) => $crate::shape::Shape::Object,
                    None => $crate::shape::Shape::NEVER,
                });
        }

        impl $crate::read::FromJson for $name {
            fn from_json(value: serde_json::Value) -> Result<Self, $crate::read::ReadError> {
                let mut object: $crate::JsonObject = $crate::read::FromJson::from_json(value)?;
                match object.get($key).and_then(serde_json::Value::as_str) {
                    $(Some($tag) => {
                        object.remove($key);
                        $crate::read::FromJson::from_json(object.into()).map(Self::$variant)
                    })*
                    Some(_) => Ok(Self::Other(object)),
                    None => Err($crate::read::missing($key)),
                }
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::read::deserialize_whole(deserializer)
            }
        }
    };
}
