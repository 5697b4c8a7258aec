//! All keys here are dummies. Each test gives the whole environment, with instance metadata off, so nothing asks AWS.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::thread;

use futures_lite::future::block_on;
use reqsign_core::StaticEnv;

use super::*;

/// 2026-01-01T00:00:00Z.
const NOW: i64 = 1_767_225_600;

fn sign_with(variables: &[(&str, &str)], region: &str) -> anyhow::Result<(String, Duration)> {
    let variables = variables.iter().chain(&[("AWS_EC2_METADATA_DISABLED", "true")]);
    let envs = variables.map(|&(name, value)| (name.into(), value.into())).collect();
    block_on(sign(&context(StaticEnv { home_dir: None, envs }), region, Timestamp::from_second(NOW)?))
}

/// The URL up to its query, and each parameter but the signer's name, which is not signed.
fn parts_of(token: &str) -> BTreeSet<String> {
    let url = String::from_utf8(Base64UrlUnpadded::decode_vec(token).unwrap()).unwrap();
    url.split(['?', '&']).filter(|part| !part.starts_with("User-Agent=")).map(String::from).collect()
}

/// What AWS's own signer gives. `keys` are the id, the secret and any session token.
fn parts_by_aws(region: &str, keys: &[&str]) -> BTreeSet<String> {
    let signer = std::env::var_os("BATCHLING_MSK_SIGNER").expect("`tests/run msk-iam` installs AWS's signer");
    let mut python = Command::new("python3");
    python.env("PYTHONPATH", signer).env("AWS_EC2_METADATA_DISABLED", "true").arg("../../tests/clients/msk_token.py");
    let output = python.args([&NOW.to_string(), region]).args(keys).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    parts_of(str::from_utf8(&output.stdout).unwrap().trim())
}

#[test]
fn a_token_is_the_one_that_aws_makes_from_the_same_keys_and_time() {
    let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    for (region, keys) in [
        ("eu-west-1", &["DUMMYID", "dummy/secret+"][..]),
        ("us-east-2", &["DUMMYID2", "dummy", "dummy+session/token=="]),
    ] {
        let (token, life) = sign_with(&Vec::from_iter(names.into_iter().zip(keys.iter().copied())), region).unwrap();
        assert!(parts_of(&token).iter().any(|part| part.starts_with("X-Amz-Signature=")));
        assert_eq!((parts_of(&token), life), (parts_by_aws(region, keys), TOKEN_LIFE));
    }
}

#[test]
fn tokens_follow_a_containers_role_as_its_keys_rotate() {
    let rotations = [("FIRST", "2026-01-01T00:05:00Z", 300), ("SECOND", "2099-01-01T00:00:00Z", 900)];
    let agent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/keys", agent.local_addr().unwrap());
    thread::spawn(move || {
        for (id, expiry, _) in rotations {
            let (mut stream, _) = agent.accept().unwrap();
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            let keys =
                format!(r#"{{"AccessKeyId":"{id}","SecretAccessKey":"dummy","Token":"t","Expiration":"{expiry}"}}"#);
            write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{keys}", keys.len()).unwrap();
        }
    });
    for (id, _, seconds) in rotations {
        let (token, life) = sign_with(&[("AWS_CONTAINER_CREDENTIALS_FULL_URI", &url)], "eu-west-1").unwrap();
        assert_eq!((parts_of(&token), life.as_secs()), (parts_by_aws("eu-west-1", &[id, "dummy", "t"]), seconds));
    }
}

#[test]
fn without_keys_there_is_no_token() {
    assert!(sign_with(&[], "eu-west-1").unwrap_err().to_string().starts_with("no AWS keys were found"));
}
