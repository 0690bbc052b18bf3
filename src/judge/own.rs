//! Makes the judge that a user's own commands and shader describe.

use super::{
    Judge, JudgeError, Stop,
    command::{CommandJudge, Commands},
    shader::{Confirmed, ShaderJudge},
};
use crate::model::Plan;
use crate::record::Origin;
use std::sync::Arc;

/// A judge that has been tried on the crash-free images.
pub struct Vetted {
    pub judge: Arc<dyn Judge>,
    /// What a reader of the verdicts should know, a sentence each.
    pub notes: Vec<String>,
    /// The legal versions of a dump, a line each.
    pub versions: Vec<String>,
}

/// Where a GPU judge is to run.
#[derive(Clone, Copy)]
pub enum Adapters {
    Here,
    OnWorkers { hardware: bool },
}

impl Commands {
    pub fn vetted(
        &self,
        adapters: Adapters,
        plan: &Arc<Plan>,
        origin: &Origin,
        jobs: usize,
        classes: bool,
        stop: &Stop,
    ) -> Result<Vetted, JudgeError> {
        let commands = || {
            let judge = CommandJudge::new(self.clone(), plan.clone(), origin, jobs)?;
            let judge = if classes { judge } else { judge.state_by_state() }.vet(stop)?;
            Ok(Vetted { notes: judge.notes(), versions: judge.legal_versions(), judge: Arc::new(judge) })
        };
        let Some(shader) = &self.shader else { return commands() };
        let (mut notes, judge): (_, Arc<dyn Judge>) = if let Adapters::OnWorkers { hardware } = adapters {
            let (judge, notes) = ShaderJudge::absent(shader, plan, hardware)?;
            (notes, Arc::new(judge))
        } else {
            let judge = ShaderJudge::new(shader, plan)?.vet(plan)?;
            (judge.notes(), Arc::new(judge))
        };
        if !shader.cross_check {
            return Ok(Vetted { judge, notes, versions: Vec::new() });
        }
        let tool = commands()?;
        notes.extend(tool.notes);
        notes.push("A state counts as judged only if the shader and the commands agree on red or green.".into());
        Ok(Vetted { judge: Arc::new(Confirmed::new(judge, tool.judge)?), notes, versions: tool.versions })
    }
}
