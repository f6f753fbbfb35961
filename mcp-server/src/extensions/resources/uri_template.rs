//! Reading the variables of an RFC 6570 template back out of a URI.
//!
//! The RFC only says how to fill a template in. Three of its forms can be undone without guessing:
//! `{name}`, `{+name}`, and a final `{?name,name}`.

use std::sync::OnceLock;

use mcpbelt_core::JsonObject;
use percent_encoding::percent_decode_str;
use regex_lite::Regex;

#[derive(Clone)]
pub(crate) struct UriTemplate {
    pattern: String,
    compiled: OnceLock<Option<Regex>>,
    /// The variable of each group, in order. One more group holds the query.
    names: Vec<String>,
    query_names: Vec<String>,
    /// How much of the template is not variables.
    pub(super) fixed_length: usize,
}

impl UriTemplate {
    pub(super) fn parse(template: &str) -> Result<Self, String> {
        let (mut pattern, mut names, mut query_names) = ("^".to_owned(), Vec::new(), Vec::new());
        let (mut rest, mut fixed_length) = (template, 0);
        while let Some((fixed, after)) = rest.split_once('{') {
            let (expression, after) =
                after.split_once('}').ok_or("has a `{` that is not closed")?;
            pattern += &regex_lite::escape(fixed);
            match expression.split_at_checked(1) {
                Some(("?", list)) if after.is_empty() => {
                    query_names = list.split(',').map(str::to_owned).collect();
                    pattern += r"(?:\?([^#]*))?";
                }
                Some(("+", name)) => {
                    names.push(name.to_owned());
                    pattern += "(.+?)";
                }
                _ => {
                    names.push(expression.to_owned());
                    pattern += "([^/?#]+)";
                }
            }
            (rest, fixed_length) = (after, fixed_length + fixed.len());
        }
        let is_name = |name: &&String| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if let Some(bad) = names.iter().chain(&query_names).find(|name| !is_name(name)) {
            return Err(format!("has `{bad}`; use {{name}}, {{+name}} or a final {{?name,name}}"));
        }
        pattern += &format!("{}$", regex_lite::escape(rest));
        fixed_length += rest.len();
        Ok(Self { pattern, compiled: OnceLock::new(), names, query_names, fixed_length })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().chain(&self.query_names).map(String::as_str)
    }

    /// The variables, if `uri` fits.
    pub(crate) fn variables(&self, uri: &str) -> Option<JsonObject> {
        let regex = self.compiled.get_or_init(|| Regex::new(&self.pattern).ok());
        let groups = regex.as_ref()?.captures(uri)?;
        let mut groups = groups.iter().skip(1).map(|group| group.map_or("", |text| text.as_str()));
        let mut pairs: Vec<(&str, &str)> =
            self.names.iter().map(String::as_str).zip(groups.by_ref()).collect();
        let query = groups.next().unwrap_or_default().split('&').filter_map(|p| p.split_once('='));
        pairs.extend(query.filter(|(name, _)| self.query_names.iter().any(|known| known == name)));
        let decode = |(name, value): (&str, &str)| {
            Some((name.to_owned(), percent_decode_str(value).decode_utf8().ok()?.into()))
        };
        pairs.into_iter().map(decode).collect()
    }
}

/// Whether a value could lead out of a folder that it is joined to, on any platform.
pub(super) fn could_leave_a_folder(value: &str) -> bool {
    const SLASHES: [char; 2] = ['/', '\\'];
    let is_on_a_drive = match value.as_bytes() {
        // Only to Windows is `C:name` a path, and elsewhere it is a likely key.
        [letter, b':', rest @ ..] if letter.is_ascii_alphabetic() => {
            cfg!(windows) || matches!(rest, [b'/' | b'\\', ..])
        }
        _ => false,
    };
    // Windows drops the spaces that end a name, and URL parsers drop tabs and line ends anywhere.
    let is_parent = |segment: &str| segment.chars().filter(|it| !it.is_whitespace()).eq(['.', '.']);
    value.starts_with(SLASHES)
        || is_on_a_drive
        || value.contains('\0')
        || value.split(SLASHES).any(is_parent)
}
