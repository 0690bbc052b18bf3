//! Limits on what an export may cost. A small file can describe a great deal of memory and work.

use anyhow::{Result, anyhow, ensure};
use postcard::de_flavors::{Flavor, Slice};
use serde::de::DeserializeOwned;
use std::cell::Cell;

/// Each unpacked MiB that is allowed pays for this many steps. A step keeps some tens of bytes.
const STEPS_A_MIB: u64 = 1 << 15;

/// This many steps that keep nothing count as one.
const PASSING: u64 = 32;

pub(super) struct ImportLimits {
    mebibytes: u32,
    spent: Cell<u64>,
}

impl ImportLimits {
    pub fn new(mebibytes: u32) -> Self {
        Self { mebibytes, spent: Cell::new(0) }
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.mebibytes) << 20
    }

    pub fn exceeded(&self) -> anyhow::Error {
        anyhow!("it needs more than --limit {} allows; raise that if you trust the file", self.mebibytes)
    }

    /// Pays for steps that each keep a little memory.
    pub fn keep(&self, steps: u64) -> Result<()> {
        self.pass(steps.saturating_mul(PASSING))
    }

    /// Pays for steps that only take time.
    pub fn pass(&self, steps: u64) -> Result<()> {
        self.spent.set(self.spent.get().saturating_add(steps));
        if self.spent.get() > u64::from(self.mebibytes) * STEPS_A_MIB * PASSING { Err(self.exceeded()) } else { Ok(()) }
    }

    /// Reads postcard. Strings and data cost their own size, which the unpacked size limits; any
    /// other byte may stand for a whole value, and is a step.
    pub fn decode<T: DeserializeOwned>(&self, what: &str, bytes: &[u8]) -> Result<T> {
        let mut reader = postcard::Deserializer::from_flavor(LimitedReader(Slice::new(bytes), self));
        let value = T::deserialize(&mut reader);
        self.pass(0)?;
        ensure!(reader.finalize().is_ok_and(<[u8]>::is_empty), "its {what} section is malformed");
        value.map_err(|_| anyhow!("its {what} section is malformed"))
    }
}

struct LimitedReader<'a>(Slice<'a>, &'a ImportLimits);

impl<'a> Flavor<'a> for LimitedReader<'a> {
    type Remainder = &'a [u8];
    type Source = &'a [u8];

    fn pop(&mut self) -> postcard::Result<u8> {
        self.1.keep(1).map_err(|_| postcard::Error::DeserializeUnexpectedEnd)?;
        self.0.pop()
    }

    fn size_hint(&self) -> Option<usize> {
        self.0.size_hint()
    }

    fn try_take_n(&mut self, count: usize) -> postcard::Result<&'a [u8]> {
        self.0.try_take_n(count)
    }

    fn finalize(self) -> postcard::Result<&'a [u8]> {
        self.0.finalize()
    }
}
