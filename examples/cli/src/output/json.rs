//! A record as JSON, in kcat's form and in the form that loses nothing.

use base64ct::{Base64, Encoding};
use batchling_std::consumer::Received;

use super::escape::json_string;
use super::shown::Shown;
use super::write_number;

/// `broker` is the one that the record came from.
#[inline]
pub fn write_as_kcat<'a>(out: &mut Vec<u8>, shown: impl Shown<'a>, broker: i32) {
    let field = |out: &mut Vec<u8>, bytes: Option<&[u8]>| match bytes {
        Some(bytes) => json_string(out, bytes),
        None => out.extend_from_slice(b"null"),
    };
    let decoded = |out: &mut Vec<u8>, bytes: Option<&[u8]>, schema_id: Option<u32>, label: &[u8]| match schema_id {
        Some(id) => {
            out.extend_from_slice(bytes.unwrap_or_default());
            out.extend_from_slice(label);
            write_number(out, id);
        }
        None => field(out, bytes),
    };
    let (record, [key_schema, value_schema]) = (shown.record(), shown.schema_ids());
    write_origin(out, record);
    if let Some(timestamp) = record.timestamp() {
        out.extend_from_slice(br#","tstype":""#);
        out.extend_from_slice(if record.is_stamped_by_broker() { b"logappend" } else { b"create" });
        out.extend_from_slice(br#"","ts":"#);
        write_number(out, timestamp.as_unix_millis());
    }
    out.extend_from_slice(br#","broker":"#);
    write_number(out, broker);
    let mut has_headers = false;
    for header in record.headers() {
        out.extend_from_slice(if has_headers { b"," } else { br#","headers":["# });
        json_string(out, header.name.as_bytes());
        out.push(b',');
        field(out, header.value);
        has_headers = true;
    }
    out.extend(has_headers.then_some(b']'));
    out.extend_from_slice(br#","key":"#);
    decoded(out, shown.key_text(), key_schema, br#","key_schema_id":"#);
    out.extend_from_slice(br#","payload":"#);
    decoded(out, shown.value_text(), value_schema, br#","value_schema_id":"#);
    out.push(b'}');
}

/// Writes what [`crate::jsonl`] reads.
#[inline]
pub fn write_whole<'a>(out: &mut Vec<u8>, shown: impl Shown<'a>) {
    let record = shown.record();
    write_origin(out, record);
    out.extend_from_slice(br#","timestamp":"#);
    match record.timestamp() {
        Some(timestamp) => write_number(out, timestamp.as_unix_millis()),
        None => out.extend_from_slice(b"null"),
    }
    out.extend_from_slice(br#","key":"#);
    write_bytes(out, shown.key_text());
    out.extend_from_slice(br#","value":"#);
    write_bytes(out, shown.value_text());
    out.extend_from_slice(br#","headers":["#);
    for (index, header) in record.headers().enumerate() {
        out.extend((index > 0).then_some(b','));
        out.extend_from_slice(br#"{"name":"#);
        json_string(out, header.name.as_bytes());
        out.extend_from_slice(br#","value":"#);
        write_bytes(out, header.value);
        out.push(b'}');
    }
    out.extend_from_slice(b"]}");
}

#[inline]
fn write_origin(out: &mut Vec<u8>, record: Received<'_>) {
    out.extend_from_slice(br#"{"topic":"#);
    json_string(out, record.topic().as_bytes());
    out.extend_from_slice(br#","partition":"#);
    write_number(out, record.partition());
    out.extend_from_slice(br#","offset":"#);
    write_number(out, record.offset());
}

fn write_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    match bytes {
        None => out.extend_from_slice(b"null"),
        Some(text) if str::from_utf8(text).is_ok() => json_string(out, text),
        Some(bytes) => {
            out.extend_from_slice(br#"{"base64":""#);
            let start = out.len();
            out.resize(start + Base64::encoded_len(bytes), 0);
            Base64::encode(bytes, &mut out[start..]).expect("the room was measured");
            out.extend_from_slice(br#""}"#);
        }
    }
}
