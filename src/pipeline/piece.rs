//! Work for another machine: some open states of one segment, judged for a short while.
//!
//! What a piece leaves open stays open in the coordinator's diagram, and is cut into new pieces.

use crate::model::{BoundedStates, Cube, Diagram, Leaf, Observation};
use crate::search::{Evidence, Frontier, JudgeError, Outputs, SegmentJudge, Stop, WorkUnit, is_flaky, keep_output};
use crate::store::WorkerStats;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A worker starts nothing new in a piece after this long.
pub const SLICE: Duration = Duration::from_millis(400);

/// Has the pieces of one job judged elsewhere.
pub trait Executor: Send + Sync {
    /// How many pieces should be out at once.
    fn room(&self) -> usize;

    /// The findings are within the piece, and settle some of it.
    fn judge(&self, piece: Arc<Piece>) -> BoxFuture<'static, Result<PieceResult, PieceError>>;

    /// Takes the verdicts that came for pieces which already had theirs, each with its segment.
    fn duplicates(&self) -> Vec<(usize, Diagram)>;

    fn workers(&self) -> Vec<WorkerStats>;
}

pub struct Piece {
    pub segment: usize,
    /// Open for the states to judge, and left out for all others.
    pub wanted: Diagram,
    /// The size of its range, for a judge that enumerates.
    pub block_states: u32,
}

pub struct PieceResult {
    /// Open wherever nothing was settled.
    pub verdicts: Diagram,
    pub executions: u64,
    pub classes: u64,
    /// What the first run saw. It splits the rest of a subtree into smaller ones.
    pub observations: Vec<Observation>,
    pub causes: Vec<Arc<str>>,
    pub evidence: Evidence,
    pub outputs: Outputs,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum PieceError {
    /// The piece could not be judged.
    #[error("{0}")]
    Piece(String),
    /// Its segment could not be opened.
    #[error("{0}")]
    Segment(String),
    /// The workers that took it went silent, so it is not tried again.
    #[error("{0}")]
    Lost(String),
    /// The run cannot go on.
    #[error("{0}")]
    Fatal(String),
}

impl PieceError {
    pub fn of(error: JudgeError, unjudged: fn(String) -> Self) -> Self {
        match error {
            JudgeError::Unjudged(reason) => unjudged(reason),
            fatal => Self::Fatal(fatal.to_string()),
        }
    }
}

impl Piece {
    /// Judges on this thread, until nothing within the bound is open or the slice is over.
    pub fn judge(
        &self,
        judge: &dyn SegmentJudge,
        unit: WorkUnit,
        portion: BoundedStates,
        stop: &Stop,
    ) -> Result<PieceResult, PieceError> {
        let started = Instant::now();
        let radices = self.wanted.radices();
        let verdicts = self.wanted.clone();
        let (executions, classes) = (0, 0);
        let seconds = 0.0;
        let mut found = PieceResult {
            verdicts,
            executions,
            classes,
            observations: Default::default(),
            causes: Default::default(),
            evidence: Default::default(),
            outputs: Default::default(),
            seconds,
        };
        let mut frontier = matches!(unit, WorkUnit::Class | WorkUnit::Block(1)).then(|| Frontier::new(portion));
        let limit = if let WorkUnit::Block(limit) = unit { limit.min(self.block_states) } else { 1 };
        let mut cursor = vec![0; radices.len()];
        let mut is_first = true;
        while is_first || started.elapsed() < SLICE {
            let next = match &mut frontier {
                Some(frontier) => frontier.next(&found.verdicts).map(|(mask, part)| (mask, Some(part))),
                None => found.verdicts.next(&cursor, |leaf| *leaf == Leaf::Open).map(|mask| (mask, None)),
            };
            let Some((mask, part)) = next else { break };
            let judged = judge.judge(&radices.block_around(mask.clone(), limit), stop);
            let judged = judged.and_then(|judged| match judged.verdicts.get(&mask) {
                Leaf::Open => Err(JudgeError::Unjudged("the judge gave no verdict".into())),
                // A command's state is unjudged through this machine's own trouble, which another may not have.
                leaf @ Leaf::Unjudged(reason) if part.is_some() && !is_flaky(leaf) => {
                    Err(JudgeError::Unjudged(reason.clone()))
                }
                _ => Ok(judged),
            });
            let judged = match judged {
                Err(JudgeError::Unjudged(_)) if !is_first => break,
                judged => judged.map_err(|error| PieceError::of(error, PieceError::Piece))?,
            };
            found.verdicts.fill(&judged.verdicts);
            found.evidence.add(&judged.evidence);
            found.executions += judged.executions;
            keep_output(&mut found.outputs, judged.output.map(|it| (Cube::of(&judged.observations), it)));
            if let (Some(frontier), Some(part)) = (&mut frontier, part) {
                found.classes += 1;
                frontier.split(part, &judged.observations);
            }
            if std::mem::take(&mut is_first) {
                (found.observations, found.causes) = (judged.observations, judged.causes);
            }
            cursor = mask;
        }
        let verdicts = found.verdicts.mapped(|leaf| if *leaf == Leaf::LeftOut { Leaf::Open } else { leaf.clone() });
        Ok(PieceResult { verdicts, seconds: started.elapsed().as_secs_f64(), ..found })
    }

    /// Whether verdicts settle some of its states, and no others.
    pub fn admits(&self, verdicts: &Diagram) -> bool {
        let settled = verdicts.mapped(|leaf| if *leaf == Leaf::Open { Leaf::Open } else { Leaf::Unjudged("".into()) });
        settled.size() > 1
            && verdicts.leaves().all(|leaf| *leaf != Leaf::LeftOut)
            && settled.first_difference(&self.wanted).is_none()
    }
}
