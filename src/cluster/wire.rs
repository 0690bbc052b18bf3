//! What coordinators and workers say to each other, and the checks on it.
//!
//! Notices and cards are JSON, so that builds which agree on nothing else can still say so.

use crate::judge::changed_file;
use crate::model::{Bound, Cube, Diagram, Digest, Observation, Plan, Radices};
use crate::pipeline::{Piece, PieceError, PieceResult};
use crate::search::{self, Evidence, Judge};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub(super) const NOTICES: &str = "tearline.runs";

/// How often a coordinator repeats its notice. Each worker answers with its card.
pub(super) const NOTICE_EVERY: Duration = Duration::from_millis(500);

pub(super) fn subject(kind: &str, run: impl Display) -> String {
    format!("tearline.{kind}.{run}")
}

/// Covers the messages, and what a piece means.
pub(super) fn protocol() -> Digest {
    Digest::of(&(include_str!("wire.rs"), include_str!("../pipeline/piece.rs"), include_str!("../search/evidence.rs")))
}

/// Says that a run wants workers.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct RunNotice {
    /// New for each start of a coordinator. It names the run's object, subjects and consumer.
    pub run: Digest,
    pub protocol: Digest,
    pub name: String,
    /// The hash of the run's object.
    pub object: Digest,
    pub ended: bool,
}

/// A worker, as the report shows it.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct WorkerHello {
    /// Tells apart two workers of one name.
    pub id: Digest,
    pub name: String,
    pub adapter: String,
    pub lanes: u16,
    pub refused: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PieceOrder {
    pub number: u64,
    pub segment: usize,
    wanted: Vec<u8>,
    block_states: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) struct PieceAnswer {
    pub worker: WorkerHello,
    pub number: u64,
    pub segment: usize,
    version: Digest,
    key: Digest,
    result: Result<WireResult, PieceError>,
}

/// Observations, or a class: the values that some digits may have.
type Choices = Vec<(usize, Vec<bool>)>;

/// [`PieceResult`], with none of their invariants.
#[derive(Serialize, Deserialize)]
struct WireResult {
    verdicts: Vec<u8>,
    executions: u32,
    classes: u32,
    observations: Choices,
    causes: Vec<Arc<str>>,
    evidence: Evidence,
    outputs: Vec<(Choices, String)>,
    seconds: f64,
}

/// A stream with its judge, as one machine has them.
pub struct JudgedPlan {
    pub plan: Arc<Plan>,
    pub judge: Arc<dyn Judge>,
    pub bound: Bound,
    /// `$TEARLINE_ROOT` here.
    pub root: PathBuf,
    /// Reads a diagram from elsewhere, which must be over these digits and have at most so many oracle bits.
    pub read_diagram: fn(&[u8], &Radices, usize) -> Result<Diagram, String>,
}

pub(super) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("messages are made of sized, plain data")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    postcard::from_bytes(bytes).map_err(|_| "a message is malformed".into())
}

impl PieceOrder {
    pub fn of(number: u64, piece: &Piece) -> Self {
        Self { number, segment: piece.segment, wanted: encode(&piece.wanted), block_states: piece.block_states }
    }
}

impl JudgedPlan {
    fn radices(&self, segment: usize) -> Result<Radices, String> {
        Ok(self.plan.digits(self.plan.segments.get(segment).ok_or("there is no such segment")?).radices.clone())
    }

    fn key(&self, segment: usize) -> Digest {
        self.plan.segments.get(segment).map_or(self.plan.identity, |it| search::key_of(&*self.judge, it))
    }

    pub(super) fn piece(&self, order: &PieceOrder) -> Result<Piece, String> {
        let wanted = (self.read_diagram)(&order.wanted, &self.radices(order.segment)?, 0)?;
        Ok(Piece { segment: order.segment, wanted, block_states: order.block_states })
    }

    pub(super) fn answer(
        &self,
        worker: WorkerHello,
        order: &PieceOrder,
        result: Result<PieceResult, PieceError>,
    ) -> PieceAnswer {
        let result = result.map(|found| {
            let radices = found.verdicts.radices();
            let values = |class: &Cube, digit| (0..radices[digit]).map(|value| class.allows(digit, value)).collect();
            let choices = |class: &Cube| class.narrowed().map(|digit| (digit, values(class, digit))).collect();
            WireResult {
                verdicts: encode(&found.verdicts),
                executions: found.executions.try_into().unwrap_or(u32::MAX),
                classes: found.classes.try_into().unwrap_or(u32::MAX),
                observations: found.observations.into_iter().map(|it| (it.digit, it.same)).collect(),
                causes: found.causes,
                evidence: found.evidence,
                outputs: found.outputs.into_iter().map(|(class, output)| (choices(&class), output)).collect(),
                seconds: found.seconds,
            }
        });
        let (number, segment) = (order.number, order.segment);
        PieceAnswer { worker, number, segment, version: self.judge.profile().version, key: self.key(segment), result }
    }

    /// An answer's result, or why its worker is not to be believed.
    pub(super) fn check(&self, answer: PieceAnswer) -> Result<Result<PieceResult, PieceError>, String> {
        let radices = self.radices(answer.segment)?;
        let profile = self.judge.profile();
        if (answer.version, answer.key) != (profile.version, self.key(answer.segment)) {
            return Err("its result is from another judge version, or of another segment".into());
        }
        let found = match answer.result {
            Ok(found) => found,
            Err(failure) => return Ok(Err(failure)),
        };
        let observe = |choices: Choices| {
            let fits =
                |(digit, same): &(usize, Vec<bool>)| radices.get(*digit).is_some_and(|it| *it as usize == same.len());
            let observations =
                choices.iter().all(fits).then_some(choices).ok_or("its classes are over other digits")?;
            Ok::<Vec<_>, String>(observations.into_iter().map(|(digit, same)| Observation { digit, same }).collect())
        };
        // The verdicts will be kept with these files as they are here, so they must have been the same there.
        if let Some(file) = changed_file(&found.evidence, &self.root) {
            return Err(format!("its commands used {}, which differs from the coordinator's", file.display()));
        }
        let outputs = found.outputs.into_iter().map(|(class, output)| Ok((Cube::of(&observe(class)?), output)));
        Ok(Ok(PieceResult {
            verdicts: (self.read_diagram)(&found.verdicts, &radices, profile.bits.len())?,
            executions: found.executions.into(),
            classes: found.classes.into(),
            outputs: outputs.collect::<Result<_, String>>()?,
            observations: observe(found.observations)?,
            causes: found.causes,
            evidence: found.evidence,
            seconds: found.seconds,
        }))
    }

    /// Covers every segment's key. Two machines with the same one give the same verdicts.
    pub fn identity(&self) -> Digest {
        Digest::of(&(0..self.plan.segments.len()).map(|segment| self.key(segment)).collect::<Vec<_>>())
    }

    /// Names the parts of a judge in which two machines differ.
    pub fn differences(ours: &BTreeMap<String, Digest>, theirs: &BTreeMap<String, Digest>) -> Vec<String> {
        let changed = ours.keys().filter(|part| ours.get(*part) != theirs.get(*part));
        changed.chain(theirs.keys().filter(|part| !ours.contains_key(*part))).cloned().collect()
    }
}
