//! What a command printed, up to a limit.

use crate::model::Digest;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use std::collections::VecDeque;
use std::fmt;

/// This much is kept of the start, and as much of the end, where the cause of a failure tends to be.
const KEPT_BYTES: usize = 8 << 10;

/// The same for a dump, which is compared with others line by line.
pub(super) const KEPT_OF_A_DUMP: usize = 8 << 20;

#[derive(Clone, Debug, Default)]
pub struct Output<const KEPT: usize = KEPT_BYTES> {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    omitted: u64,
}

impl<const KEPT: usize> Output<KEPT> {
    pub(super) fn push(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT);
        self.tail.drain(..excess);
        self.omitted += excess as u64;
    }

    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = self.head.clone();
        if self.omitted > 0 {
            bytes.extend(format!("\n[{} bytes left out]\n", self.omitted).bytes());
        }
        bytes.extend(&self.tail);
        bytes
    }
}

impl<const KEPT: usize> fmt::Display for Output<KEPT> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.bytes()))
    }
}

/// Output, and a hash of all of it.
#[derive(Default)]
pub struct Hashed {
    pub output: Output,
    hash: Sha256,
}

impl Hashed {
    pub fn push(&mut self, bytes: &[u8]) {
        self.output.push(bytes);
        self.hash.update(bytes);
    }

    pub fn printed(&self) -> Printed {
        Printed { digest: Digest(self.hash.clone().finalize().into()), text: self.output.to_string() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Printed {
    /// SHA-256 of all of it.
    pub digest: Digest,
    /// Its start and its end.
    pub text: String,
}
