//! Has every snapshot taken at the same moment of the guest's clock.
//!
//! QEMU's threads race at a pause. If the processor's has stopped by the time that the main one looks, the clock moves
//! on to the next timer, as it does for an idle guest. That is the usual outcome, so the other is tried again.

use super::{INSTRUCTION_SHIFT, unkept};
use crate::vm::error::VmError;
use std::fs;
use std::path::Path;

/// With the threads taking turns, about one try in ten has the other outcome. A QEMU that always has it repeats too.
const TRIES: usize = 6;

/// In the saved devices it is followed by a version, the time that was skipped, and the count of instructions.
const CLOCK: &[u8] = b"timer/icount";

/// Runs `save`, which writes the file `devices` in the folder, until the guest in it stands at a timer.
pub(super) fn save_at_a_timer(folder: &Path, save: impl Fn() -> Result<(), VmError>) -> Result<(), VmError> {
    for _ in 0..TRIES {
        save()?;
        if is_at_a_timer(&fs::read(folder.join("devices")).map_err(unkept)?) == Some(true) {
            return Ok(());
        }
    }
    tracing::warn!("this QEMU pauses between timers, so the snapshot is taken there");
    Ok(())
}

/// A timer is saved as the time at which it is due.
fn is_at_a_timer(devices: &[u8]) -> Option<bool> {
    let fields = devices.windows(CLOCK.len()).position(|name| name == CLOCK)? + CLOCK.len() + size_of::<u32>();
    let (skipped, rest) = devices.get(fields..)?.split_first_chunk()?;
    let (instructions, rest) = rest.split_first_chunk()?;
    let now = u64::from_be_bytes(*skipped) + (u64::from_be_bytes(*instructions) << INSTRUCTION_SHIFT);
    Some(rest.windows(size_of::<u64>()).any(|due| due == now.to_be_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::Cell;

    #[test]
    fn a_guest_that_is_short_of_its_timer_is_saved_again() {
        let (folder, tries) = (tempfile::tempdir().expect("a folder"), Cell::new(0));
        let save = || {
            let skipped: u64 = if tries.replace(tries.get() + 1) < 2 { 100 } else { 600 };
            let [skipped, instructions, due] = [skipped, 100, 1000].map(u64::to_be_bytes);
            let devices = [CLOCK, &[0, 0, 0, 1], &skipped, &instructions, b"apic", &due].concat();
            fs::write(folder.path().join("devices"), devices).map_err(unkept)
        };
        assert!(save_at_a_timer(folder.path(), save).is_ok());
        assert_eq!(tries.get(), 3);
    }
}
