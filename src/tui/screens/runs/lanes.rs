//! A lane for each thread, the steps around the playhead, and the source there.

use super::OpenRun;
use crate::race::StepView;
use crate::scheduler::Phase;
use crate::store::StoredRun;
use crate::tui::screens::parts::{self, Sheet};
use crate::tui::screens::source;
use crate::tui::text;
use crate::tui::theme::{Sign, Theme};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

const LABEL_WIDTH: usize = 16;
const PLACE_WIDTH: usize = 18;

/// From this width on, the source is beside the steps, and not one line below them.
const WIDE: u16 = 130;

pub fn draw(frame: &mut Frame, area: Rect, theme: &Theme, trail: &mut OpenRun) {
    let lanes = trail.run.run.threads.len().min(usize::from(area.height / 4).max(1));
    let [top, rest] = Layout::vertical([Constraint::Length(lanes as u16 + 4), Constraint::Fill(1)]).areas(area);
    strip(Sheet::new(frame, top, theme, "threads", false), theme, trail, lanes);
    let beside = if area.width >= WIDE { area.width * 2 / 5 } else { 0 };
    let [left, right] = Layout::horizontal([Constraint::Fill(1), Constraint::Length(beside)]).areas(rest);
    steps(Sheet::new(frame, left, theme, "steps", true), theme, trail);
    if beside > 0 {
        source(frame, right, theme, trail, false);
    }
}

/// A column is a step. Where threads are many, the lanes are those around the playhead's.
fn strip(mut sheet: Sheet, theme: &Theme, trail: &mut OpenRun, lanes: usize) {
    let run = &trail.run.run;
    let playhead = trail.playhead();
    let columns = text::window(playhead, run.steps.len(), sheet.width().saturating_sub(LABEL_WIDTH));
    let current = run.steps.get(playhead).map_or(0, |step| step.thread as usize - 1);
    let area = Rect { x: sheet.rest.x + LABEL_WIDTH as u16, width: columns.len() as u16, ..sheet.rest };
    let sign = |sign: Sign, style| Span::styled(theme.sign(sign).to_string(), style);
    for index in text::window(current, run.threads.len(), lanes) {
        let is_its = |at: &usize| run.steps[*at].thread as usize == index + 1;
        let mut latest = (0..columns.start).rfind(is_its);
        let label = theme.clip(&format!("{:>2} {}", index + 1, run.threads[index].name), LABEL_WIDTH - 1) + " ";
        let cells = columns.clone().map(|at| {
            latest = Some(at).filter(is_its).or(latest);
            match latest.map(|latest| &run.steps[latest]) {
                _ if is_its(&at) => sign(Sign::Persisted, if at == playhead { theme.focus } else { theme.persisted }),
                _ if at == playhead => sign(Sign::Vertical, theme.focus),
                None => " ".into(),
                Some(step) if step.call.starts_with("exit") => " ".into(),
                Some(step) if step.phase == Phase::Waits => sign(Sign::Absent, theme.quiet),
                Some(_) => sign(Sign::Horizontal, theme.quiet),
            }
        });
        let label = Span::styled(label, if index == current { theme.heading } else { theme.plain });
        sheet.top([std::iter::once(label).chain(cells).collect()]);
    }
    let marks = columns.clone().map(|at| match flag(theme, trail, at) {
        flag if at == playhead && flag.content == " " => sign(Sign::Pointer, theme.focus),
        flag => flag,
    });
    let from = Span::styled(theme.clip(&format!("   from {}", columns.start), LABEL_WIDTH), theme.quiet);
    let legend = theme.ours("█ runs  ─ could run  · waits  ◆ preemption  ★ bookmark  ▲ playhead");
    sheet.top([std::iter::once(from).chain(marks).collect(), Line::styled(legend, theme.quiet)]);
    trail.strip = (area, columns.start);
}

fn flag(theme: &Theme, trail: &OpenRun, at: usize) -> Span<'static> {
    match trail.note_at(at) {
        Some(_) => Span::styled(theme.ours("★"), theme.mark),
        None => preempted(theme, &trail.run, at),
    }
}

pub fn preempted(theme: &Theme, run: &StoredRun, at: usize) -> Span<'static> {
    let is_preempted = run.run.steps.get(at).is_some_and(|step| !step.preemptions.is_empty());
    if is_preempted { Span::styled(theme.ours("◆"), theme.red) } else { " ".into() }
}

/// A step's thread and call in exactly `width` columns, with its place if there is room.
pub fn cells(theme: &Theme, view: Option<StepView>, width: usize) -> [Span<'static>; 2] {
    let Some(view) = view else { return [" ".repeat(width).into(), "".into()] };
    let room = if width >= 3 * PLACE_WIDTH { PLACE_WIDTH } else { 0 };
    let call = theme.clip(&format!("{:>2} {}", view.thread, view.text), width - room);
    [call.into(), Span::styled(theme.clip(&format!(" {}", view.place.unwrap_or_default()), room), theme.quiet)]
}

fn steps(mut sheet: Sheet, theme: &Theme, trail: &mut OpenRun) {
    let (width, playhead) = (sheet.width(), trail.playhead());
    let preemptions = trail.run.view(playhead).map(|view| view.preemptions).unwrap_or_default();
    let remarks = trail.note_at(playhead).map(|note| (theme.ours("★ ") + note, theme.mark));
    let remarks = preemptions.iter().map(|words| (theme.ours("◆ ") + words, theme.red)).chain(remarks);
    let mut remarks: Vec<_> = remarks
        .map(|(words, style)| Span::styled(theme.clip(&words, width).trim_end().to_owned() + "  ", style))
        .collect();
    remarks.truncate(3);
    let site = trail.site.as_ref().filter(|(step, _)| *step == playhead).and_then(|(_, site)| site.as_ref());
    let line = site
        .and_then(|site| Some(format!("{}  {}", site.place, site.source.iter().find(|it| it.current)?.text.trim())));
    let rule = Line::styled(theme.sign(Sign::Horizontal).to_string().repeat(width), theme.quiet);
    sheet.bottom([rule, remarks.into(), theme.clip(&line.unwrap_or_default(), width).into()]);
    let mut list = std::mem::take(&mut trail.steps);
    list.fill(&mut sheet, theme, |at| {
        let start = [Span::styled(format!("{at:>6} "), theme.quiet), flag(theme, trail, at)];
        start.into_iter().chain(cells(theme, trail.run.view(at), width.saturating_sub(9))).collect()
    });
    trail.steps = list;
}

pub fn source(frame: &mut Frame, area: Rect, theme: &Theme, trail: &mut OpenRun, focused: bool) {
    let playhead = trail.playhead();
    let mut sheet = Sheet::new(frame, area, theme, &format!("source at step {playhead}"), focused);
    let width = sheet.width();
    sheet.top(trail.run.view(playhead).map(|view| Line::styled(theme.clip(&view.text, width), theme.heading)));
    match trail.site.as_ref().filter(|(step, _)| *step == playhead) {
        None => sheet.top([Line::styled(theme.ours("working…"), theme.quiet)]),
        Some((_, None)) => sheet.top(parts::wrapped("This step has no stack.", width, theme.quiet)),
        Some((_, Some(site))) => source::stack_and_source(&mut sheet, site, &mut trail.frames, theme),
    }
}
