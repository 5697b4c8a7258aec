//! The `ssl.` properties: whom to trust, and the client's own certificate.

use std::path::Path;
use std::{fs, io};

use super::entry::Entry;
use super::{Properties, PropertyError, file};
use crate::Tls;
use crate::tls::Store;

pub(super) fn tls(properties: &Properties) -> Result<Tls, PropertyError> {
    if let Some(entry) = properties.entry("enable.ssl.certificate.verification")
        && !entry.flag()?
    {
        return Err(entry.error("certificates are always verified; give the broker's CA in ssl.ca.location"));
    }
    if let Some(entry) = properties.text("ssl.enabled.protocols")
        && !entry.value.split(',').any(|version| version.trim().eq_ignore_ascii_case("TLSv1.2"))
    {
        return Err(entry.error("TLSv1.2 and TLSv1.3 are both on offer, and the broker picks the newer that it has"));
    }
    let tls = identify(trust(properties)?, properties)?;
    // Java turns the check of the name off with an empty value, and librdkafka with `none`.
    Ok(match properties.entry("ssl.endpoint.identification.algorithm") {
        Some(entry) if entry.value.is_empty() || !entry.choice(&[("https", true), ("none", false)])? => {
            tls.danger_accept_any_name()
        }
        _ => tls,
    })
}

fn trust(properties: &Properties) -> Result<Tls, PropertyError> {
    let source = one_of(properties, &["ssl.truststore.certificates", "ssl.truststore.location"])?;
    match source.filter(|entry| entry.value != "probe") {
        Some(entry) => {
            let store = store(entry)?.with_passwords(password(properties, "ssl.truststore.password"), None);
            Tls::trusting_store(&store).map_err(|error| entry.error(error))
        }
        None => Tls::system_roots().map_err(|error| PropertyError(error.to_string())),
    }
}

fn identify(tls: Tls, properties: &Properties) -> Result<Tls, PropertyError> {
    let chain =
        one_of(properties, &["ssl.keystore.certificate.chain", "ssl.certificate.location", "ssl.keystore.location"])?;
    let key = one_of(properties, &["ssl.keystore.key", "ssl.key.location", "ssl.keystore.location"])?;
    let open = |entry| {
        let [of_store, of_key] = ["ssl.keystore.password", "ssl.key.password"].map(|name| password(properties, name));
        store(entry).map(|store| store.with_passwords(of_store, of_key))
    };
    match (chain, key) {
        (None, None) => Ok(tls),
        (Some(chain), Some(key)) if chain.name == key.name => tls.client_in(&open(key)?).map_err(|it| key.error(it)),
        (Some(chain), Some(key)) => tls.client(&open(chain)?, &open(key)?).map_err(|error| key.error(error)),
        (Some(chain), None) => {
            Err(chain.error("a client certificate needs its key: ssl.key.location or ssl.keystore.key"))
        }
        (None, Some(key)) => {
            Err(key.error("a key needs its certificate: ssl.certificate.location or ssl.keystore.certificate.chain"))
        }
    }
}

fn one_of<'a>(properties: &'a Properties, names: &[&str]) -> Result<Option<&'a Entry>, PropertyError> {
    let mut set = names.iter().filter_map(|name| properties.text(name));
    match (set.next(), set.next()) {
        (Some(first), Some(second)) => Err(second.error(format_args!("{} is set too; keep one of them", first.name))),
        (only, _) => Ok(only),
    }
}

fn password<'a>(properties: &'a Properties, name: &str) -> Option<&'a str> {
    properties.text(name).map(|entry| entry.value.as_str())
}

/// The store that an entry holds, or names.
fn store<'a>(entry: &Entry) -> Result<Store<'a>, PropertyError> {
    if !entry.name.to_ascii_lowercase().ends_with(".location") {
        return Ok(Store::new("the text", entry.value.as_bytes()));
    }
    // A key that was pasted in place of its path has no dot, and does not start with a slash.
    let is_path = entry.value.contains('.') || entry.value.starts_with('/');
    let name = if is_path && !entry.value.contains("-----") { &entry.value } else { "the file" };
    let bytes =
        read(Path::new(&entry.value)).map_err(|error| entry.error(format_args!("cannot read {name}: {error}")))?;
    Ok(Store::new(name, bytes))
}

/// Reads a file or, as librdkafka does for CAs, the PEM files of a folder.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    if !path.is_dir() {
        return file::read(path);
    }
    let files = fs::read_dir(path)?.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
    let is_pem = |bytes: &Vec<u8>| bytes.windows(10).any(|window| window == b"-----BEGIN");
    Ok(files.filter_map(|path| file::read(&path).ok()).filter(is_pem).flatten().collect())
}
