//! One state, as a front end shows it and as `--json` gives it.

use super::breakage;
use super::site::trail;
use crate::judge::command::{DumpDiff, SequelStep};
use crate::model::{BitName, Bits, Colour, Conclusion, Count, Fate, Leaf, Recovery, Verdict, decimal};
use crate::store::StreamEntry;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct StateView {
    pub stream: String,
    #[serde(with = "decimal")]
    pub state: Count,
    pub segment: usize,
    #[serde(flatten)]
    pub verdict: VerdictView,
    pub mask: Vec<OperationView>,
    /// The last mark before the crash.
    pub last_mark: Option<String>,
    /// How many states would give this very run of the commands.
    pub class_states: Option<String>,
    /// What the judge's commands printed on this state.
    pub output: Option<String>,
    /// How its dump differs from the nearest legal version, where that is what is wrong.
    pub diff: Option<DumpDiff>,
    /// The address of the further stream that has a red state: its recovery, or the run with `failed_call`.
    pub recovery: Option<String>,
    /// The next call that the program gets wrong if it fails, and how it fails.
    pub failed_call: Option<String>,
    #[serde(skip)]
    pub sequel: Option<SequelStep>,
    /// The fewest events that precede a crash that leaves it.
    #[serde(skip)]
    pub crash_point: usize,
}

/// What became of one pending operation.
#[derive(Clone, Debug, Serialize)]
pub struct OperationView {
    /// Its index among the stream's events.
    pub event: usize,
    pub purpose: String,
    /// Where it came from, in a few words, such as `save.c:12`.
    pub place: Option<String>,
    /// That place is in a runtime, and tells a reader nothing.
    #[serde(skip)]
    pub is_runtimes: bool,
    /// The same for its callers, out to the function in which it parts from the other pending operations.
    pub callers: Vec<String>,
    /// The whole path of that file, and the line.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The thread that made it, in a program.
    pub thread: Option<u32>,
    pub fate: Fate,
    #[serde(skip)]
    pub sign: &'static str,
    pub tear: Option<String>,
    /// False if the verdict would be the same whatever became of it, with the deciding ones as they are.
    pub decides: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct VerdictView {
    pub verdict: Colour,
    /// Why it is unjudged, or in doubt.
    pub reason: Option<String>,
    pub recoveries: [RecoveryView; 2],
    pub oracle_bits: Vec<String>,
    pub allowed_bits: Vec<String>,
    /// Each of `oracle_bits` with its cause in this state, or else its meaning, from the judge that set it.
    #[serde(skip)]
    pub meanings: Vec<String>,
    /// False where there is no recovery to leave out, so that the two are the same.
    #[serde(skip)]
    has_second: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct RecoveryView {
    pub name: &'static str,
    pub outcome: String,
}

/// A state with a fresh verdict, beside the stored one.
#[derive(Clone, Debug, Serialize)]
pub struct Rejudged {
    #[serde(flatten)]
    pub fresh: StateView,
    pub judge: &'static str,
    pub stored: VerdictView,
    /// Both are verdicts, and they are equal in every part, or in colour where a shader is held to commands.
    pub agrees: bool,
}

impl StateView {
    /// The operations that were made and did not land, and that decide the verdict, with their places in the mask.
    pub fn losses(&self) -> impl Iterator<Item = (usize, &OperationView)> {
        let is_loss = |it: &OperationView| it.decides && it.fate != Fate::Persisted && it.event < self.crash_point;
        self.mask.iter().enumerate().filter(move |(_, it)| is_loss(it))
    }

    pub fn complaints(&self, most: usize) -> Vec<(&'static str, Vec<String>)> {
        breakage::complaints(self.output.as_deref().unwrap_or_default(), most)
    }
}

impl OperationView {
    /// What it was for, how it tore, and where it came from.
    pub fn in_words(&self) -> String {
        let tear = self.tear.as_ref().map(|part| format!(" ({part})")).unwrap_or_default();
        let place = self
            .place
            .as_ref()
            .filter(|_| !self.is_runtimes)
            .map(|place| format!(", at {}", trail(place, &self.callers)))
            .unwrap_or_default();
        format!("{}{tear}{place}", self.purpose)
    }
}

impl VerdictView {
    /// `bits` are the names that the leaf's own judge gave.
    pub fn new(leaf: &Leaf, entry: &StreamEntry, bits: &[BitName]) -> Self {
        let verdict = leaf.verdict().copied().unwrap_or(Verdict::of_bits(Bits::NONE));
        let names = |set: Bits| -> Vec<_> {
            (0..bits.len()).filter(|bit| set.has(*bit)).map(|bit| bits[bit].name.clone()).collect()
        };
        let outcome = |name, recovery: Recovery| RecoveryView { name, outcome: recovery.to_string() };
        let [first, second] = verdict.recoveries;
        let has_second = entry.commands.as_ref().is_none_or(|it| it.recover.is_some() || it.shader.is_some());
        let recoveries = match &entry.commands {
            None => [outcome("journal consulted", first), outcome("journal ignored", second)],
            Some(_) => {
                [outcome("with recovery", first), outcome("without recovery", if has_second { second } else { first })]
            }
        };
        let reason = match leaf {
            Leaf::Judged(_) => None,
            Leaf::Unjudged(reason) => Some(reason.clone()),
            Leaf::Open | Leaf::LeftOut => Some("no judge has come to it yet".into()),
        };
        let (oracle_bits, allowed_bits) = (names(verdict.bits), names(verdict.allowed));
        let red = bits.iter().enumerate().filter(|(at, _)| verdict.bits.has(*at));
        let cause = breakage::what_broke(first, &oracle_bits);
        let meanings =
            red.map(|(_, bit)| format!("{}: {}", bit.name, cause.as_ref().unwrap_or(&bit.meaning))).collect();
        let verdict = Colour::of(leaf);
        Self { verdict, reason, recoveries, oracle_bits, allowed_bits, meanings, has_second }
    }

    /// How the recoveries ended, a line for each that differs in kind.
    pub fn outcomes(&self) -> Vec<String> {
        if !self.has_second {
            return vec![self.recoveries[0].outcome.clone()];
        }
        self.recoveries.iter().map(|it| format!("{}: {}", it.name, it.outcome)).collect()
    }
}

impl Rejudged {
    /// Two judges that differ are never a pass.
    pub fn conclusion(&self) -> Conclusion {
        let fresh = self.fresh.verdict.verdict;
        let differs = !self.agrees && self.stored.verdict != Colour::Unjudged && fresh != Colour::Unjudged;
        if differs { Conclusion::Red } else { fresh.conclusion() }
    }

    pub fn agreement(&self) -> &'static str {
        match (self.agrees, self.stored.verdict, self.fresh.verdict.verdict) {
            (true, ..) => "the two verdicts agree",
            (_, Colour::Unjudged, _) | (.., Colour::Unjudged) => "only one verdict, so nothing to compare",
            _ => "THE TWO VERDICTS DIFFER",
        }
    }
}
