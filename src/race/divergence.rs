//! Compares a run with its replay, and its inputs with what this machine has.

use crate::model::{Body, Digest, Event, Inode, Operation, Stream};
use crate::ptrace::TraceError;
use crate::record::program::{ProgramError, RecordedRun};
use crate::scheduler::{Input, Run};
use std::path::Path;

/// The first way in which a replay is not the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Divergence {
    Step(usize),
    /// Each step is the same, and this is not.
    Output(&'static str),
}

/// Covers every change to the working folder, every barrier and every mark. It covers the base too, which holds what no
/// operation does: a new link's target, a new file's permissions, and the synced data of a file that was moved in.
/// A stream of format 1 has no times or attributes, and fewer marks and stores to mappings, so only its end can be compared.
fn is_same_stream(then: &Stream, now: &Stream) -> bool {
    let end = |stream: &Stream| {
        let mut inodes = stream.base.to_vec();
        let operations =
            stream.events.iter().filter_map(|it| if let Event::Operation(it) = it { Some(it) } else { None });
        operations.flat_map(Operation::effects).for_each(|effect| inodes[effect.file.0 as usize].apply(&effect.action));
        let body = |inode: &Inode| match &inode.body {
            Body::File(contents) => Digest::of(&(contents.size(), contents.digest(0..contents.size()))),
            other => Digest::of(other),
        };
        Digest::of(&inodes.iter().map(body).collect::<Vec<_>>())
    };
    match then.base.first().and_then(|root| root.attributes.modified) {
        Some(_) => then.digest() == now.digest(),
        None => end(then) == end(now),
    }
}

pub fn divergence(run: &Run, stream: &Stream, again: &RecordedRun) -> Option<Divergence> {
    let outputs = [
        ("trace", run.trace == again.run.trace),
        ("ending", run.ending == again.run.ending),
        ("standard output", run.stdout.digest == again.run.stdout.digest),
        ("standard error", run.stderr.digest == again.run.stderr.digest),
        ("stream", is_same_stream(stream, &again.recording.stream)),
    ];
    let output = outputs.into_iter().find(|(_, same)| !same).map(|(name, _)| Divergence::Output(name));
    run.first_difference(&again.run).map(Divergence::Step).or(output)
}

/// Each input that is not here as the run found it, with what has become of it.
pub fn changed_inputs(run: &Run) -> Vec<(&Path, &'static str)> {
    let changed = run.inputs.iter().filter_map(|(path, then)| {
        let (path, now) = (Path::new(path), then.here(Path::new(path)));
        let change = match (then, &now) {
            _ if then.is_like(&now) => return None,
            (_, Input::Missing) => "is missing",
            (Input::Missing, _) => "exists, and did not then",
            (Input::File { contents, size, .. }, Input::File { contents: now, size: size_now, .. }) => {
                if (contents, size) == (now, size_now) { "has other permissions" } else { "has other contents" }
            }
            (Input::Directory(_), Input::Directory(_)) => "has other entries",
            (Input::Link(_), Input::Link(_)) => "links to another place",
            _ => "is another kind of file",
        };
        Some((path, change))
    });
    changed.collect()
}

pub fn is_stop(error: &ProgramError) -> bool {
    matches!(error, ProgramError::Trace(TraceError::Stopped))
}
