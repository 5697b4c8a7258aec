//! The format of the Java programs' input and output. `tests/java/Pipe.java` is the other end.

use std::io::{self, Read};

use crate::{Content, Stored};

pub fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    out.extend(bytes.map_or(-1, |bytes| bytes.len() as i32).to_be_bytes());
    out.extend(bytes.unwrap_or_default());
}

pub fn put_content(out: &mut Vec<u8>, content: &Content) {
    out.extend(content.timestamp.to_be_bytes());
    put_bytes(out, content.key.as_deref());
    put_bytes(out, content.value.as_deref());
    out.extend((content.headers.len() as u32).to_be_bytes());
    for (name, value) in &content.headers {
        put_bytes(out, Some(name.as_bytes()));
        put_bytes(out, value.as_deref());
    }
}

fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut array = [0; N];
    input.read_exact(&mut array)?;
    Ok(array)
}

pub fn read_u32(input: &mut impl Read) -> io::Result<u32> {
    read_array(input).map(u32::from_be_bytes)
}

pub fn read_bytes(input: &mut impl Read) -> io::Result<Option<Vec<u8>>> {
    let Ok(length) = usize::try_from(i32::from_be_bytes(read_array(input)?)) else {
        return Ok(None);
    };
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes)?;
    Ok(Some(bytes))
}

/// Reads bytes that are never null, such as one of Kafka's own frames.
pub fn read_frame(input: &mut impl Read) -> io::Result<Vec<u8>> {
    read_bytes(input)?.ok_or_else(|| io::Error::other("a negative length"))
}

pub fn read_stored(input: &mut impl Read) -> io::Result<Stored> {
    Ok(Stored {
        partition: read_u32(input)?,
        offset: u64::from_be_bytes(read_array(input)?),
        content: Content {
            timestamp: i64::from_be_bytes(read_array(input)?),
            key: read_bytes(input)?,
            value: read_bytes(input)?,
            headers: (0..read_u32(input)?).map(|_| read_header(input)).collect::<io::Result<_>>()?,
        },
    })
}

fn read_header(input: &mut impl Read) -> io::Result<(String, Option<Vec<u8>>)> {
    let name = String::from_utf8(read_frame(input)?).map_err(io::Error::other)?;
    Ok((name, read_bytes(input)?))
}
