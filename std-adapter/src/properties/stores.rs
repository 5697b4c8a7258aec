//! The `ssl.` properties: whom to trust, and the client's own certificate.

use std::path::Path;
use std::{fs, io};

use super::entry::Entry;
use super::{Properties, PropertyError, file};
use crate::Tls;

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
        Some(entry) => Tls::ca_pem(pem(entry, properties)?).map_err(|error| entry.error(error)),
        None => Tls::system_roots().map_err(|error| PropertyError(error.to_string())),
    }
}

fn identify(tls: Tls, properties: &Properties) -> Result<Tls, PropertyError> {
    let chain =
        one_of(properties, &["ssl.keystore.certificate.chain", "ssl.certificate.location", "ssl.keystore.location"])?;
    let key = one_of(properties, &["ssl.keystore.key", "ssl.key.location", "ssl.keystore.location"])?;
    match (chain, key) {
        (None, None) => Ok(tls),
        (Some(chain), Some(key)) => {
            tls.client_pem(pem(chain, properties)?, pem(key, properties)?).map_err(|error| key.error(error))
        }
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

/// The PEM that an entry holds, or names.
fn pem(entry: &Entry, properties: &Properties) -> Result<Vec<u8>, PropertyError> {
    let name = entry.name.to_ascii_lowercase();
    if !name.ends_with(".location") {
        return Ok(entry.value.clone().into_bytes());
    }
    // A key that was pasted in place of its path has no dot, and does not start with a slash.
    let is_path = entry.value.contains('.') || entry.value.starts_with('/');
    let path = if is_path && !entry.value.contains("-----") { &entry.value } else { "FILE" };
    let is_declared = |kind| properties.text(kind).is_some_and(|kind| !kind.value.eq_ignore_ascii_case("PEM"));
    let (is_java, advice) = match name.as_str() {
        "ssl.truststore.location" => (
            is_declared("ssl.truststore.type"),
            format!(
                "`keytool -list -rfc -keystore {path} > ca.pem`, or remove it if a public CA signed for the brokers"
            ),
        ),
        "ssl.keystore.location" => (
            is_declared("ssl.keystore.type"),
            format!(
                "`openssl pkcs12 -nodes -in {path} -out client.pem` or, if it is JKS, `keytool -importkeystore \
                 -srckeystore {path} -destkeystore new.p12 && openssl pkcs12 -nodes -in new.p12 -out client.pem`"
            ),
        ),
        _ => (false, format!("`openssl x509 -inform der -in {path}` or, for a key, `openssl pkey`")),
    };
    let is_java = is_java || [".jks", ".p12", ".pfx"].iter().any(|end| path.to_ascii_lowercase().ends_with(end));
    match read(Path::new(&entry.value)) {
        Ok(bytes) if bytes.windows(10).any(|window| window == b"-----BEGIN") => Ok(bytes),
        Err(error) if !is_java => Err(entry.error(format_args!("cannot read {path}: {error}"))),
        _ => Err(entry.error(format_args!("only PEM is read, not JKS, PKCS12 or DER; convert the file with {advice}"))),
    }
}

/// Reads a file or, as librdkafka does for CAs, the files of a folder.
fn read(path: &Path) -> io::Result<Vec<u8>> {
    if !path.is_dir() {
        return file::read(path);
    }
    let files = fs::read_dir(path)?.flatten().map(|entry| entry.path()).filter(|path| path.is_file());
    Ok(files.filter_map(|path| file::read(&path).ok()).flatten().collect())
}
