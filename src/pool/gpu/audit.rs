//! The host's side of shaders/pool/audit.wgsl, which rechecks every state's verdict from raw bytes.
//!
//! Its input comes straight from the prepared segment. It takes nothing from the judge but the verdicts.

use super::structures::{OUTCOME_NO_ROOT, OUTCOME_WALKED};
use crate::gpu::{BatchMemory, BufferAccess, Device, GROUP_THREADS, dispatch, unjudged};
use crate::model::{Action, Block, Contents, Effect, FileId, PreparedSegment};
use crate::pool::Bit;
use crate::pool::format::{Geometry, UNIT_BYTES};
use crate::search::JudgeError;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use wgpu::{BindGroup, BindGroupLayout, CommandEncoder, ComputePipeline};

/// An entry below this is a content. Any other, less this, is where a digit's number stands, and after
/// that an entry for each of the digit's values.
const FORK: u32 = 1 << 31;
/// Numbered from 1.
const OBJECTIONS: [(&str, &str); 6] = [
    ("WRONG_MOUNT", "it is wrong about whether a configuration and a root verify"),
    ("WRONG_ROOT", "its root is not the newest that verifies"),
    ("WRONG_WALK", "it walks a version in which a pointer leads to no copy that verifies"),
    ("WRONG_FAILURE", "it is wrong about whether a walk fails"),
    ("WRONG_COPIES", "it overlooks a copy that does not verify"),
    ("WRONG_SUM", "its files are not those on disk"),
];
const OBJECTION_CODES: u32 = OBJECTIONS.len() as u32 + 1;

pub struct Auditor {
    sealing: BindGroupLayout,
    segment: BindGroupLayout,
    batch: BindGroupLayout,
    seal: ComputePipeline,
    audit: ComputePipeline,
}

impl Auditor {
    pub fn new(device: &Device) -> Self {
        use BufferAccess::{Read, Uniform, Write};
        let sealing = device.layout(&[Uniform, Read, Read, Write, Write]);
        let segment = device.layout(&[Uniform, Read, Read, Read, Read]);
        let batch = device.layout(&[Uniform, Read, Read, Read, Write]);
        let source = source();
        let seal = device.compile(&source, "seal", &[&sealing]);
        let audit = device.compile(&source, "audit", &[&segment, &batch]);
        Self { sealing, segment, batch, seal, audit }
    }
}

fn source() -> String {
    use Bit::*;
    let numbers = [
        ("THREADS", GROUP_THREADS),
        ("CONTENT_WORDS", UNIT_BYTES as u32 / 4),
        ("FORK", FORK),
        ("OBJECTIONS", OBJECTION_CODES),
        ("CLAIMS_NO_ROOT", OUTCOME_NO_ROOT),
        ("CLAIMS_WALKED", OUTCOME_WALKED),
    ];
    let numbers = numbers.into_iter().chain(OBJECTIONS.iter().map(|(name, _)| *name).zip(1..));
    let malformed = [TreeDepth, UnitShared, UnitClass, HeaderLevel, EntryWidth, NodeEmpty, NodeOverfull, TableEntries];
    let sets: [(_, &[Bit]); 6] = [
        ("NO_ROOT", &[NoRoot]),
        ("BARE_NO_ROOT", &[BareNoRoot]),
        ("FAILED", &[WalkFailed]),
        ("BARE_FAILED", &[BareWalkFailed]),
        ("ONE_BAD_COPY", &[MirrorsDiffer]),
        ("MALFORMED", &malformed),
    ];
    let sets = sets.map(|(name, bits)| {
        let [a, b, c, d]: [u32; 4] = bytemuck::cast(bits.iter().map(|bit| bit.when(true).0).sum::<u128>());
        format!("const {name} = vec4u({a}u, {b}u, {c}u, {d}u);\n")
    });
    let numbers = numbers.map(|(name, value)| format!("const {name} = {value}u;\n"));
    numbers.chain(sets).chain([include_str!("../../../shaders/pool/audit.wgsl").into()]).collect()
}

/// The audit of one segment.
pub struct Audit {
    prepared: Arc<PreparedSegment>,
    input: BindGroup,
}

impl Audit {
    /// Uploads the bytes, and adds the pass that checksums each distinct run of them.
    pub fn new(
        auditor: &Auditor,
        device: &Device,
        encoder: &mut CommandEncoder,
        prepared: Arc<PreparedSegment>,
        geometry: Geometry,
    ) -> Result<Self, JudgeError> {
        let AuditInput { raw, forks, known } = AuditInput::new(&prepared, geometry)?;
        let Geometry { pool, devices, roots, journal, slots } = geometry;
        let contents = known.len() as u32;
        let buffers = [
            device.uniform([pool, devices, roots, journal, slots, contents, 3]),
            device.upload(&raw),
            device.upload(&forks),
            device.zeroed::<[u32; 4]>(contents),
            device.zeroed::<u32>(1),
        ];
        dispatch(encoder, &auditor.seal, &[&device.bind(&auditor.sealing, &buffers.each_ref())], contents);
        Ok(Self { prepared, input: device.bind(&auditor.segment, &buffers.each_ref()) })
    }

    /// Adds the pass that audits a block's verdicts, and fills the lane's zeroed findings.
    pub fn encode(
        &self,
        auditor: &Auditor,
        device: &Device,
        encoder: &mut CommandEncoder,
        block: &Block,
        threads: u32,
        lane: &BatchMemory,
    ) {
        let mut dials = Vec::new();
        let mut weight = 1;
        for (digit, &least) in block.first.iter().enumerate() {
            let values = if digit < block.free_digits { self.prepared.radices[digit] } else { 1 };
            dials.push([least, weight, values]);
            weight *= values;
        }
        let sizes = device.uniform([block.states, threads]);
        let batch = [&sizes, &device.upload(&dials), &lane.words, &lane.rows, &lane.findings];
        dispatch(encoder, &auditor.audit, &[&self.input, &device.bind(&auditor.batch, &batch)], threads);
    }

    /// How many states were audited, if that is all of them and none is disputed.
    pub fn conclude(&self, block: &Block, findings: &[u32]) -> Result<u32, JudgeError> {
        let (audited, dispute) = (findings[0], findings[1]);
        if dispute != 0 {
            let (offset, code) = (!dispute / OBJECTION_CODES, !dispute % OBJECTION_CODES);
            let state = &self.prepared.segment().first + self.prepared.radices.offset(&block.first) + offset;
            let why = (1..).zip(OBJECTIONS).find(|(number, _)| *number == code).map_or("", |(_, (_, why))| why);
            return Err(JudgeError::Fatal(format!("the audit disputes the GPU's verdict on state {state}: {why}")));
        }
        if audited != block.states {
            return Err(unjudged(format!("a batch's audit finished {audited} of its {} states", block.states)));
        }
        Ok(audited)
    }
}

/// Every distinct run of bytes that a location can show, and for each location a tree that chooses by digits.
#[derive(Default)]
struct AuditInput {
    raw: Vec<u8>,
    forks: Vec<u32>,
    known: FxHashMap<Vec<u8>, u32>,
}

impl AuditInput {
    /// Its size is the product of a location's digits, which the judge's own limit has bounded by now.
    fn new(prepared: &PreparedSegment, geometry: Geometry) -> Result<Self, JudgeError> {
        let mut input = Self { forks: vec![0; geometry.locations().count()], ..Self::default() };
        let mut mask = vec![0; prepared.radices.len()];
        for location in geometry.locations() {
            let (device, range) = geometry.bytes_at(location);
            let file = FileId::device(device);
            let start = prepared.start.contents(file).ok_or_else(|| unjudged(format!("device {device} is missing")))?;
            let effects: Vec<_> = prepared.effects.iter().filter(|it| it.file == file && touches(it, &range)).collect();
            let mut digits: Vec<_> = effects.iter().filter_map(|effect| effect.when.digit()).collect();
            digits.sort_unstable();
            digits.dedup();
            let bytes = |mask: &[u32]| after(start, effects.iter().copied().filter(|it| it.when.holds(mask)), &range);
            input.forks[location.0 as usize] = input.entry(prepared, &digits, &mut mask, &bytes);
        }
        Ok(input)
    }

    fn entry(
        &mut self,
        prepared: &PreparedSegment,
        digits: &[usize],
        mask: &mut [u32],
        bytes: &impl Fn(&[u32]) -> Vec<u8>,
    ) -> u32 {
        let Some((&digit, rest)) = digits.split_first() else {
            let next = self.known.len() as u32;
            return *self.known.entry(bytes(mask)).or_insert_with_key(|bytes| {
                self.raw.extend(bytes);
                self.raw.resize(self.raw.len().next_multiple_of(UNIT_BYTES), 0);
                next
            });
        };
        let mut fork = vec![digit as u32];
        for value in 0..prepared.radices[digit] {
            mask[digit] = value;
            fork.push(self.entry(prepared, rest, mask, bytes));
        }
        let at = self.forks.len() as u32;
        self.forks.extend(fork);
        FORK + at
    }
}

fn touches(effect: &Effect, range: &Range<u64>) -> bool {
    let changed = effect.action.bytes();
    changed.start < range.end && range.start < changed.end
}

fn after<'a>(start: &Contents, effects: impl Iterator<Item = &'a Effect>, range: &Range<u64>) -> Vec<u8> {
    let mut effects = effects.peekable();
    if effects.peek().is_none() {
        return start.read(range.clone());
    }
    let mut window = Contents::zeros(range.end);
    window.write(range.start, start.read(range.clone()).into());
    for effect in effects {
        match &effect.action {
            Action::Put { offset, data } => window.write(*offset, data.clone()),
            Action::Clear(cleared) => window.clear(cleared.clone()),
            Action::Resize(size) => window.clear(*size..range.end),
            Action::Grow(_) | Action::Bind { .. } | Action::Set(_) => {}
        }
    }
    window.read(range.clone())
}
