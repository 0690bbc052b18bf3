//! Judges one state of a guest's disk, and with it all that agree in the blocks that the kernel read.

use super::{DOWN_TIME, GuestJudge, LeftTree, failure};
use crate::judge::FreshVerdict;
use crate::judge::command::{Tree, TreeVerdict};
use crate::model::{
    Bits, Block, Cube, Diagram, Digest, FileId, Image, Leaf, Observation, PreparedSegment, Query, Stream, Verdict,
};
use crate::record::guest::{GuestFacts, Mounted, Trouble};
use crate::search::{Evidence, FLAKY, JudgeError, JudgeOutput, NamedQuery, Resolver, SegmentJudge, Stop, WorkUnit};
use std::ops::Range;
use std::sync::Arc;

pub(super) struct GuestSegment {
    judge: Arc<GuestJudge>,
    prepared: Arc<PreparedSegment>,
    resolver: Resolver,
}

/// What the kernel made of a disk.
pub(super) struct Recovered {
    tree: Option<Tree>,
    pub trouble: Option<(Trouble, String)>,
}

/// What came of one state.
struct Settled {
    judged: JudgeOutput,
    recovered: Arc<Recovered>,
    /// What was said of that very state, and the count of its run's marks that it was held to.
    output: String,
    marks: usize,
}

impl GuestJudge {
    /// Also gives what that rests on.
    pub(super) fn recover(
        &self,
        image: &Image,
        held: &[Range<u64>],
        stop: &Stop,
    ) -> Result<(Recovered, Vec<NamedQuery>), JudgeError> {
        let (run, file) = GuestFacts::disk_of(image);
        let (disk, now) =
            (image.contents(file).cloned().unwrap_or_default(), self.facts.runs[run].program.end + DOWN_TIME);
        let Mounted { reads, tree, trouble } = self.guests.mount(&disk, held, now, stop).map_err(failure)?;
        // The reads that were refused must not be what is wrong.
        if let Some((kind, _)) = trouble.as_ref().filter(|_| !held.is_empty()) {
            let again = self.recover(image, &[], stop)?;
            if again.0.trouble.as_ref().is_none_or(|(other, _)| other != kind) {
                return if again.0.trouble.is_none() && *kind == Trouble::Fsck {
                    Ok(again)
                } else {
                    Err(JudgeError::Unjudged(format!("{FLAKY}: the kernel made two different things of one disk")))
                };
            }
        }
        let names =
            image.entries(FileId::ROOT).keys().map(|name| Query::Name { directory: FileId::ROOT, name: name.clone() });
        let queries = names.chain(reads.into_iter().map(|range| Query::Bytes { file, range }));
        let queries: Vec<_> = queries.map(|query| (query, "the kernel's read")).collect();
        Ok((
            Recovered { tree: tree.map(|inodes| self.keep(Stream::new(inodes))), trouble },
            self.varying.narrow(&queries),
        ))
    }

    fn keep(&self, mut tree: Stream) -> Tree {
        let mut data = self.data.lock();
        for bytes in tree.data_mut().into_iter().flatten() {
            *bytes = data.get(bytes).cloned().unwrap_or(bytes.clone());
            data.insert(bytes.clone());
        }
        Tree { id: Digest::of(&tree.base), image: Image::new(tree.base) }
    }
}

impl GuestSegment {
    pub fn new(judge: Arc<GuestJudge>, prepared: Arc<PreparedSegment>) -> Self {
        Self { judge, resolver: Resolver::new(prepared.clone()), prepared }
    }

    pub fn examine(&self, mask: &[u32], stop: &Stop) -> Result<FreshVerdict, JudgeError> {
        let bits = self.judge.profile.bits.clone();
        let Settled { judged, recovered, output, marks } = match self.settle(mask, stop) {
            Err(JudgeError::Unjudged(reason)) => return Ok(FreshVerdict::plain(Leaf::Unjudged(reason), bits)),
            settled => settled?,
        };
        let commands = &self.judge.runs[GuestFacts::disk_of(&self.prepared.image(mask)).0].commands;
        let diff =
            commands.as_ref().zip(recovered.tree.as_ref()).map(|(judge, tree)| judge.tree_diff(tree, marks, stop));
        Ok(FreshVerdict {
            output: Some(output),
            diff: diff.transpose()?.flatten(),
            class: Some(Cube::of(&judged.observations)),
            ..FreshVerdict::plain(judged.verdicts.get(mask).clone(), bits)
        })
    }

    /// The bytes of a disk in which the segment's states differ.
    fn unsettled(&self, file: FileId) -> Vec<Range<u64>> {
        let pending = self.prepared.effects.iter().filter(|it| it.file == file && it.when.digit().is_some());
        let mut ranges: Vec<_> = pending.map(|it| it.action.bytes()).filter(|it| !it.is_empty()).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            earlier.end = if touches { earlier.end.max(later.end) } else { earlier.end };
            touches
        });
        ranges
    }

    fn settle(&self, mask: &[u32], stop: &Stop) -> Result<Settled, JudgeError> {
        let Self { judge, prepared, .. } = self;
        let (image, radices, segment) = (prepared.image(mask), &prepared.radices, prepared.segment());
        let (run, file) = GuestFacts::disk_of(&image);
        let has_classes = judge.profile.unit == WorkUnit::Class;
        let mut executions = 0;
        let (recovered, queries) = match judge.mounts.recall(&image, 0) {
            Some(recalled) => recalled,
            None => {
                let held = if has_classes { self.unsettled(file) } else { Vec::new() };
                let (recovered, queries) = judge.recover(&image, &held, stop)?;
                let recovered = Arc::new(recovered);
                if has_classes {
                    judge.mounts.remember(&image, 0, &queries, recovered.clone());
                }
                executions += 1;
                (recovered, queries)
            }
        };
        let observations: Vec<_> = match has_classes {
            true => queries.iter().flat_map(|(query, _)| self.resolver.observe(mask, query)).collect(),
            false => Observation::exactly(radices, mask),
        };
        let (class, first) = (Cube::of(&observations), vec![0; mask.len()]);

        let own = |marks: usize| {
            let run = &judge.runs[run];
            marks.saturating_sub(run.earlier_marks).min(run.plan.stream.marks().count())
        };
        let mut evidence = Evidence::default();
        let mut at = |marks: usize, mask: &[u32]| {
            let verdict = self.verdict(&recovered, (run, marks), mask, stop)?;
            executions += verdict.executions;
            evidence.add(&verdict.evidence);
            Ok::<_, JudgeError>((verdict.leaf, verdict.output))
        };
        let latest = own(segment.marks);
        let (mut marks, (leaf, mut output)) = (latest, at(latest, mask)?);
        let mut verdicts = Diagram::of_cube(radices, &class, leaf.clone());
        let kept = leaf.is_red().then(|| output.clone());
        // State 0 was on the disk while earlier marks came too, and must pass at each.
        let since = segment.settled_since.filter(|_| class.holds(&first)).map_or(latest, own);
        let mut is_settled = leaf.is_red();
        for earlier in since..latest {
            let (other, said) = at(earlier, &first)?;
            if !is_settled && other.verdict().is_none_or(Verdict::is_red) {
                is_settled = other.is_red();
                let rest = std::mem::replace(&mut verdicts, Diagram::of_state(radices, &first, other));
                verdicts.fill(&rest);
                if mask == first {
                    (output, marks) =
                        (format!("This disk was there before mark {} too, and then:\n{said}", earlier + 1), earlier);
                }
            }
        }
        let judged = JudgeOutput { observations, evidence, output: kept, ..JudgeOutput::new(verdicts, executions) };
        Ok(Settled { judged, recovered, output, marks })
    }

    /// That of a recovered disk after this many of its run's marks.
    fn verdict(
        &self,
        Recovered { tree, trouble }: &Recovered,
        (index, marks): (usize, usize),
        mask: &[u32],
        stop: &Stop,
    ) -> Result<TreeVerdict, JudgeError> {
        let judge = &self.judge;
        let run = &judge.runs[index];
        let passed = Leaf::Judged(Verdict::of_bits(Bits::NONE));
        let mut verdict = match run.commands.as_ref().zip(tree.as_ref()) {
            Some((commands, tree)) => commands.judge_tree(tree, marks, stop)?,
            None => TreeVerdict { leaf: passed, output: String::new(), evidence: Evidence::default(), executions: 0 },
        };
        if let Some(tree) = tree {
            judge.left.lock().entry((index, marks, tree.id)).or_insert_with(|| LeftTree {
                timing: judge.facts.runs[index].timing,
                plan: run.plan.clone(),
                marks,
                tree: tree.clone(),
                is_red: verdict.leaf.is_red(),
                state: self.prepared.radices.offset(mask) + &self.prepared.segment().first,
            });
        }
        if let Some((trouble, output)) = trouble {
            let red = Verdict::of_bits(Bits::only(judge.profile.bits.len() - Trouble::BITS.len() + *trouble as usize));
            verdict.leaf = Leaf::Judged(verdict.leaf.verdict().map_or(red, |own| own.join(red)));
            verdict.output = format!("{output}\n{}", verdict.output).trim_end().into();
        }
        Ok(verdict)
    }
}

impl SegmentJudge for GuestSegment {
    fn judge(&self, block: &Block, stop: &Stop) -> Result<JudgeOutput, JudgeError> {
        self.settle(&block.first, stop).map(|settled| settled.judged)
    }
}
