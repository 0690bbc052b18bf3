//! A run's steps as a front end shows them.

use crate::inspect::{SiteView, shell_in};
use crate::model::{CrashModel, Plan, Site, SiteId, Sites, Tear};
use crate::scheduler::{Phase, Preemption, PreemptionKind, Run, RunStep};
use crate::search::Stop;
use crate::store::StoredRun;
use anyhow::{Context, Result, ensure};
use serde::Serialize;
use std::path::PathBuf;

/// Its texts may hold any character.
#[derive(Clone, Debug, Serialize)]
pub struct StepView {
    pub step: usize,
    pub thread: u32,
    pub thread_name: String,
    pub call: String,
    /// The call, with its arguments and its result.
    pub text: String,
    /// Such as `save.c:12`.
    pub place: Option<String>,
    /// What the schedule did just before it, a sentence each.
    pub preemptions: Vec<String>,
}

#[derive(Serialize)]
pub struct StepSite {
    pub run: String,
    #[serde(flatten)]
    pub step: StepView,
    pub site: Option<SiteView>,
    /// That of a thread which was stopped in its own code just before the step.
    pub stopped: Option<SiteView>,
}

impl StepView {
    pub(super) fn new(run: &Run, sites: &Sites, at: usize) -> Option<Self> {
        let RunStep { thread, call, phase, detail, site, preemptions, .. } = run.steps.get(at)?;
        let phase = match phase {
            Phase::Whole => "",
            Phase::Waits => " (waits)",
            Phase::Returns => " (returns)",
        };
        let site = site.and_then(|site| sites.get(site));
        let name = site.map(|site| &site.thread_name).or(run.thread(*thread).map(|thread| &thread.name));
        let preemptions = run.preemptions.get(preemptions.clone()).unwrap_or_default();
        Some(Self {
            step: at,
            thread: *thread,
            thread_name: name.cloned().unwrap_or_default(),
            call: call.clone(),
            text: format!("{call}{phase} {detail}").trim_end().into(),
            place: site.and_then(Site::place),
            preemptions: preemptions.iter().map(|preemption| in_words(run, sites, at, preemption)).collect(),
        })
    }

    /// All but its number.
    pub fn line(&self) -> String {
        let place = self.place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
        format!("thread {} ({}): {}{place}", self.thread, self.thread_name, self.text)
    }
}

fn number_of(run: &Run, lineage: &str) -> u32 {
    (1..).zip(&run.threads).find(|(_, thread)| thread.lineage == lineage).map_or(0, |(number, _)| number)
}

/// One that was made just before step `at`, with the call that it put off.
fn in_words(run: &Run, sites: &Sites, at: usize, preemption: &Preemption) -> String {
    let thread = number_of(run, &preemption.thread);
    let next = run.steps[at..].iter().find(|step| step.thread == thread);
    let before = next.filter(|step| step.call != RunStep::RESUME).map(|step| {
        format!(" before its {}{}", if step.phase == Phase::Returns { "return from " } else { "" }, step.call)
    });
    let place = held_at(run, thread, at).and_then(|site| sites.get(site)?.place()).map(|place| format!(" at {place}"));
    let action = match &preemption.action {
        PreemptionKind::SwitchTo(other) => format!("gives way to thread {}", number_of(run, other)),
        PreemptionKind::Stall(microseconds) => format!("stalls for {} ms", *microseconds as f64 / 1000.0),
        PreemptionKind::Instructions(_) | PreemptionKind::Nanoseconds(_) => "is stopped in its own code".into(),
    };
    format!("thread {thread} {action}{}{}", before.unwrap_or_default(), place.unwrap_or_default())
}

/// Where a thread stands just before step `at`. It may never go on.
fn held_at(run: &Run, thread: u32, at: usize) -> Option<SiteId> {
    let next = run.steps[at..].iter().find(|step| step.thread == thread);
    next.map_or_else(|| run.halted.iter().find(|it| it.thread == thread)?.site, |step| step.site)
}

pub(super) fn preemptions_in_words(run: &Run, sites: &Sites) -> Vec<String> {
    let preempted = (0..run.steps.len()).filter(|at| !run.steps[*at].preemptions.is_empty());
    let views = preempted.filter_map(|at| StepView::new(run, sites, at));
    views
        .flat_map(|view| view.preemptions.into_iter().map(move |words| format!("step {}: {words}", view.step)))
        .collect()
}

impl StoredRun {
    /// Runs `$SHELL` in a temporary copy of the working folder as it was just before a step, or a shell in a fork of its
    /// machine, with these folders of tools.
    pub fn shell(&self, step: usize, tools: &[PathBuf], stop: &Stop) -> Result<u8> {
        if self.is_in_vm() {
            return self.shell_in_machine(step, tools, stop);
        }
        ensure!(
            tools.is_empty(),
            "--with is for a run of `race --vm`; any other shell has all of this machine's tools"
        );
        let stream = &self.recording.stream;
        let events = self.step(step)?.events;
        let marks = stream.marks_in(events);
        let image = Plan::new(stream.clone(), CrashModel::new(Tear::None))?.crash_free(events);
        shell_in(&image, &stream.marks_file(marks), false)
    }

    pub fn view(&self, at: usize) -> Option<StepView> {
        StepView::new(&self.run, &self.recording.stream.sites, at)
    }

    /// The stack at a step, with `context` lines of source around a frame. It reads files, and may ask a server.
    pub fn site(&self, at: usize, frame: Option<usize>, context: u32) -> Option<SiteView> {
        SiteView::new(&self.recording.stream.sites, self.run.steps.get(at)?.site?, frame, context)
    }

    pub fn location(&self, at: usize, context: u32) -> Result<StepSite> {
        let step = self.view(at).with_context(|| format!("there is no step {at}"))?;
        let run = &self.run;
        let preemptions = run.preemptions.get(run.steps[at].preemptions.clone()).unwrap_or_default();
        let stop = preemptions.iter().find(|preemption| preemption.action.is_within_a_step());
        let stopped = stop.and_then(|stop| held_at(run, number_of(run, &stop.thread), at));
        let stopped = stopped.and_then(|site| SiteView::new(&self.recording.stream.sites, site, None, context));
        Ok(StepSite { run: self.entry.id.to_string(), step, site: self.site(at, None, context), stopped })
    }
}
