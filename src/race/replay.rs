//! Compares a run with its replay, and its inputs with what this machine has.

use crate::{
    model::{Digest, Event, Stream},
    record::stage::Played,
    trace::scheduler::{Input, Run},
};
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
pub fn files_digest(stream: &Stream) -> Digest {
    stream.events.iter().fold(Digest::of(&stream.base), |so_far, event| match event {
        Event::Operation(operation) => Digest::of(&(so_far, 0u8, &operation.change)),
        other => Digest::of(&(so_far, other)),
    })
}

pub fn divergence(run: &Run, stream: &Stream, again: &Played) -> Option<Divergence> {
    let outputs = [
        ("trace", run.trace == again.run.trace),
        ("ending", run.ending == again.run.ending),
        ("standard output", run.stdout.digest == again.run.stdout.digest),
        ("standard error", run.stderr.digest == again.run.stderr.digest),
        ("stream", files_digest(stream) == files_digest(&again.recording.stream)),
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
