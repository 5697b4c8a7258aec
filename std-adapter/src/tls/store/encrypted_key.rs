//! Private keys under a password, in the forms that OpenSSL writes.

use ::pkcs12::PKCS_12_PBE_WITH_SHAAND3_KEY_TRIPLE_DES_CBC as PBE_SHA1_3DES;
use ::pkcs12::kdf::{Pkcs12KeyType, derive_key_utf8};
use ::pkcs12::pbe_params::{EncryptedPrivateKeyInfo, Pkcs12PbeParams};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockCipherDecrypt, BlockModeDecrypt, KeyInit, KeyIvInit};
use pkcs8::der::{AnyRef, Decode};
use rustls::pki_types::PrivateKeyDer;

use super::contents::{Problem, WRONG_KEY_PASSWORD};

const DAMAGED: Problem = "the encrypted key is damaged";
const UNKNOWN_CIPHER: Problem = "the key's cipher is not supported; encrypt it again with `openssl pkey -aes256`";

/// `BEGIN ENCRYPTED PRIVATE KEY`.
pub(super) fn pkcs8(der: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, Problem> {
    let info = EncryptedPrivateKeyInfo::from_der(der).map_err(|_| DAMAGED)?;
    if info.encryption_algorithm.oid != PBE_SHA1_3DES {
        let info = pkcs8::EncryptedPrivateKeyInfoRef::from_der(der).map_err(|_| UNKNOWN_CIPHER)?;
        info.encryption_algorithm.pbes2().ok_or(UNKNOWN_CIPHER)?;
        return parse(info.decrypt(password).ok().map(|key| key.as_bytes().into()));
    }
    // Guides for Kafka advise this older scheme, since Java cannot read the newer one in every release.
    let parameters = info.encryption_algorithm.parameters.and_then(|any| any.decode_as().ok());
    let Pkcs12PbeParams { salt, iterations } = parameters.ok_or(DAMAGED)?;
    let derive = |kind, len| derive_key_utf8::<sha1::Sha1>(password, salt.as_bytes(), kind, iterations, len);
    let key = derive(Pkcs12KeyType::EncryptionKey, 24).map_err(|_| WRONG_KEY_PASSWORD)?;
    let iv = derive(Pkcs12KeyType::Iv, 8).map_err(|_| WRONG_KEY_PASSWORD)?;
    parse(decrypt::<des::TdesEde3>(&key, &iv, info.encrypted_data.as_bytes()))
}

/// A key with the header `DEK-Info: CIPHER,IV`, which `openssl genrsa -des3` wrote before version 3.
pub(super) fn traditional(bytes: &[u8], dek_info: &str, password: &str) -> Result<PrivateKeyDer<'static>, Problem> {
    let (cipher, iv) = dek_info.split_once(',').ok_or(DAMAGED)?;
    let (iv, mut key) = (hex::decode(iv).map_err(|_| DAMAGED)?, [0; 32]);
    evpkdf::evpkdf::<md5::Md5>(password.as_bytes(), iv.get(..8).ok_or(DAMAGED)?, 1, &mut key);
    parse(match cipher {
        "AES-128-CBC" => decrypt::<aes::Aes128>(&key[..16], &iv, bytes),
        "AES-192-CBC" => decrypt::<aes::Aes192>(&key[..24], &iv, bytes),
        "AES-256-CBC" => decrypt::<aes::Aes256>(&key, &iv, bytes),
        "DES-EDE3-CBC" => decrypt::<des::TdesEde3>(&key[..24], &iv, bytes),
        _ => return Err(UNKNOWN_CIPHER),
    })
}

fn decrypt<C: BlockCipherDecrypt + KeyInit>(key: &[u8], iv: &[u8], bytes: &[u8]) -> Option<Vec<u8>> {
    cbc::Decryptor::<C>::new_from_slices(key, iv).ok()?.decrypt_padded_vec::<Pkcs7>(bytes).ok()
}

/// A wrong password gives sound padding now and then, but no key.
fn parse(decrypted: Option<Vec<u8>>) -> Result<PrivateKeyDer<'static>, Problem> {
    decrypted.filter(|der| AnyRef::from_der(der).is_ok()).and_then(|der| der.try_into().ok()).ok_or(WRONG_KEY_PASSWORD)
}
