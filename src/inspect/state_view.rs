//! One state, as a front end shows it and as `--json` gives it.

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
}

/// What became of one pending operation.
#[derive(Clone, Debug, Serialize)]
pub struct OperationView {
    /// Its index among the stream's events.
    pub event: usize,
    pub purpose: String,
    /// Where it came from, in a few words, such as `save.c:12`.
    pub place: Option<String>,
    /// The whole path of that file, and the line.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The thread that made it, in a program.
    pub thread: Option<u32>,
    pub fate: Fate,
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
    /// Each of `oracle_bits` with its meaning, from the judge that set it.
    #[serde(skip)]
    pub meanings: Vec<String>,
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

impl VerdictView {
    /// `bits` are the names that the leaf's own judge gave.
    pub fn new(leaf: &Leaf, entry: &StreamEntry, bits: &[BitName]) -> Self {
        let verdict = leaf.verdict().copied().unwrap_or(Verdict::of_bits(Bits::NONE));
        let names = |set: Bits| (0..bits.len()).filter(|bit| set.has(*bit)).map(|bit| bits[bit].name.clone()).collect();
        let outcome = |name, recovery: Recovery| RecoveryView { name, outcome: recovery.to_string() };
        let [first, second] = verdict.recoveries;
        let recoveries = match &entry.commands {
            None => [outcome("journal consulted", first), outcome("journal ignored", second)],
            Some(commands) => {
                let second = if commands.recover.is_some() || commands.shader.is_some() { second } else { first };
                [outcome("with recovery", first), outcome("without recovery", second)]
            }
        };
        let reason = match leaf {
            Leaf::Judged(_) => None,
            Leaf::Unjudged(reason) => Some(reason.clone()),
            Leaf::Open | Leaf::LeftOut => Some("no judge has come to it yet".into()),
        };
        let (oracle_bits, allowed_bits) = (names(verdict.bits), names(verdict.allowed));
        let red = bits.iter().enumerate().filter(|(at, _)| verdict.bits.has(*at));
        let meanings = red.map(|(_, bit)| format!("{}: {}", bit.name, bit.meaning)).collect();
        Self { verdict: Colour::of(leaf), reason, recoveries, oracle_bits, allowed_bits, meanings }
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
