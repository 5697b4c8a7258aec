//! AES-128-GCM over TLS 1.3 records.

use alloc::boxed::Box;

use aes_gcm::{AeadInPlace, Aes128Gcm, KeyInit};
use rustls::crypto::cipher::{
    AeadKey, InboundOpaqueMessage, InboundPlainMessage, Iv, MessageDecrypter, MessageEncrypter, Nonce,
    OutboundOpaqueMessage, OutboundPlainMessage, PrefixedPayload, Tls13AeadAlgorithm, UnsupportedOperationError,
    make_tls13_aad,
};
use rustls::{ConnectionTrafficSecrets, ContentType, Error, ProtocolVersion};

const TAG_LEN: usize = 16;

pub struct Aes128;

impl Tls13AeadAlgorithm for Aes128 {
    fn encrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageEncrypter> {
        Direction::new(&key, iv)
    }

    fn decrypter(&self, key: AeadKey, iv: Iv) -> Box<dyn MessageDecrypter> {
        Direction::new(&key, iv)
    }

    fn key_len(&self) -> usize {
        16
    }

    fn extract_keys(&self, _: AeadKey, _: Iv) -> Result<ConnectionTrafficSecrets, UnsupportedOperationError> {
        Err(UnsupportedOperationError)
    }
}

struct Direction {
    cipher: Aes128Gcm,
    iv: Iv,
}

impl Direction {
    fn new(key: &AeadKey, iv: Iv) -> Box<Self> {
        let cipher = Aes128Gcm::new(key.as_ref().into());
        Box::new(Self { cipher, iv })
    }
}

impl MessageEncrypter for Direction {
    fn encrypt(&mut self, message: OutboundPlainMessage<'_>, sequence: u64) -> Result<OutboundOpaqueMessage, Error> {
        let len = self.encrypted_payload_len(message.payload.len());
        let mut record = PrefixedPayload::with_capacity(len);
        record.extend_from_chunks(&message.payload);
        record.extend_from_slice(&[message.typ.into()]);
        let nonce = Nonce::new(&self.iv, sequence).0.into();
        let tag = self
            .cipher
            .encrypt_in_place_detached(&nonce, &make_tls13_aad(len), record.as_mut())
            .map_err(|_| Error::EncryptError)?;
        record.extend_from_slice(&tag);
        // TLS 1.3 dresses every record as application data of TLS 1.2.
        let (kind, version) = (ContentType::ApplicationData, ProtocolVersion::TLSv1_2);
        Ok(OutboundOpaqueMessage::new(kind, version, record))
    }

    fn encrypted_payload_len(&self, plain_len: usize) -> usize {
        plain_len + size_of::<u8>() + TAG_LEN
    }
}

impl MessageDecrypter for Direction {
    fn decrypt<'a>(
        &mut self,
        mut message: InboundOpaqueMessage<'a>,
        sequence: u64,
    ) -> Result<InboundPlainMessage<'a>, Error> {
        let header = make_tls13_aad(message.payload.len());
        let parts = message.payload.split_last_chunk_mut::<TAG_LEN>();
        let (text, tag) = parts.ok_or(Error::DecryptError)?;
        let nonce = Nonce::new(&self.iv, sequence).0.into();
        self.cipher
            .decrypt_in_place_detached(&nonce, &header, text, &(*tag).into())
            .map_err(|_| Error::DecryptError)?;
        let len = text.len();
        message.payload.truncate(len);
        message.into_tls13_unpadded_message()
    }
}
