//! SHA-256 identities.

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex::serde")] pub [u8; 32]);

impl Digest {
    /// Hashes a value's encoding, in which every length is explicit, so that parts cannot run together.
    pub fn of(value: &impl Serialize) -> Self {
        let hasher = postcard::to_extend(value, Hasher(Sha256::new(), Vec::new()));
        let Hasher(mut sha, rest) = hasher.expect("identities are made of sized, plain data");
        sha.update(rest);
        Self(sha.finalize().into())
    }

    /// The prefix that lists and reports show.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// Hashes as it is filled, so that a large image is never encoded whole.
struct Hasher(Sha256, Vec<u8>);

impl Extend<u8> for Hasher {
    fn extend<T: IntoIterator<Item = u8>>(&mut self, bytes: T) {
        self.1.extend(bytes);
        if self.1.len() >= 1 << 16 {
            self.0.update(&self.1);
            self.1.clear();
        }
    }
}
