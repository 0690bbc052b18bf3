//! A user's shader on one adapter.

use super::file::JudgedFile;
use super::program::*;
use super::sums::{self, POLYNOMIALS, SHIFT_WORDS};
use super::tables::{FileTables, Setting};
use crate::gpu::{Batches, BufferAccess, CANARY, Gpu, LANES, MOST_THREADS, Rows, Stages, dispatch};
use crate::model::{
    Bits, Block, Diagram, Digest, Effect, Image, Leaf, PreparedSegment, Radices, Recovery, Segment, SizeDigit, Verdict,
};
use crate::search::{Judge, JudgeError, JudgeOutput, Profile, SegmentJudge, Stop, WorkUnit};
use std::cell::Cell;
use std::sync::Arc;
use wgpu::{BindGroup, BindGroupLayout, CommandEncoder, ComputePipeline};

/// Offsets into the uploaded bytes are 32 bits wide.
const MOST_BYTES: u64 = 1 << 31;
/// A batch shrinks so that it ends in seconds even if every state takes all its steps.
const BATCH_STEPS: u64 = 1 << 40;

pub struct Kernel {
    pub gpu: Arc<Gpu>,
    pub program: Arc<ShaderProgram>,
    pub judged_file: Arc<JudgedFile>,
    setting_layout: BindGroupLayout,
    tables_layout: BindGroupLayout,
    pipeline: ComputePipeline,
    batch_states: u32,
    profile: Profile,
}

struct Uploaded {
    setting: Setting,
    tables: BindGroup,
}

struct ShaderSegment {
    kernel: Arc<Kernel>,
    prepared: Arc<PreparedSegment>,
    uploaded: Uploaded,
}

/// The kernel over one file's tables, after some number of marks.
struct Pass<'a> {
    kernel: &'a Kernel,
    uploaded: &'a Uploaded,
    marks: usize,
    /// Some state read what the tables watch.
    observed: Cell<bool>,
}

pub fn version(program: &ShaderProgram, judged_file: &JudgedFile, hardware: bool) -> Digest {
    Digest::of(&(program.version, &judged_file.path, hardware))
}

/// The marks so far are already in a segment's identity.
pub fn context(_: &Segment) -> Digest {
    Digest::of(&())
}

impl Kernel {
    pub fn new(gpu: Arc<Gpu>, program: Arc<ShaderProgram>, judged_file: Arc<JudgedFile>) -> Result<Self, JudgeError> {
        let device = &gpu.device;
        if !device.has_wide_integers() {
            return Err(JudgeError::Fatal(format!("{} has no 64-bit integers, which --shader needs", gpu.adapter)));
        }
        let (setting_layout, tables_layout, pipeline) = device.checked(|| {
            let (setting, tables) = (device.layout(&[BufferAccess::Uniform]), device.layout(&[BufferAccess::Read; 9]));
            let pipeline =
                device.compile(&program.source, &format!("{PREFIX}main"), &[&setting, &tables, &gpu.batch_layout]);
            Ok((setting, tables, pipeline))
        })?;
        let batch_states =
            (BATCH_STEPS / u64::from(program.declared.steps)).min(gpu.batch_states.min(MOST_THREADS).into()) as u32;
        let profile = Profile {
            backend: "shader".into(),
            adapter: gpu.adapter.clone(),
            version: version(&program, &judged_file, gpu.hardware),
            bits: program.declared.bits.clone(),
            unit: WorkUnit::Block(batch_states),
            lanes: LANES,
        };
        Ok(Self { gpu, program, judged_file, setting_layout, tables_layout, pipeline, batch_states, profile })
    }

    /// The leaf of one image, and whether the shader read anything that the stream changes.
    pub fn try_image(&self, image: &Image, marks: usize) -> Result<(Leaf, bool), JudgeError> {
        let (radices, stop) = (Radices::default(), Stop::default());
        let tried = self.upload(image, (&[], &[]), true).and_then(|uploaded| {
            let pass = self.pass(&uploaded, marks);
            let verdicts = pass.verdicts(&radices, &radices.block_around(Vec::new(), 1), &stop)?;
            Ok((verdicts.get(&[]).clone(), pass.observed.get()))
        });
        match tried {
            Err(JudgeError::Unjudged(reason)) => Ok((Leaf::Unjudged(reason), false)),
            tried => tried,
        }
    }

    fn pass<'a>(&'a self, uploaded: &'a Uploaded, marks: usize) -> Pass<'a> {
        Pass { kernel: self, uploaded, marks, observed: Cell::new(false) }
    }

    fn upload(&self, start: &Image, effects: (&[Effect], &[SizeDigit]), watch: bool) -> Result<Uploaded, JudgeError> {
        let (device, judged_file) = (&self.gpu.device, &self.judged_file);
        let most_bytes = device.binding_bytes().min(MOST_BYTES) - 8 * u64::from(SHIFT_WORDS);
        let tables = FileTables::new(start, effects, judged_file, watch, most_bytes)?;
        let setting = Setting {
            marks: 0,
            canary: CANARY,
            signpost_shift: tables.signpost_shift,
            last_signpost: tables.signposts.len() as u32 - 2,
            links: tables.links.len() as u32,
            sizings: tables.sizings.len() as u32,
            depth: judged_file.path.len() as u32,
            resized: (watch && judged_file.resized).into(),
            renamed: (watch && judged_file.renamed).into(),
        };
        let sums = |at: usize| {
            let table = self.program.sums[at].then(|| sums::table(POLYNOMIALS[at].1, &tables.words));
            device.upload(&table.unwrap_or_default())
        };
        device.checked(|| {
            let buffers = [
                device.upload(&tables.starts),
                device.upload(&tables.spans),
                device.upload(&tables.layers),
                device.upload(&tables.links),
                device.upload(&tables.sizings),
                device.upload(&tables.words),
                sums(0),
                sums(1),
                device.upload(&tables.signposts),
            ];
            Ok(Uploaded { setting, tables: device.bind(&self.tables_layout, &buffers.each_ref()) })
        })
    }

    fn reason(&self, fault: u32) -> Option<String> {
        let declared = &self.program.declared;
        Some(match fault {
            FAULT_READ => "the shader read past the end of the file".into(),
            FAULT_INDEX => "the shader indexed one of its arrays out of bounds".into(),
            FAULT_STEPS => format!("the shader's loops passed their limit of {} steps", declared.steps),
            FAULT_CUT => "the adapter cut the shader's loops short, as lavapipe does after 65,535 steps".into(),
            FAULT_MISSING => format!("{} is missing, and the shader did not ask exists()", self.judged_file),
            FAULT_OUTCOME => "the shader gave an outcome above 255".into(),
            FAULT_DIVISOR => "the shader divided an integer by zero".into(),
            FAULT_SHIFT => "the shader shifted an integer by its width or more".into(),
            own => {
                let reason = declared.reasons.get(own.checked_sub(FAULT_OWN)? as usize)?;
                format!("not covered by the shader: {}", reason.meaning)
            }
        })
    }
}

impl Pass<'_> {
    fn verdicts(&self, radices: &Radices, block: &Block, stop: &Stop) -> Result<Diagram, JudgeError> {
        Batches { gpu: &self.kernel.gpu, stages: self, radices, most_states: self.kernel.batch_states }
            .verdicts(block, stop)
    }
}

impl Stages for Pass<'_> {
    const ROWS: Rows = Rows::Written(2);

    fn judge(&self, encoder: &mut CommandEncoder, block: &Block, batch: &BindGroup) {
        let Kernel { gpu, setting_layout, pipeline, .. } = self.kernel;
        let setting = gpu.device.uniform(Setting { marks: self.marks as u32, ..self.uploaded.setting });
        let groups = [&gpu.device.bind(setting_layout, &[&setting]), &self.uploaded.tables, batch];
        dispatch(encoder, pipeline, &groups, block.states);
    }

    /// A row is the bits, then a byte each for the fault, the two outcomes and what was observed.
    fn leaf(&self, row: &[u32]) -> Option<Leaf> {
        let bits = row[0];
        let [fault, first, second, observed] = row[1].to_le_bytes();
        self.observed.set(self.observed.get() || observed != 0);
        if u32::from(fault) != NO_FAULT {
            return self.kernel.reason(fault.into()).map(Leaf::Unjudged);
        }
        let declared = &self.kernel.program.declared;
        if u64::from(bits) >> declared.bits.len() != 0 {
            return Some(Leaf::Unjudged("the shader set a bit that it does not declare".into()));
        }
        Some(Leaf::Judged(Verdict {
            recoveries: [first, second].map(|outcome| Recovery::Shader { outcome }),
            bits: Bits((bits & declared.red).into()),
            allowed: Bits((bits & !declared.red).into()),
        }))
    }
}

impl Judge for Kernel {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn context(&self, segment: &Segment) -> Digest {
        context(segment)
    }

    fn open(self: Arc<Self>, prepared: Arc<PreparedSegment>) -> Result<Box<dyn SegmentJudge>, JudgeError> {
        Ok(Box::new(ShaderSegment {
            uploaded: self.upload(&prepared.start, (&prepared.effects, &prepared.sizes), false)?,
            kernel: self,
            prepared,
        }))
    }
}

impl SegmentJudge for ShaderSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        let (segment, radices) = (self.prepared.segment(), &self.prepared.radices);
        let judge = |block: &Block, marks| self.kernel.pass(&self.uploaded, marks).verdicts(radices, block, stop);
        let verdicts = judge(block, segment.marks)?;
        // State 0 may have been on disk, with nothing pending, while marks were given. It must pass with those too.
        let is_green = |diagram: &Diagram| diagram.get(&block.first).verdict().is_some_and(|it| !it.is_red());
        let matters = self.kernel.program.reads_marks && block.first.iter().all(|it| *it == 0) && is_green(&verdicts);
        for marks in segment.earlier_marks().filter(|_| matters) {
            let mut earlier = judge(&radices.block_around(block.first.clone(), 1), marks)?;
            if stop.requested() {
                return Ok(JudgeOutput::new(Diagram::new(radices), 0));
            } else if !is_green(&earlier) {
                earlier.fill(&verdicts);
                return Ok(JudgeOutput::new(earlier, 0));
            }
        }
        Ok(JudgeOutput::new(verdicts, 0))
    }
}
