//! A registry's URL, as `schema.registry.url` gives it. No error quotes it, because it may hold a password.

use percent_encoding::percent_decode_str;

pub(super) struct Url {
    /// The URL without its login, and with no slash at the end.
    pub base: String,
    /// `USER:PASSWORD`.
    pub login: Option<Vec<u8>>,
}

impl Url {
    /// Commas separate several. A comma that no scheme follows may be part of a password.
    pub fn list(mut text: &str) -> Result<Vec<Self>, &'static str> {
        let mut urls = Vec::new();
        while let Some((at, _)) = text.match_indices(',').find(|&(at, _)| scheme(&text[at + 1..]).is_some()) {
            urls.push(Self::parse(&text[..at])?);
            text = &text[at + 1..];
        }
        urls.push(Self::parse(text)?);
        Ok(urls)
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = match scheme(text) {
            Some(parts) => parts,
            None if text.contains("://") => return Err("the schema registry must be an https:// or http:// URL"),
            // kcat takes a host and a port alone.
            None => ("http", text.trim()),
        };
        let (login, address) = rest.rsplit_once('@').map_or((None, rest), |(login, address)| (Some(login), address));
        if address.contains(['?', '#', ',']) || login.is_some_and(|login| login.contains(['/', '?', '#'])) {
            return Err("the schema registry's URL is malformed; in a password, write / as %2F, ? as %3F and # as %23");
        }
        let base = format!("{scheme}://{}", address.trim_end_matches('/'));
        Ok(Self { base, login: login.map(|login| percent_decode_str(login).collect()) })
    }
}

fn scheme(text: &str) -> Option<(&'static str, &str)> {
    let (spelt, rest) = text.trim().split_once("://")?;
    Some((["http", "https"].into_iter().find(|scheme| scheme.eq_ignore_ascii_case(spelt))?, rest))
}
