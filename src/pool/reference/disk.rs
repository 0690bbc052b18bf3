//! A state's bytes, location by location: from a whole image, or from a segment's start and a mask.

use crate::model::{Action, FileId, Image, Observation, PreparedSegment, Radices, When};
use crate::pool::format::{Geometry, Location, UNIT_BYTES};
use crate::pool::recover::Medium;
use bytes::Bytes;
use std::cell::RefCell;
use std::collections::BTreeMap;

static ZEROS: [u8; UNIT_BYTES] = [0; UNIT_BYTES];

/// One image's locations.
pub struct Assembled {
    geometry: Geometry,
    locations: Vec<Bytes>,
}

impl Assembled {
    pub fn new(geometry: Geometry, image: &Image) -> Self {
        let bytes = |location| {
            let (device, range) = geometry.bytes_at(location);
            match image.contents(FileId::device(device)) {
                Some(contents) if contents.extents(range.clone()).next().is_some() => contents.read(range).into(),
                _ => Bytes::from_static(&ZEROS[..(range.end - range.start) as usize]),
            }
        };
        Self { geometry, locations: geometry.locations().map(bytes).collect() }
    }
}

impl Medium for Assembled {
    fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    fn read(&self, location: Location) -> &[u8] {
        &self.locations[location.0 as usize]
    }
}

/// A location that the segment's effects write to.
struct Varying {
    start: Bytes,
    /// In issue order, each with its offset in the location.
    patches: Vec<(When, usize, Bytes)>,
    digits: Vec<usize>,
}

impl Varying {
    fn assemble(&self, mask: &[u32], bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.start);
        for (_, offset, data) in self.patches.iter().filter(|(when, ..)| when.holds(mask)) {
            bytes[*offset..][..data.len()].copy_from_slice(data);
        }
    }
}

/// What all the states of a segment share.
pub struct Disk {
    start: Assembled,
    varying: Vec<Varying>,
    /// For each location, its place among the varying ones.
    places: Vec<Option<u32>>,
}

impl Disk {
    pub fn new(geometry: Geometry, prepared: &PreparedSegment) -> Self {
        let start = Assembled::new(geometry, &prepared.start);
        let end = |location| {
            let (device, range) = geometry.bytes_at(location);
            ((FileId::device(device), range.end), location)
        };
        let by_end: BTreeMap<_, _> = geometry.locations().map(end).collect();
        let mut varying = Vec::new();
        let mut places = vec![None; start.locations.len()];
        for effect in &prepared.effects {
            // A device's size never changes, and what lies past it reads as zeros in any case.
            let (range, data) = match &effect.action {
                Action::Put { offset, data } => (*offset..offset + data.len() as u64, Some(data)),
                Action::Clear(range) => (range.clone(), None),
                Action::Grow(_) | Action::Resize(_) | Action::Bind { .. } | Action::Set(_) => continue,
            };
            for (_, &location) in by_end.range((effect.file, range.start + 1)..=(effect.file, u64::MAX)) {
                let own = geometry.bytes_at(location).1;
                let (from, to) = (own.start.max(range.start), own.end.min(range.end));
                if from >= to {
                    break;
                }
                let place = *places[location.0 as usize].get_or_insert_with(|| {
                    let start = start.locations[location.0 as usize].clone();
                    varying.push(Varying { start, patches: Vec::new(), digits: Vec::new() });
                    varying.len() as u32 - 1
                });
                let data = match data {
                    Some(data) => data.slice((from - range.start) as usize..(to - range.start) as usize),
                    None => Bytes::from_static(&ZEROS[..(to - from) as usize]),
                };
                let Varying { patches, digits, .. } = &mut varying[place as usize];
                patches.push((effect.when.clone(), (from - own.start) as usize, data));
                digits.extend(effect.when.digit().filter(|digit| !digits.contains(digit)));
            }
        }
        Self { start, varying, places }
    }
}

/// One worker's bytes, under one mask at a time.
pub struct MaskedDisk<'a> {
    disk: &'a Disk,
    mask: Option<Vec<u32>>,
    varying: Vec<Vec<u8>>,
}

impl<'a> MaskedDisk<'a> {
    pub fn new(disk: &'a Disk) -> Self {
        Self { disk, mask: None, varying: disk.varying.iter().map(|varying| varying.start.to_vec()).collect() }
    }

    pub fn show(&mut self, mask: &[u32]) {
        if self.mask.as_deref() == Some(mask) {
            return;
        }
        for (varying, bytes) in self.disk.varying.iter().zip(&mut self.varying) {
            if self.mask.as_ref().is_none_or(|old| varying.digits.iter().any(|&digit| old[digit] != mask[digit])) {
                varying.assemble(mask, bytes);
            }
        }
        self.mask = Some(mask.to_vec());
    }
}

impl Medium for MaskedDisk<'_> {
    fn geometry(&self) -> &Geometry {
        &self.disk.start.geometry
    }

    fn read(&self, location: Location) -> &[u8] {
        match self.disk.places[location.0 as usize] {
            Some(place) => &self.varying[place as usize],
            None => self.disk.start.read(location),
        }
    }
}

/// A view that notes which of the varying locations are read.
pub struct Tracked<'a> {
    view: &'a MaskedDisk<'a>,
    read: RefCell<Vec<u32>>,
}

impl<'a> Tracked<'a> {
    pub fn new(view: &'a MaskedDisk<'a>) -> Self {
        Self { view, read: RefCell::default() }
    }

    /// What was read under the view's mask, in the order first read.
    pub fn observations(self, radices: &Radices) -> Vec<Observation> {
        let mask = self.view.mask.as_deref().unwrap_or_default();
        let mut observations = Vec::new();
        let mut other = mask.to_vec();
        let mut scratch = ZEROS;
        for place in self.read.into_inner() {
            let (varying, seen) = (&self.view.disk.varying[place as usize], &self.view.varying[place as usize]);
            for &digit in &varying.digits {
                observations.push(Observation::new(radices, digit, |value| {
                    other[digit] = value;
                    // Two digits may each leave the bytes alone and yet change them together, so
                    // bytes are compared only where there is one.
                    let same_patches = varying.patches.iter().all(|(when, ..)| when.holds(&other) == when.holds(mask));
                    same_patches
                        || varying.digits.len() == 1 && {
                            varying.assemble(&other, &mut scratch[..seen.len()]);
                            scratch[..seen.len()] == seen[..]
                        }
                }));
                other[digit] = mask[digit];
            }
        }
        observations
    }
}

impl Medium for Tracked<'_> {
    fn geometry(&self) -> &Geometry {
        self.view.geometry()
    }

    fn read(&self, location: Location) -> &[u8] {
        let mut read = self.read.borrow_mut();
        let first_time = self.view.disk.places[location.0 as usize].filter(|place| !read.contains(place));
        read.extend(first_time);
        self.view.read(location)
    }
}
