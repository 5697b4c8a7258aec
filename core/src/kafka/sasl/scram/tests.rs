use alloc::string::String;

use super::*;
use crate::kafka::sasl::Message;

// The example in section 3 of RFC 7677.
const NONCE: &str = "rOprNGfwEbeRWgbNEkqO";
const CHALLENGE: &str = "r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096";
const FINAL: &str = "c=biws,r=rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0,p=";
const ACCOUNT: Account<'_> = Account { user: b"user", password: b"pencil" };

fn scram(sasl: Sasl) -> Scram {
    let Mechanism::Scram(scram) = sasl.mechanism else { unreachable!() };
    scram
}

fn text(message: Message<'_>) -> String {
    let mut text = String::new();
    message(&mut |bytes| text.push_str(str::from_utf8(bytes).unwrap()));
    text
}

fn hear(exchange: &mut Exchange, message: &str) {
    exchange.listen();
    message.bytes().for_each(|byte| exchange.hear(byte).unwrap());
}

/// Answers `challenge`, and gives how many slices that took.
fn answer(scram: &Scram, salted: &mut SaltedPassword, challenge: &str) -> (Exchange, u32) {
    let mut exchange = Exchange { nonce: NONCE.as_bytes().try_into().unwrap(), ..Exchange::default() };
    hear(&mut exchange, challenge);
    exchange.check_challenge(scram).unwrap();
    let slices = (1..).find(|_| exchange.work(scram, ACCOUNT, salted).unwrap()).unwrap();
    (exchange, slices)
}

fn check(sasl: Sasl, proof: &str, signature: &str) {
    let scram = scram(sasl);
    let (mut exchange, _) = answer(&scram, &mut SaltedPassword::default(), CHALLENGE);
    assert_eq!(text(&|sink| exchange.tell_first(ACCOUNT, sink)), "n,,n=user,r=rOprNGfwEbeRWgbNEkqO");
    assert_eq!(text(&|sink| exchange.tell_final(sink)), [FINAL, proof].concat());
    hear(&mut exchange, signature);
    assert_eq!(exchange.check_signature(), Ok(()));
    for false_one in ["", "v=", &signature[..42], &signature.replace('4', "5"), &signature.replace("v=", "w=")] {
        hear(&mut exchange, false_one);
        assert_eq!(exchange.check_signature(), Err(Cause::Sasl(SaslFailure::Impostor)), "{false_one}");
    }
}

#[test]
fn sha_256_gives_the_exchange_of_rfc_7677() {
    let proof = "dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=";
    check(Sasl::scram_sha_256("user", "pencil", |_| false), proof, "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=");
}

/// No RFC has an example for SHA-512. These values are from Python's `hashlib`, for the same inputs.
#[test]
fn sha_512_gives_what_another_implementation_does() {
    let proof = "gMGXRcevScNtxZ6/8lQYpGtnsNAc3mGcmNomv+xnoOMw+3R2xNJdMNnzMlTN8PPC6wdp6dybEmDYXYTxwnYPJQ==";
    let signature = "v=ZQnYEgWQMFmmsM8aQMF0nDDCy/AgCzkwk8CmMZYcMg0vSVlKDanekLtifDSeVGT4+5ZxXnJq199RVG2rR7N7Zw==";
    check(Sasl::scram_sha_512("user", "pencil", |_| false), proof, signature);
}

#[test]
fn hashing_comes_in_slices_and_is_kept_while_the_salt_and_count_stay() {
    let (scram, mut salted) = (scram(Sasl::scram_sha_256("user", "pencil", |_| false)), SaltedPassword::default());
    let mut slices = |challenge: &str| answer(&scram, &mut salted, challenge).1;
    assert!(slices(CHALLENGE) >= 16);
    assert_eq!(slices(&CHALLENGE.replace("$k0", "$k1")), 1);
    assert!(slices(&CHALLENGE.replace("4096", "4097")) >= 16);
    assert!(slices(&CHALLENGE.replace("4096", "4097").replace("W22Z", "X22Z")) >= 16);
}

#[test]
fn commas_and_equals_signs_in_a_name_are_escaped() {
    let scram = scram(Sasl::scram_sha_256("a=b,c", "pencil", |random| {
        random.fill(0xff);
        true
    }));
    let exchange = Exchange::new(&scram).unwrap();
    assert_eq!(
        text(&|sink| exchange.tell_first(Account::new("a=b,c", "pencil"), sink)),
        "n,,n=a=3Db=2Cc,r=////////////////////////"
    );
}

#[test]
fn there_is_no_nonce_without_randomness() {
    for random in [|_: &mut [u8]| false, |_: &mut [u8]| true] {
        let exchange = Exchange::new(&scram(Sasl::scram_sha_256("user", "pencil", random)));
        assert_eq!(exchange.err(), Some(Cause::Sasl(SaslFailure::NoRandomness)));
    }
}
