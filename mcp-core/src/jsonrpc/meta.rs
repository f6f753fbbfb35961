//! Reading a request's `_meta`. Every request names its client there, so that member is read straight
//! into its type, and not by way of a tree as the others are.

use std::{fmt, iter};

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::RequestMeta;
use crate::read::{Key, ReadError, Record};

const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";

pub(super) struct IncomingMeta(pub(super) Box<RequestMeta>);

impl<'de> Deserialize<'de> for IncomingMeta {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MetaVisitor)
    }
}

struct MetaVisitor;

impl<'de> Visitor<'de> for MetaVisitor {
    type Value = IncomingMeta;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<IncomingMeta, A::Error> {
        let (mut client_info, mut failure) = (None, None);
        let mut next_other = || {
            while let Some(Key(key)) = map.next_key()? {
                if key != CLIENT_INFO {
                    return Ok(Some((key, map.next_value()?)));
                }
                if client_info.replace(map.next_value()?).is_some() {
                    return Err(A::Error::duplicate_field(CLIENT_INFO));
                }
            }
            Ok(None)
        };
        let mut others = iter::from_fn(|| next_other().map_err(|it| failure = Some(it)).ok()?);
        let meta = RequestMeta::from_members(&mut others).map(Box::new);
        let mut meta = failure.map_or_else(|| meta.map_err(ReadError::for_serde), Err)?;
        meta.client_info = client_info.flatten();
        Ok(IncomingMeta(meta))
    }
}
