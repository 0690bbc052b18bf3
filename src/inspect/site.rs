//! A site as a front end shows it: the stack, the frame that matters, and the source around it.
//!
//! An imported stream can name any path, so only regular files of a bounded size are read, and all is made printable.

use crate::model::{Digest, Frame, SiteId, Sites};
use crate::ptrace::stacks::sources;
use crate::store::StoredStream;
use crate::text::words::printable;
use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct SiteView {
    /// 0 for a script.
    pub thread: u32,
    pub thread_name: String,
    /// The innermost is first.
    pub frames: Vec<Frame>,
    /// The index of the frame whose source is given.
    pub focus: usize,
    /// That frame in a few words, such as `save.c:12`.
    pub place: String,
    pub source: Vec<SourceLine>,
    /// Why there is no source.
    pub no_source: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SourceLine {
    pub number: u32,
    pub text: String,
    /// It is the frame's own line.
    pub current: bool,
}

impl StoredStream {
    /// Where an event came from, with `context` lines of source on each side. It reads files, and may ask a server.
    pub fn site(&self, event: usize, context: u32) -> Option<SiteView> {
        let sites = &self.plan.stream.sites;
        SiteView::new(sites, *sites.of_events.get(&event)?, None, context)
    }
}

impl SiteView {
    /// `frame` chooses another frame than the innermost of the user's own.
    pub fn new(sites: &Sites, id: SiteId, frame: Option<usize>, context: u32) -> Option<Self> {
        let site = sites.get(id)?;
        let focus = frame.or(site.focus())?;
        let source = excerpt(sites, site.frames.get(focus)?, context);
        let frames: Vec<_> = site.frames.iter().map(printable_frame).collect();
        Some(Self {
            thread: site.thread,
            thread_name: printable(&site.thread_name),
            place: frames[focus].place(),
            frames,
            focus,
            no_source: source.as_ref().err().map(|why| printable(why)),
            source: source.unwrap_or_default(),
        })
    }
}

fn printable_frame(frame: &Frame) -> Frame {
    let [function, module, file] = [&frame.function, &frame.module, &frame.file].map(|it| it.as_deref().map(printable));
    Frame { function, module, file, ..*frame }
}

fn excerpt(sites: &Sites, frame: &Frame, context: u32) -> Result<Vec<SourceLine>, String> {
    let (Some(file), Some(line)) = (&frame.file, frame.line) else {
        let module = frame.module.as_deref().unwrap_or("this code");
        return Err(match frame.is_runtime() {
            true => format!("{module} is part of the runtime, whose lines are not kept"),
            false => format!("{module} has no line numbers; build it with -g, or install its debug symbols"),
        });
    };
    let build_id = frame.module.as_ref().and_then(|module| sites.build_ids.get(module));
    let text = match sites.texts.get(file) {
        Some(text) => text.clone(),
        None => {
            sources::find(file, build_id.map(String::as_str)).map_err(|why| format!("cannot read {file}: {why}"))?
        }
    };
    if sites.digests.get(file).is_some_and(|recorded| *recorded != Digest::of(&text)) {
        return Err(format!("{file} has changed since the recording, so its lines may have moved"));
    }
    let near = (1..).zip(text.lines()).filter(|(number, _)| line.abs_diff(*number) <= context);
    let shown = |(number, text): (u32, &str)| SourceLine {
        number,
        text: printable(&text.replace('\t', "    ")),
        current: number == line,
    };
    let lines: Vec<_> = near.map(shown).collect();
    if lines.iter().any(|line| line.current) { Ok(lines) } else { Err(format!("{file} no longer has a line {line}")) }
}
