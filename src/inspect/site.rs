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
    /// The indices of its callers, out to the function in which it parts from the events that it is shown with.
    pub callers: Vec<usize>,
    pub source: Vec<SourceLine>,
    /// Why there is no source.
    pub no_source: Option<String>,
    /// For each caller, its line of source, if that can be read.
    #[serde(skip)]
    pub callers_source: Vec<Option<String>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SourceLine {
    pub number: u32,
    pub text: String,
    /// It is the frame's own line.
    pub current: bool,
}

impl StoredStream {
    /// Where an event came from, as it is told apart from `others`, with `context` lines of source on each side.
    /// It reads files, and may ask a server.
    pub fn site(&self, event: usize, others: &[usize], context: u32) -> Option<SiteView> {
        let sites = &self.plan.stream.sites;
        let (site, view) = (sites.of(event)?, SiteView::new(sites, *sites.of_events.get(&event)?, None, context)?);
        let callers = site.callers(sites.of_each(others));
        let line = |at: &usize| Some(excerpt(sites, &site.frames[*at], 0).ok()?.pop()?.text);
        Some(SiteView { callers_source: callers.iter().map(line).collect(), callers, ..view })
    }
}

/// `kv.c:22, from kv.c:41, kv.c:60`. Of many callers, the nearest and the last.
pub fn trail(place: &str, callers: &[String]) -> String {
    match callers {
        [] => place.into(),
        [first, second, _, .., last] => format!("{place}, from {first}, {second}, ..., {last}"),
        _ => format!("{place}, from {}", callers.join(", ")),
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
            callers: Vec::new(),
            callers_source: Vec::new(),
        })
    }

    /// The frame and then its callers. A runtime's are left out, since they tell nothing.
    pub fn own_frames(&self) -> impl Iterator<Item = &Frame> {
        let indices = std::iter::once(&self.focus).chain(&self.callers);
        indices.map(|at| &self.frames[*at]).filter(|frame| !frame.is_runtime())
    }

    /// False where all that is known is an address.
    pub fn is_named(&self) -> bool {
        self.own_frames().next().is_some_and(|frame| frame.line.is_some() || frame.function.is_some())
    }

    /// Those frames in a few words.
    pub fn trail(&self) -> Option<String> {
        let places: Vec<_> = self.own_frames().map(Frame::place).collect();
        places.split_first().map(|(place, callers)| trail(place, callers))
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
            false
                if sites
                    .distinct
                    .iter()
                    .flat_map(|site| &site.frames)
                    .any(|it| it.module == frame.module && it.line.is_some()) =>
            {
                format!("this part of {module} has no line numbers")
            }
            false => format!("{module} has no line numbers; build it with -g, or install its debug symbols"),
        });
    };
    if file.starts_with('<') {
        return Err(format!("this code is {file}, and in no file"));
    }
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
