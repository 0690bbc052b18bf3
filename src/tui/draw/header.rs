//! Where the cursor is, and how judging goes.

use super::theme;
use crate::{
    app::words::{self, printable},
    model::decimal,
    tui::explorer::{Explorer, Level},
};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
    widgets::LineGauge,
};

pub fn draw(frame: &mut Frame, area: Rect, explorer: &Explorer) {
    let [place, speed, progress] = Layout::vertical([Constraint::Length(1); 3]).areas(area);
    frame.render_widget(breadcrumbs(explorer), place);
    let snapshot = &explorer.snapshot;
    let Some(status) = snapshot.streams.last().or(explorer.status()) else {
        return frame.render_widget(if snapshot.finished { "" } else { "recording…" }, speed);
    };
    let (entry, totals, rate) = (&status.entry, &status.entry.totals, explorer.meter.per_second());
    let adapter = printable(&format!("{} on {}", entry.profile.backend, entry.profile.adapter));
    let figures = explorer.run.map(|_| format!("  {} {}", words::live_rate(entry, rate), explorer.meter.sparkline()));
    let figures = Line::from(figures.unwrap_or_default());
    let widths = [Constraint::Fill(1), Constraint::Length(figures.width() as u16)];
    let [left, right] = Layout::horizontal(widths).areas(speed);
    frame.render_widget(adapter, left);
    frame.render_widget(figures, right);

    let phase = match explorer.run {
        None => "stored".into(),
        Some(_)
            if snapshot.finished
                && (totals.judged() == totals.states || entry.bound_covered)
                && snapshot.waiting == 0 =>
        {
            "done".into()
        }
        Some(_) if snapshot.finished => "stopped".into(),
        Some(run) if run.is_paused() => "paused".into(),
        Some(_) if snapshot.judging => words::left(entry, rate),
        Some(_) => "recording".into(),
    };
    let waiting = if snapshot.waiting > 0 { format!(", {} waiting", snapshot.waiting) } else { String::new() };
    let (percent, states) = (words::percent_judged(totals), decimal::short(&totals.states));
    let label =
        format!("{} {percent}% of {states} states, {phase}{waiting}", super::lists::fit(&entry.name, 26).trim_end());
    let gauge = LineGauge::default().ratio(decimal::share(&totals.judged(), &totals.states)).label(label);
    frame.render_widget(gauge.filled_symbol("━").filled_style(theme::FOCUS).unfilled_style(theme::QUIET), progress);
}

fn breadcrumbs(explorer: &Explorer) -> Line<'static> {
    let mut crumbs: Vec<_> = explorer.status().map(|status| printable(&status.entry.name)).into_iter().collect();
    if explorer.level >= Level::Segments {
        crumbs.push(format!("segment {}", explorer.segment()));
    }
    if explorer.level >= Level::States {
        crumbs.push(format!("state {}", super::lists::number(&explorer.state, 27)));
    }
    Line::from(vec![Span::styled("tearline  ", theme::HEADING), crumbs.join(" › ").into()])
}
