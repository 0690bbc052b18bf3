//! An explanation, with the keys that `--json` promises.

use super::steps::EventView;
use crate::explain::causes::Fix;
use crate::judge::command::{DumpDiff, SequelStep};
use crate::model::{Colour, Conclusion, Count, CrashModel, Recovery, decimal};
use crate::store::Sighting;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub stream: String,
    pub name: String,
    pub verdict: Conclusion,
    #[serde(skip)]
    pub model: CrashModel,
    #[serde(with = "decimal")]
    pub states: Count,
    #[serde(with = "decimal")]
    pub red: Count,
    #[serde(with = "decimal")]
    pub unjudged: Count,
    /// The one state that was asked about. The findings are then its own alone.
    pub asked: Option<AskedState>,
    /// The worst first, and then in the order of their earliest crash points. Each red state counts in exactly one.
    pub findings: Vec<Finding>,
    /// The barriers that the whole stream lacks, in stream order.
    pub advice: Vec<Advice>,
    /// None when there is no advice.
    pub proof: Option<Proof>,
    #[serde(skip)]
    pub fixes: Vec<Fix>,
}

impl Explanation {
    /// Whether a proof has anything to add.
    pub fn needs_proof(&self) -> bool {
        matches!(self.proof, Some(Proof::Untried))
    }

    /// Of the state that was asked about, or else of the stream.
    pub fn conclusion(&self) -> Conclusion {
        self.asked.as_ref().map_or(self.verdict, |asked| asked.verdict.conclusion())
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct AskedState {
    #[serde(with = "decimal")]
    pub state: Count,
    pub verdict: Colour,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// It stays the same while the bug does.
    pub id: String,
    pub cause: CauseName,
    /// What is wrong, in one line.
    pub headline: String,
    /// The reason that a suite gave for accepting it.
    pub accepted: Option<String>,
    /// The operation that is to blame. Where nothing is lost, the last event before the crash.
    pub culprit: Option<EventView>,
    /// What is wrong with the example's data.
    #[serde(skip)]
    pub broke: String,
    /// Which operations landed, which did not, and what broke.
    pub sentence: String,
    #[serde(with = "decimal")]
    pub red: Count,
    /// At how many places in the stream it comes about.
    pub places: usize,
    /// A state at the earliest crash point, with the fewest operations missing.
    #[serde(with = "decimal")]
    pub example: Count,
    pub segment: usize,
    /// The example's last operation or mark before the crash.
    pub crash_after: Option<EventView>,
    /// What is absent or torn before the crash. Of names that land in order, only the first to be absent.
    pub missing: Vec<EventView>,
    /// What landed, and without which the example is green.
    pub landed: Vec<EventView>,
    /// Where the program passes through red states, the operation after which it is green again.
    pub until: Option<EventView>,
    pub oracle_bits: Vec<String>,
    /// How many of its states have each red bit, in decimal. The example's bits may be only some of them.
    pub by_oracle_bit: BTreeMap<String, String>,
    /// Where a shader's bits differ between its states, sentences that say so.
    #[serde(skip)]
    pub mixed: Vec<String>,
    /// Its last mark came before the change that it promised.
    pub acknowledged_early: bool,
    /// The file on another device that the program tried to move into place, and then copied.
    pub copied_from: Option<String>,
    /// Stores to a shared mapping are pending, whose true order is unknown, so the cause may be another.
    pub order_unknown: bool,
    pub rerun: Rerun,
    /// What the commands printed on the example.
    pub output: Option<String>,
    /// How the example's dump differs from the nearest legal version.
    pub diff: Option<DumpDiff>,
    /// The address of the further stream that has a red state: the example's recovery, or the run with `failed_call`.
    pub recovery: Option<String>,
    /// The call that the program gets wrong if it fails, and how it fails.
    pub failed_call: Option<String>,
    #[serde(skip)]
    pub sequel: Option<SequelStep>,
    /// How the commands ended on the example.
    #[serde(skip)]
    pub ending: Recovery,
    /// The indices of the advice that removes it. That for the culprit's own file is first.
    pub advice: Vec<usize>,
    /// Whether the advice is proved to remove it. None until that is known.
    pub gone: Option<bool>,
    /// What came of looking for it on each real file system.
    pub seen: Vec<Sighting>,
    /// The barriers that remove it. The proof may put earlier ones in their place.
    #[serde(skip)]
    pub fixes: Vec<Fix>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CauseName {
    MissingBarrier,
    TornWrite,
    CrashFree,
    Discard,
    /// In the stream of a run with a failed call: a write is missing that a failed sync has given up on.
    FailedSync,
    FailedCall,
    /// A real file system does nothing wrong, and leaves a tree that the program's judge rejects.
    LeftOnDisk,
}

/// What came of judging a finding's example again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case", tag = "result", content = "reason")]
pub enum Rerun {
    Same,
    Flaky(String),
    NotRun(String),
}

/// A barrier to add, with its repeats from the same code.
#[derive(Clone, Debug, Serialize)]
pub struct Advice {
    pub sentence: String,
    pub target: SyncTarget,
    /// The file's path at that moment.
    pub path: String,
    /// The last operation that it must follow.
    pub after: EventView,
    /// The operation or mark that it must precede. The proof puts it just before.
    pub before: EventView,
    /// Why a sync that the program makes nearby is not enough.
    pub note: Option<String>,
    pub repeats: Vec<Repeat>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SyncTarget {
    File,
    Directory,
    Device,
}

/// The same barrier at a later place, between two events.
#[derive(Clone, Debug, Serialize)]
pub struct Repeat {
    pub path: String,
    pub after: usize,
    pub before: usize,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase", tag = "verdict")]
pub enum Proof {
    Untried,
    Unproved { reason: String },
    Green(ProofTotals),
    Red(ProofTotals),
    Incomplete(ProofTotals),
}

/// The stream with the advised barriers.
#[derive(Clone, Debug, Serialize)]
pub struct ProofTotals {
    #[serde(with = "decimal")]
    pub states: Count,
    #[serde(with = "decimal")]
    pub red: Count,
    #[serde(with = "decimal")]
    pub unjudged: Count,
    /// Why some states could not be judged.
    pub reasons: Vec<String>,
    /// Every state is judged, and no barrier could remove any that is still red.
    pub settled: bool,
    pub executions: u64,
}
