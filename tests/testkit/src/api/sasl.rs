//! SaslHandshake and SaslAuthenticate, and the rule that nothing else is served without a session.

use super::{Answer, Call};
use crate::cluster::access::Accounts;
use anyhow::{Context, Result, bail, ensure};
use base64ct::{Base64, Encoding};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use kafka_protocol::{
    ResponseError,
    messages::{
        ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
    },
};
use sha2::{Sha256, Sha512};
use std::time::{Duration, SystemTime};

const ITERATIONS: u32 = 4096;

/// How far one connection has got with logging in.
#[derive(Default)]
pub(crate) struct Login {
    /// The mechanism of the login that is under way.
    mechanism: Option<String>,
    scram: Option<Challenge>,
    has_session: bool,
    ends: Option<SystemTime>,
    renewed: Option<SystemTime>,
}

/// A SCRAM exchange after its first round.
struct Challenge {
    user: String,
    nonce: String,
    /// The two messages so far, as both sides sign them.
    transcript: String,
}

enum Verdict {
    Continue(String),
    Accept(String),
    Refuse,
}

/// Whether the broker takes this request up. If not, it closes the connection.
pub(super) fn admits(call: &Call) -> bool {
    let Login { mechanism, has_session, ends, .. } = &call.connection.login;
    call.state.accounts.mechanisms.is_empty()
        || matches!(call.request.api, ApiKey::ApiVersions | ApiKey::SaslHandshake | ApiKey::SaslAuthenticate)
        || *has_session && mechanism.is_none() && ends.is_none_or(|end| call.request.at < end)
}

pub(super) fn handshake(call: &mut Call) -> Result<Answer> {
    let wanted = call.decode::<SaslHandshakeRequest>()?.mechanism.to_string();
    let (offered, now) = (call.state.accounts.mechanisms.clone(), call.request.at);
    let login = &mut call.connection.login;
    let too_soon = login.renewed.is_some_and(|last| now < last + Duration::from_secs(1));
    let code = if offered.is_empty() || too_soon {
        ResponseError::IllegalSaslState.code()
    } else if offered.contains(&wanted) {
        (login.mechanism, login.scram, login.renewed) = (Some(wanted), None, login.has_session.then_some(now));
        call.injected_code()
    } else {
        ResponseError::UnsupportedSaslMechanism.code()
    };
    let offered = offered.into_iter().map(Into::into).collect();
    call.encode(&SaslHandshakeResponse::default().with_error_code(code).with_mechanisms(offered)).map(Answer::Reply)
}

pub(super) fn authenticate(call: &mut Call) -> Result<Answer> {
    let message = String::from_utf8(call.decode::<SaslAuthenticateRequest>()?.auth_bytes.to_vec())?;
    let mut response = SaslAuthenticateResponse::default().with_error_code(call.injected_code());
    let (accounts, login) = (&mut call.state.accounts, &mut call.connection.login);
    let verdict = match login.mechanism.as_deref().context("SaslAuthenticate with no handshake")? {
        "PLAIN" => plain(accounts, &message)?,
        "OAUTHBEARER" => bearer(accounts, &message)?,
        "SCRAM-SHA-256" => scram::<Sha256>(accounts, &mut login.scram, &message)?,
        "SCRAM-SHA-512" => scram::<Sha512>(accounts, &mut login.scram, &message)?,
        other => bail!("the test kit cannot speak {other}"),
    };
    match verdict {
        Verdict::Continue(reply) => response.auth_bytes = reply.into(),
        Verdict::Accept(reply) if !accounts.refuses_all => {
            let ends = accounts.session_lifetime.map(|lifetime| call.request.at + lifetime);
            (login.mechanism, login.has_session, login.ends) = (None, true, ends);
            response.auth_bytes = reply.into();
            response.session_lifetime_ms = accounts.session_lifetime.unwrap_or_default().as_millis() as i64;
        }
        Verdict::Accept(_) | Verdict::Refuse => {
            response.error_code = ResponseError::SaslAuthenticationFailed.code();
            // A broker's words can be long, and can quote secrets.
            response.error_message = Some(format!("Authentication failed for {message:.2000}").into());
        }
    }
    call.encode(&response).map(Answer::Reply)
}

fn plain(accounts: &Accounts, message: &str) -> Result<Verdict> {
    let ["", user, password] = message.split('\0').collect::<Vec<_>>()[..] else { bail!("a bad PLAIN message") };
    let is_known = accounts.passwords.get(user).is_some_and(|known| known == password);
    Ok(if is_known { Verdict::Accept(String::new()) } else { Verdict::Refuse })
}

fn bearer(accounts: &Accounts, message: &str) -> Result<Verdict> {
    let fields = message.strip_prefix("n,,\x01auth=Bearer ").and_then(|rest| rest.strip_suffix("\x01\x01"));
    let token = fields.and_then(|fields| fields.split('\x01').next()).context("a bad OAUTHBEARER message")?;
    Ok(match accounts.tokens.iter().any(|known| known == token) {
        true => Verdict::Accept(String::new()),
        false => Verdict::Continue(r#"{"status":"invalid_token"}"#.into()),
    })
}

fn scram<H: EagerHash>(accounts: &mut Accounts, challenge: &mut Option<Challenge>, message: &str) -> Result<Verdict> {
    let Some(Challenge { user, nonce, transcript }) = challenge.take() else {
        let bare = message.strip_prefix("n,,").context("a bad SCRAM header")?;
        let (user, nonce) = bare.strip_prefix("n=").and_then(|rest| rest.split_once(",r=")).context("no SCRAM user")?;
        let (user, nonce) = (user.replace("=2C", ",").replace("=3D", "="), format!("{nonce}from-the-broker"));
        let reply = format!("r={nonce},s={},i={ITERATIONS}", Base64::encode_string(user.as_bytes()));
        *challenge = Some(Challenge { user, nonce, transcript: format!("{bare},{reply}") });
        return Ok(Verdict::Continue(accounts.tamper(reply)));
    };
    let (unproven, proof) = message.split_once(",p=").context("no SCRAM proof")?;
    ensure!(unproven == format!("c=biws,r={nonce}"), "a SCRAM nonce has changed");
    let Some(password) = accounts.passwords.get(&user) else { return Ok(Verdict::Refuse) };
    let len = <H as sha2::Digest>::output_size();
    // Each user's salt is their name.
    let salted = accounts.salted.entry((user.clone(), password.clone(), len)).or_insert_with(|| {
        let mut salted = vec![0; len];
        pbkdf2::pbkdf2_hmac::<H>(password.as_bytes(), user.as_bytes(), ITERATIONS, &mut salted);
        salted
    });
    let transcript = format!("{transcript},{unproven}");
    let client_key = hmac::<H>(salted, "Client Key");
    let signature = hmac::<H>(&H::digest(&client_key), &transcript);
    if !Base64::decode_vec(proof)?.into_iter().eq(client_key.iter().zip(signature).map(|(key, byte)| key ^ byte)) {
        return Ok(Verdict::Refuse);
    }
    let signature = Base64::encode_string(&hmac::<H>(&hmac::<H>(salted, "Server Key"), &transcript));
    Ok(Verdict::Accept(accounts.tamper(format!("v={signature}"))))
}

fn hmac<H: EagerHash>(key: &[u8], message: &str) -> Vec<u8> {
    let mac = Hmac::<H>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(message).finalize().into_bytes().to_vec()
}
