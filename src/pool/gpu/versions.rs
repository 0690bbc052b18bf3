//! The bytes that each location can show in one segment.

use crate::gpu::unjudged;
use crate::model::{Action, Effect, FileId, PreparedSegment};
use crate::pool::format::{Geometry, Location};
use crate::search::JudgeError;

/// The most combinations of digits that one location may depend on.
const MAX_CHOICES: u32 = 1 << 12;

pub struct LocationVersions {
    /// The digits that the location depends on, each with its weight in an index into `bytes`.
    pub strides: Vec<(usize, u32)>,
    pub bytes: Vec<Vec<u8>>,
}

pub fn list(
    prepared: &PreparedSegment,
    geometry: &Geometry,
    location: Location,
) -> Result<LocationVersions, JudgeError> {
    let (device, range) = geometry.bytes_at(location);
    let file = FileId::device(device);
    let start = prepared.start.contents(file).ok_or_else(|| unjudged(format!("device {device} is not a file")))?;
    let overlap = |effect: &Effect| {
        let changed = effect.action.bytes();
        changed.start.max(range.start)..changed.end.min(range.end)
    };
    let effects: Vec<_> =
        prepared.effects.iter().filter(|effect| effect.file == file && !overlap(effect).is_empty()).collect();

    let mut strides = Vec::new();
    let mut choices = 1;
    for digit in effects.iter().filter_map(|effect| effect.when.digit()) {
        if strides.iter().all(|&(known, _)| known != digit) {
            strides.push((digit, choices));
            choices = prepared.radices[digit].saturating_mul(choices);
        }
    }
    if choices > MAX_CHOICES {
        let at = range.start;
        return Err(unjudged(format!("byte {at} of device {device} has more than {MAX_CHOICES} versions")));
    }

    let mut mask = vec![0; strides.iter().map(|(digit, _)| digit + 1).max().unwrap_or(0)];
    let version = |choice: u32| {
        for &(digit, stride) in &strides {
            mask[digit] = choice / stride % prepared.radices[digit];
        }
        let mut bytes = start.read(range.clone());
        for effect in effects.iter().filter(|effect| effect.when.holds(&mask)) {
            let part = overlap(effect);
            let from = |origin: u64| (part.start - origin) as usize..(part.end - origin) as usize;
            match &effect.action {
                Action::Put { offset, data } => bytes[from(range.start)].copy_from_slice(&data[from(*offset)]),
                _ => bytes[from(range.start)].fill(0),
            }
        }
        bytes
    };
    let bytes = (0..choices).map(version).collect();
    Ok(LocationVersions { strides, bytes })
}
