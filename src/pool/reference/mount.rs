//! Both recoveries' choice of a version, and the invariants of configurations and roots.

use super::check::{Check, Generations, any_set};
use super::journal::Anchor;
use super::version::CheckedVersion;
use crate::model::{Bits, Recovery, Verdict};
use crate::pool::Bit;
use crate::pool::format::{Config, Root, Sealed, Version};
use crate::pool::promise::StandingPromises;
use crate::pool::recover::{self, JournalCursor, Medium};

/// What a mount knows before it consults the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mounted {
    newest: Version,
    floor: u32,
    /// The generation that the journal must reach.
    due: u32,
}

pub fn mount(medium: &impl Medium, standing: StandingPromises, next: &mut Vec<Check>) -> Verdict {
    let (root_bits, landed) = root_slots(medium, standing);
    let mut bits = config_slots(medium) | root_bits;
    let roots = recover::valid_roots(medium);
    let (Some(config), Some(root)) = (recover::choose_config(medium), roots.first()) else {
        bits |= Bit::NoRoot.when(true) | Bit::BareNoRoot.when(true);
        return Verdict { recoveries: [Recovery::NoRoot; 2], ..Verdict::of_bits(bits) };
    };
    let newest = root.version;

    bits |= Bit::BareStaleRoot.when(newest.generation < landed)
        | Bit::NoOlderRoot.when(roots.get(1).is_none_or(|older| older.version.generation + 1 != newest.generation))
        | Bit::InstanceOrder.when(newest.instance > config.instance)
        | Bit::FloorOrder.when(config.floor > newest.floor)
        | Bit::ConfigAhead.when(config.watermark > newest.generation)
        | Bit::ConfigBehindMark.when(config.watermark < standing.marked);

    let mut candidates = Vec::new();
    for &Root { version, sequence, record, records, .. } in &roots {
        bits |= Bit::RootOrder.when(
            version.floor > newest.floor
                || version.instance > newest.instance
                || version.next_serial > newest.next_serial
                || sequence > root.sequence,
        );
        next.push(Check::Anchor(Anchor { version, sequence, record, records }));
        if version.generation >= config.floor {
            candidates.push(version);
            if version != newest {
                next.push(Check::Version(CheckedVersion {
                    version,
                    recovered: [false; 2],
                    candidate: true,
                    kept: true,
                }));
            }
        }
    }
    next.push(Check::AnyWalkable(candidates));
    next.push(Check::Replay(
        JournalCursor::new(root),
        Mounted { newest, floor: config.floor, due: landed.max(standing.marked) },
    ));
    Verdict::of_bits(bits)
}

/// Takes one record, or finds that the journal ends here and names the checks of both outcomes.
pub fn replay(medium: &impl Medium, replay: JournalCursor, mounted: Mounted, next: &mut Vec<Check>) -> Bits {
    if let Some(further) = replay.step(medium) {
        next.push(Check::Replay(further, mounted));
        return Bits::NONE;
    }
    let Mounted { newest, floor, due } = mounted;
    let replayed = replay.version;
    let outcome = |version: Version| {
        let recovered = [version == replayed, version == newest];
        let kept = version.generation >= floor;
        Check::Version(CheckedVersion { version, recovered, candidate: kept && version == newest, kept })
    };
    next.push(outcome(newest));
    next.extend((replayed != newest).then(|| outcome(replayed)));
    next.push(Check::Scan(Generations { floor, newest: newest.generation, replayed: replayed.generation }));
    Bit::StaleRoot.when(replayed.generation < due)
}

/// Checks every sound configuration. A torn one is no fault: that is what the other slot is for.
fn config_slots(medium: &impl Medium) -> Bits {
    let geometry = medium.geometry();
    let mut bits = Bits::NONE;
    let mut valid = Vec::with_capacity(4);
    for device in 0..geometry.devices {
        let before = valid.len();
        for config in (0..2).filter_map(|slot| Config::open(medium.read(geometry.config(device, slot)))) {
            bits |= Bit::ConfigGeometry.when(config.geometry != *geometry)
                | Bit::LabelPadding.when(any_set(&config.padding))
                | Bit::ConfigFields
                    .when(config.device != device || config.instance == 0 || config.floor > config.watermark);
            if config.geometry == *geometry {
                valid.push((device, config));
            }
        }
        bits |= Bit::ConfigMissing.when(valid.len() == before);
    }
    for (at, (device, one)) in valid.iter().enumerate() {
        for (other_device, other) in &valid[..at] {
            let twins = device == other_device && one.counter == other.counter;
            bits |= Bit::ConfigOrder.when(twins || goes_back(one, other) || goes_back(other, one));
        }
    }
    bits
}

fn goes_back(older: &Config, newer: &Config) -> bool {
    older.counter < newer.counter
        && (older.instance > newer.instance || older.floor > newer.floor || older.watermark > newer.watermark)
}

/// Checks every sound root, and finds the newest published generation among them, in any slot.
fn root_slots(medium: &impl Medium, standing: StandingPromises) -> (Bits, u32) {
    let geometry = medium.geometry();
    let mut bits = Bits::NONE;
    let mut landed = 0;
    for slot in 0..geometry.roots {
        let Some(root) = Root::open(medium.read(geometry.root(slot))) else { continue };
        let version = root.version;
        bits |= Bit::RootMisplaced.when(version.generation % geometry.roots != slot)
            | Bit::RootForeign.when(root.pool != geometry.pool)
            | Bit::LabelPadding.when(any_set(&root.padding))
            | Bit::RootFields.when(
                version.floor > version.generation
                    || version.instance == 0
                    || !(1..=geometry.journal).contains(&root.records),
            );
        if standing.promise(&version).is_some() {
            landed = landed.max(version.generation);
        }
    }
    (bits, landed)
}
