//! A schema registry on loopback, which gives the replies that a test has set.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use base64ct::{Base64, Encoding};
use batchling_security::Identity;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// By path. The last reply to a path is repeated.
    replies: BTreeMap<String, Vec<(String, String)>>,
    authorization: Option<String>,
    requests: Vec<String>,
}

impl Server {
    pub fn start() -> Self {
        Self::serve(None)
    }

    pub fn with_tls(identity: &Identity) -> Self {
        let chain = CertificateDer::pem_slice_iter(identity.chain.as_bytes()).flatten().collect();
        let builder = ServerConfig::builder_with_provider(batchling_security::provider());
        let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
        Self::serve(Some(Arc::new(builder.with_single_cert(chain, key).unwrap())))
    }

    fn serve(tls: Option<Arc<ServerConfig>>) -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let url = format!("http{}://{}", if tls.is_some() { "s" } else { "" }, listener.local_addr().unwrap());
        let shared = state.clone();
        thread::spawn(move || {
            for tcp in listener.incoming().flatten() {
                match &tls {
                    Some(tls) => answer(StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), tcp), &shared),
                    None => answer(tcp, &shared),
                }
            }
        });
        Self { url, state }
    }

    /// Adds a subject's one version. Each reference is named as its subject.
    pub fn add(&self, id: u32, subject: &str, kind: &str, schema: Value, references: &[&str]) -> &Self {
        let references = Vec::from_iter(references.iter().map(|it| json!({"name": it, "subject": it, "version": 1})));
        let mut reply = json!({"id": id, "schema": schema.to_string(), "references": references});
        if kind != "AVRO" {
            reply["schemaType"] = kind.into();
        }
        let versions = format!("/subjects/{}/versions", subject.replace('/', "%2F").replace(':', "%3A"));
        for path in [format!("/schemas/ids/{id}"), format!("{versions}/1"), format!("{versions}/latest")] {
            self.reply(&path, "200 OK", &reply.to_string());
        }
        self
    }

    pub fn reply(&self, path: &str, status: &str, body: &str) -> &Self {
        self.state.lock().unwrap().replies.entry(path.into()).or_default().push((status.into(), body.into()));
        self
    }

    pub fn require_login(&self, login: &str) {
        self.require(&format!("Basic {}", Base64::encode_string(login.as_bytes())));
    }

    pub fn require(&self, authorization: &str) {
        self.state.lock().unwrap().authorization = Some(authorization.into());
    }

    /// The paths that have been asked for.
    pub fn requests(&self) -> Vec<String> {
        self.state.lock().unwrap().requests.clone()
    }
}

fn answer(mut stream: impl Read + Write, state: &Mutex<State>) {
    let head = BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let (head, mut state) = (Vec::from_iter(head), state.lock().unwrap());
    let Some(path) = head.first().and_then(|line| line.strip_prefix("GET ")?.split(' ').next()) else { return };
    let given = head.iter().find_map(|line| line.strip_prefix("authorization: "));
    state.requests.push(path.into());
    let is_allowed = given == state.authorization.as_deref();
    let (status, body) = match state.replies.get_mut(path) {
        _ if !is_allowed => {
            ("401 Unauthorized".into(), json!({"message": "the password hunter3 is wrong"}).to_string())
        }
        Some(replies) if replies.len() > 1 => replies.remove(0),
        Some(replies) => replies[0].clone(),
        None if path.starts_with("/s") => ("404 Not Found".into(), json!({"error_code": 40403}).to_string()),
        None => ("404 Not Found".into(), json!({"error_code": 404}).to_string()),
    };
    _ = stream.write_all(format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
}
