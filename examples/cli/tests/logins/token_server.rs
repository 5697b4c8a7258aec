//! A token endpoint on loopback, with the self-signed certificate `self.pem`.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::UNIX_EPOCH;

use base64ct::{Base64, Base64UrlUnpadded, Encoding};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use crate::path;

pub struct TokenServer {
    pub url: String,
    /// Each request's `ID:SECRET`, and its form.
    requests: Arc<Mutex<Vec<(String, String)>>>,
}

impl TokenServer {
    /// Gives the holder of `account`, which is `ID:SECRET`, tokens that live so many `seconds`.
    pub fn start(account: &'static str, seconds: u64) -> Self {
        let chain = vec![CertificateDer::from_pem_file(path("self.pem")).unwrap()];
        let builder = ServerConfig::builder_with_provider(batchling_security::provider());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let key = PrivateKeyDer::from_pem_file(path("self.key")).unwrap();
        let config = Arc::new(builder.with_single_cert(chain, key).unwrap());
        let (listener, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(Vec::new())));
        let (url, seen) =
            (format!("https://localhost:{}/token", listener.local_addr().unwrap().port()), requests.clone());
        thread::spawn(move || {
            for tcp in listener.incoming().flatten() {
                let mut stream = StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), tcp);
                let Ok((login, form)) = read_request(&mut stream) else { continue };
                let (status, body) = match login == account {
                    true => ("200 OK", grant(&form, seconds)),
                    false => ("401 Unauthorized", json!({"error": "invalid_client", "error_description": login})),
                };
                seen.lock().unwrap().push((login, form));
                let body = body.to_string();
                _ = write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
            }
        });
        Self { url, requests }
    }

    pub fn requests(&self) -> Vec<(String, String)> {
        self.requests.lock().unwrap().clone()
    }
}

fn read_request(stream: impl Read) -> io::Result<(String, String)> {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = head.collect::<io::Result<Vec<_>>>()?;
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).ok_or(io::ErrorKind::InvalidData);
    let login = Base64::decode_vec(header("authorization: Basic ")?).unwrap();
    let form = io::read_to_string(reader.take(header("content-length: ")?.parse().unwrap()))?;
    assert_eq!(head[0], "POST /token HTTP/1.1");
    Ok((String::from_utf8(login).unwrap(), form))
}

/// An unsigned JWT with the scope that was asked for.
fn grant(form: &str, seconds: u64) -> serde_json::Value {
    let scope = form.split_once("&scope=").map_or("none", |(_, scope)| scope);
    let claims = json!({"sub": "gateway", "scope": scope, "exp": UNIX_EPOCH.elapsed().unwrap().as_secs() + seconds});
    let [header, claims] =
        [json!({"alg": "none"}), claims].map(|it| Base64UrlUnpadded::encode_string(it.to_string().as_bytes()));
    json!({"access_token": format!("{header}.{claims}."), "token_type": "Bearer", "expires_in": seconds})
}
