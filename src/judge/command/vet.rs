//! Tries the commands on crash-free images, where a failure is the user's mistake and no verdict.

use super::CommandJudge;
use super::hidden_failures::CrashFreeBehaviour;
use super::learning::Learning;
use super::outside::OutsideWatch;
use super::promises::MarkKind;
use super::runner::{Execution, ExecutionError, StateRunner};
use super::settings::CommandKind;
use crate::model::{Digest, Exit};
use crate::ptrace::TraceError;
use crate::search::{JudgeError, Stop};
use std::sync::Arc;
use std::time::Instant;

/// The shell's statuses for a command that it cannot execute, and for one that it cannot find.
const NOT_EXECUTABLE: Exit = Exit::Code(126);
const NOT_FOUND: Exit = Exit::Code(127);

impl CommandJudge {
    /// Learns the legal versions, and takes the outside files that the commands use into the
    /// judge's version. A usage error is [`JudgeError::Fatal`] or [`JudgeError::Rejects`], and being stopped
    /// [`JudgeError::Unjudged`]. Also gives what it learned, for [`Learning::earlier`].
    pub fn vet(mut self, learning: Learning, stop: &Stop) -> Result<(Self, Vec<u8>), JudgeError> {
        self.watch().start();
        let run = |judge: &Self, index| judge.run_version(index, stop).map_err(failure);
        let last = self.versions.last();
        let started = Instant::now();
        let end = run(&self, last)?;
        let took = started.elapsed();
        self.refuse_failure(&end)?;
        let dumps = self.runner.commands.dump.is_some();
        if dumps {
            let again = run(&self, last)?;
            let shown = |it: &Execution| (it.ending().shown, it.ending().carried_on.map(|then| then.shown));
            if shown(&again) != shown(&end) {
                let (first, second) = (end.transcript(), again.transcript());
                let problem = "--dump differs between two runs on one image; leave out times, ids and the like";
                return Err(JudgeError::Fatal(format!("{problem}:\n{first}\n{second}")));
            }
        }
        // The start is tried in any case: a check may look for a file that only the start has.
        let mut observed = self.observes_an_operation(&end);
        self.versions.learn(last, &end);
        let count = if dumps { last } else { 1 };
        let learned = self.learn_versions(count, &end, learning, stop).map_err(failure)?;
        let kept = postcard::to_stdvec(&learned).map_err(|error| JudgeError::Fatal(error.to_string()))?;
        if learned.versions.len() < count {
            let known = format!("{} of the {} legal versions", learned.versions.len() + 1, count + 1);
            self.notes.push(format!("The budget ran out with {known} learned. They are kept for the next run.").into());
            self.is_cut_short = true;
            self.profile.version = Digest::of(&("cut short", &self.parts));
            return Ok((self, kept));
        }
        self.crash_free = CrashFreeBehaviour::new(&end, learned.versions.values().map(|it| it.fingerprint).collect());
        observed |= learned.versions.values().any(|it| it.observes_an_operation);
        if observed && self.runner.commands.recover.is_some() {
            // A check that waits for a server which --recover starts would otherwise take its whole time-out.
            let marks = self.plan.stream.marks_file(last);
            let runner = self.runner(self.plan.crash_free(self.versions.events[last]), &marks, stop);
            let bare = StateRunner { timeout: took * 2, ..runner }
                .execute(CommandKind::Check, &self.runner.sandboxes, None)
                .map_err(failure)?;
            let (with, without) = (end.ending(), bare.ending());
            if (&with.exits[1..], with.shown) == (&without.exits[1..], without.shown)
                && !self.observes_an_operation(&bare)
            {
                // A check may be looking for a complaint that --recover leaves. A dump has to show contents.
                observed = self.runner.commands.check.is_some();
                self.notes.push(
                    "Only --recover reads what the stream changes, and its exit status is not judged. \
                     See that --check names the right files."
                        .into(),
                );
            }
        }
        if !observed {
            let written: Vec<_> =
                self.first.varying.written_files().take(5).map(|file| self.first.varying.path(file)).collect();
            return Err(JudgeError::Fatal(format!(
                "the judge reads nothing that the stream changes ({}), so every state would pass; check its file names{}",
                if written.is_empty() { "only names and attributes change".into() } else { written.join(", ") },
                self.runner.untested.hint(&end.read_set)
            )));
        }
        if let Some(again) = end.ran(CommandKind::DumpAgain)
            && end.ran(CommandKind::Dump).is_some_and(|first| first.stdout_digest == again.stdout_digest)
        {
            self.notes
                .push("--then changes nothing that --dump shows on the final image, so it may test little.".into());
        }
        if dumps {
            self.refuse_failure_at_a_promise(stop)?;
            self.refuse_constant_dump()?;
            self.changes =
                (0..last).map(|mark| self.change_after(mark, stop)).collect::<Result<_, _>>().map_err(failure)?;
        }
        let refusal = |error| if stop.requested() { failure(error) } else { JudgeError::Fatal(error.to_string()) };
        if let Some(calls) = self.failed_calls(stop).map_err(refusal)? {
            self.parts.insert("the program".into(), calls.usual.id);
            let (calls, ways) = calls.counts();
            self.notes.push(format!("Calls that can fail: {calls}, in {ways} ways.").into());
        }
        let files = self.watch().cover(&learned.evidence.outside | &end.outside);
        self.parts.extend(files);
        self.profile.version = Digest::of(&self.parts);
        Ok((self, kept))
    }

    fn watch(&mut self) -> &mut OutsideWatch {
        &mut Arc::get_mut(&mut self.runner).expect("a judge is vetted before it makes another").watch
    }

    pub(super) fn observes_an_operation(&self, execution: &Execution) -> bool {
        self.first
            .varying
            .narrow(&execution.read_set.queries)
            .iter()
            .any(|(query, _)| self.first.varying.is_telling(query))
    }

    /// One that never changes is right for a compaction, but tests no promise.
    fn refuse_constant_dump(&mut self) -> Result<(), JudgeError> {
        let commands = &self.runner.commands;
        let is_constant = self.legal_versions().len() == 1;
        let has_promise = self.versions.promises.values().any(|promise| matches!(promise, MarkKind::Declared));
        if is_constant && has_promise && !commands.allow_empty_marks && commands.check.is_none() {
            let problem = "--dump prints the same at every mark, so no promise would be tested; see that it shows what the \
                           program changes, or give --allow empty-marks";
            return Err(JudgeError::Fatal(problem.into()));
        }
        self.notes
            .extend(is_constant.then(|| "--dump prints the same at every mark, so only damage is tested.".into()));
        Ok(())
    }

    /// Such a mark would have no version to hold a state to.
    fn refuse_failure_at_a_promise(&self, stop: &Stop) -> Result<(), JudgeError> {
        let start = self.version(0, stop).map_err(failure)?.shown;
        for (mark, _) in self.versions.promises.iter().filter(|(_, promise)| matches!(promise, MarkKind::Declared)) {
            let version = self.version(*mark, stop).map_err(failure)?;
            if version.failed && version.shown != start {
                let text = self.plan.stream.marks().nth(mark - 1).map(|text| String::from_utf8_lossy(text));
                return Err(JudgeError::Rejects(format!(
                    "--dump fails at the mark {:?}, with no crash, so it cannot tell what that promised:\n{}",
                    text.unwrap_or_default(),
                    self.run_version(*mark, stop).map_err(failure)?.transcript()
                )));
            }
        }
        Ok(())
    }

    fn refuse_failure(&self, execution: &Execution) -> Result<(), JudgeError> {
        for (step, ran) in &execution.steps {
            let problem = match ran.exit {
                NOT_FOUND => "fails with \"command not found\". Commands start in a copy of the state, so give a \
                              program of yours as $TEARLINE_ROOT/NAME, and see that PATH has the others"
                    .into(),
                NOT_EXECUTABLE => "names a file that cannot be executed".into(),
                Exit::TimedOut => format!(
                    "times out after {} on the final image, with no crash. Raise --timeout, and start a server \
                     in the background",
                    humantime::format_duration(self.runner.commands.timeout)
                ),
                exit if !step.is_recovery() && exit != Exit::SUCCESS => {
                    "fails on the final image, with no crash, so it cannot tell what a crash broke".into()
                }
                _ => continue,
            };
            return Err(JudgeError::Rejects(format!(
                "{step} {problem}:\n{}{}",
                execution.transcript(),
                self.runner.untested.hint(&execution.read_set)
            )));
        }
        Ok(())
    }
}

fn failure(error: ExecutionError) -> JudgeError {
    match error {
        ExecutionError::Trace(TraceError::Stopped) => {
            JudgeError::Unjudged("stopped before any state was judged".into())
        }
        _ if error.is_usage() => JudgeError::Fatal(error.to_string()),
        _ => JudgeError::Fatal(format!("the commands cannot be tried on a crash-free image: {error}")),
    }
}
