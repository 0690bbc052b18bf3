//! Judges a tree that is not made from the program's stream, but that a real kernel left of the same run.

use super::runner::ExecutionError;
use super::segment::passes;
use super::settings::CommandKind;
use super::{CachedExecution, CommandJudge, DumpDiff};
use crate::model::{Digest, Image, Leaf, Query};
use crate::search::{Evidence, JudgeError, Stop};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// By the tree, and by the count of marks if the commands read those.
pub(super) type TreeCache = Mutex<FxHashMap<(Digest, Option<usize>), Arc<CachedExecution>>>;

#[derive(Clone, Debug)]
pub struct Tree {
    pub id: Digest,
    pub image: Image,
}

pub struct TreeVerdict {
    pub leaf: Leaf,
    pub output: String,
    pub evidence: Evidence,
    pub executions: u64,
}

fn failure(error: ExecutionError) -> JudgeError {
    if error.is_usage() { JudgeError::Fatal(error.to_string()) } else { JudgeError::Unjudged(error.to_string()) }
}

impl CommandJudge {
    /// The verdict of a tree after this many marks. The commands run once for each distinct tree.
    pub fn judge_tree(&self, tree: &Tree, marks: usize, stop: &Stop) -> Result<TreeVerdict, JudgeError> {
        let file = self.plan.stream.marks_file(marks);
        let mut runner = self.runner(tree.image.clone(), &file, stop);
        let known = [None, Some(marks)].into_iter().find_map(|marks| self.trees.lock().get(&(tree.id, marks)).cloned());
        let cached = match known {
            Some(cached) => cached,
            None => {
                let execution = runner.run_alone_if_needed(CommandKind::Recover).map_err(failure)?;
                let reads_marks =
                    execution.read_set.queries.iter().any(|(it, _)| matches!(it, Query::Marks | Query::Everything));
                let cached = self.boil_down(&execution, Default::default());
                if !cached.ending.timed_out() {
                    self.trees.lock().insert((tree.id, reads_marks.then_some(marks)), cached.clone());
                }
                cached
            }
        };
        let leaf = self.confirmed(&cached, marks, &mut runner).map_err(failure)?;
        let doubts = cached.suspicions.iter().filter(|_| passes(&leaf)).cloned().collect();
        let evidence = Evidence { doubts, ..cached.evidence.clone() };
        Ok(TreeVerdict { leaf, output: cached.output.clone(), evidence, executions: runner.executions })
    }

    /// How the dump of a tree differs from the nearest legal version, if that is what is wrong with it.
    pub fn tree_diff(&self, tree: &Tree, marks: usize, stop: &Stop) -> Result<Option<DumpDiff>, JudgeError> {
        let file = self.plan.stream.marks_file(marks);
        let diff = || {
            let execution = self.runner(tree.image.clone(), &file, stop).run_alone_if_needed(CommandKind::Recover)?;
            self.dump_diff(&execution, &self.verdict(execution.ending(), marks, stop)?, marks, stop)
        };
        diff().map_err(failure)
    }
}
