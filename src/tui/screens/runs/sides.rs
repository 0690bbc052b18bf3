//! The passing and the failing run, step beside step.

use super::{OpenRun, lanes};
use crate::store::StoredRun;
use crate::text::words;
use crate::tui::screens::parts::Sheet;
use crate::tui::theme::{Sign, Theme};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

const NUMBER_WIDTH: usize = 8;

pub fn draw(frame: &mut Frame, area: Rect, theme: &Theme, trail: &mut OpenRun) {
    let (Some(peer), playhead) = (&trail.peer, trail.playhead()) else { return };
    let title = trail
        .difference
        .map_or("the runs have the same steps".into(), |at| format!("the runs first differ at step {at}"));
    let mut sheet = Sheet::new(frame, area, theme, &title, true);
    let sides: [&StoredRun; 2] = if trail.run.entry.failed { [peer, &trail.run] } else { [&trail.run, peer] };
    let width = sheet.width();
    let half = sheet.width().saturating_sub(NUMBER_WIDTH + 1) / 2;
    let heads = sides.map(|side| {
        let entry = &side.entry;
        let head =
            format!(" {} {}, {}", entry.id.short(), entry.outcome, words::count(entry.preemptions, "preemption"));
        [theme.ending(entry), Span::styled(theme.clip(&head, half), theme.heading)]
    });
    sheet.top([std::iter::once(" ".repeat(NUMBER_WIDTH).into()).chain(heads.concat()).collect()]);

    let whole = sides.map(|side| {
        let words = side.view(playhead).map_or("it has ended".into(), |view| view.line());
        Line::from(vec![theme.ending(&side.entry), theme.clip(&format!(" {words}"), width.saturating_sub(1)).into()])
    });
    let preemptions = sides.iter().filter_map(|side| side.view(playhead)).flat_map(|view| view.preemptions);
    let preemption = preemptions.last().map(|words| theme.ours("◆ ") + &words).unwrap_or_default();
    let rule = Line::styled(theme.sign(Sign::Horizontal).to_string().repeat(width), theme.quiet);
    sheet.bottom([rule].into_iter().chain(whole).chain([Line::styled(theme.clip(&preemption, width), theme.red)]));

    // The rows go on to the end of the longer run, though the playhead stays within its own.
    trail.steps.set_length(sides[0].run.steps.len().max(sides[1].run.steps.len()));
    trail.steps.fill(&mut sheet, theme, |at| {
        let parted = trail.difference.is_some_and(|first| at >= first);
        let side = |side: &StoredRun| {
            let [call, place] = lanes::cells(theme, side.view(at), half.saturating_sub(1));
            [lanes::preempted(theme, side, at), call.style(if parted { theme.plain } else { theme.quiet }), place]
        };
        let between =
            if parted { Span::styled(theme.ours("┃"), theme.changed) } else { Span::styled("=", theme.quiet) };
        [&[Span::styled(format!("{at:>6} "), theme.quiet)][..], &side(sides[0]), &[between], &side(sides[1])].concat()
    });
    trail.go(playhead);
}
