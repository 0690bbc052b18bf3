//! The runs of the store, a run's bookmarks, and the endings of a check.

use super::{OpenRun, RunCheck};
use crate::store::RunEntry;
use crate::text::words::count;
use crate::tui::screens::parts::{self, List, Loaded, Sheet};
use crate::tui::theme::Theme;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use std::sync::atomic::Ordering;

pub fn runs(frame: &mut Frame, area: Rect, theme: &Theme, all: &Loaded<Vec<(RunEntry, bool)>>, rows: &mut List) {
    let Some((mut sheet, runs)) = Sheet::open(frame, area, theme, "runs", all) else { return };
    let width = sheet.width();
    let half = sheet.width().saturating_sub(18) / 2;
    if runs.is_empty() {
        return sheet.top(parts::wrapped(
            "There is no run yet. `tearline run` and `tearline race` make them.",
            width,
            theme.quiet,
        ));
    }
    rows.fill(&mut sheet, theme, |at| {
        let (entry, latest) = &runs[at];
        let rest = format!(" {}, {}", entry.outcome, count(entry.steps, "step"));
        vec![
            theme.ending(entry),
            Span::styled(format!(" {} ", entry.id.short()), theme.quiet),
            Span::styled(theme.fit(&entry.name, half), if *latest { theme.plain } else { theme.quiet }),
            theme.clip(&rest, half + 1).into(),
        ]
    });
}

pub fn bookmarks(frame: &mut Frame, area: Rect, theme: &Theme, trail: &OpenRun, notes: &mut List) {
    let mut sheet = Sheet::new(frame, area, theme, "bookmarks", true);
    let room = sheet.width().saturating_sub(14);
    notes.set_length(trail.bookmarks.len());
    notes.fill(&mut sheet, theme, |at| {
        let bookmark = &trail.bookmarks[at];
        vec![
            Span::styled(format!("{:<13}", bookmark.place.to_string()), theme.mark),
            theme.clip(&bookmark.note, room).into(),
        ]
    });
}

pub fn check(frame: &mut Frame, area: Rect, theme: &Theme, RunCheck { step, progress, report }: &RunCheck) {
    let so_far =
        report.is_none().then(|| format!(": {}", count(progress.schedules.load(Ordering::Relaxed), "schedule")));
    let title = format!("check from step {step}{}", so_far.unwrap_or_default());
    let Some((mut sheet, report)) = Sheet::open(frame, area, theme, &title, report) else { return };
    let width = sheet.width();
    sheet.top([
        vec![theme.verdict(report.verdict), Span::styled(format!(" {}", report.headline()), theme.heading)].into()
    ]);
    sheet.top(parts::wrapped(
        &format!("Each has this run's steps before step {step}, and varies the rest."),
        width,
        theme.quiet,
    ));
    sheet.top([Line::default()]);
    sheet.top(report.endings.iter().map(|it| {
        let bar = theme.ours("█").repeat((it.schedules * 20).div_ceil(report.schedules) as usize);
        let bar = Span::styled(format!("{bar:<21}"), theme.conclusion(it.verdict));
        let ending = theme.clip(&it.ending, width.saturating_sub(29));
        vec![theme.verdict(it.verdict), format!(" {:>5} ", it.schedules).into(), bar, ending.into()].into()
    }));
    sheet.top([Line::default()]);
    report.notes.iter().for_each(|note| sheet.top(parts::wrapped(note, width, theme.quiet)));
}
