//! Messages between the host and its agent: a length, and then a value.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, ErrorKind, Read, Write};

pub(super) fn send(to: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    let mut bytes = postcard::to_extend(message, vec![0; size_of::<u64>()]).map_err(malformed)?;
    let (length, value) = bytes.split_at_mut(size_of::<u64>());
    length.copy_from_slice(&(value.len() as u64).to_le_bytes());
    to.write_all(&bytes)
}

pub(super) fn receive<T: DeserializeOwned>(from: &mut impl Read) -> io::Result<T> {
    let mut length = [0; size_of::<u64>()];
    from.read_exact(&mut length)?;
    let (length, mut bytes) = (u64::from_le_bytes(length), Vec::new());
    if (from.take(length).read_to_end(&mut bytes)? as u64) < length {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(&bytes).map_err(malformed)
}

fn malformed(error: postcard::Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error)
}
