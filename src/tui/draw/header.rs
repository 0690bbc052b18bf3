//! Where the cursor is, and how judging goes.

use crate::model::decimal;
use crate::report;
use crate::store::StreamEntry;
use crate::text::words::{self, printable};
use crate::tui::explorer::{Explorer, Level};
use crate::tui::screens::runs::RunsScreen;
use crate::tui::theme::Theme;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{LineGauge, Paragraph};
use unicode_width::UnicodeWidthStr;

const TITLE: &str = "tearline  ";

/// A stream's name is shortened no further than this to make room for the other breadcrumbs.
const LEAST_NAME: usize = 12;

pub fn draw(frame: &mut Frame, area: Rect, explorer: &Explorer) {
    let [place, speed, progress] = Layout::vertical([Constraint::Length(1); 3]).areas(area);
    if let Some(runs) = &explorer.runs {
        return frame
            .render_widget(Paragraph::new(of_runs(runs, &explorer.preferences.theme, area.width.into())), area);
    }
    frame.render_widget(breadcrumbs(explorer, place.width.into()), place);
    let theme = &explorer.preferences.theme;
    let running = explorer.run.is_some();
    let Some(status) = (if running { explorer.snapshot.streams.last() } else { explorer.status() }) else {
        let doing = explorer.run.as_ref().map(|run| run.doing().unwrap_or(theme.ours("recording…")));
        return frame.render_widget(Line::from(printable(&doing.unwrap_or_default())), speed);
    };
    let (entry, totals) = (&status.entry, &status.entry.totals);
    let adapter = printable(&format!("{} on {}", entry.profile.backend, entry.profile.adapter));
    let figures = match running {
        true => Some(format!(
            "  {} {}",
            report::live_rate(entry, &explorer.meter.per_second()),
            explorer.meter.sparkline(theme)
        )),
        false => {
            report::mean_rate(entry).map(|rate| format!("  {rate}")).filter(|it| it.len() < speed.width as usize / 2)
        }
    };
    let figures = Line::from(figures.unwrap_or_default());
    let widths = [Constraint::Fill(1), Constraint::Length(figures.width() as u16)];
    let [left, right] = Layout::horizontal(widths).areas(speed);
    frame.render_widget(Line::from(adapter), left);
    frame.render_widget(figures, right);

    let percent = report::percent_judged(totals);
    let states = decimal::short(&totals.states);
    let label =
        format!("{} {percent}% of {states} states, {}", theme.fit(&entry.name, 26).trim_end(), phase(explorer, entry));
    let [filled, unfilled] = ["━", "─"].map(|sign| theme.ours(sign));
    let gauge = LineGauge::default().ratio(decimal::share(&totals.judged(), &totals.states)).label(label);
    let gauge = gauge.filled_symbol(&filled).unfilled_symbol(&unfilled);
    frame.render_widget(gauge.filled_style(theme.focus).unfilled_style(theme.quiet), progress);
}

/// What came of judging the selected stream again, above the body. Returns the rest of the body.
pub fn changes(frame: &mut Frame, body: Rect, explorer: &Explorer) -> Rect {
    let is_own = |(id, _): &&(_, _)| explorer.runs.is_none() && explorer.status().is_some_and(|it| it.entry.id == *id);
    let Some((_, lines)) = explorer.again.changes.as_ref().filter(is_own) else { return body };
    let theme = &explorer.preferences.theme;
    let height = lines.len().min(usize::from(body.height / 4)) as u16;
    let [top, rest] = Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]).areas(body);
    let lines = lines
        .iter()
        .map(|line| Line::styled(theme.clip(&theme.signed(&line.text), body.width.into()), theme.tone(line.tone)));
    frame.render_widget(Paragraph::new(Vec::from_iter(lines)), top);
    rest
}

fn of_runs(runs: &RunsScreen, theme: &Theme, width: usize) -> Vec<Line<'static>> {
    let (crumbs, entry) = runs.heading();
    let crumbs = theme.fit(&crumbs.join(&theme.ours(" › ")), width.saturating_sub(TITLE.len()));
    let about = entry.map(|entry| {
        let (steps, preemptions) = (words::count(entry.steps, "step"), words::count(entry.preemptions, "preemption"));
        let about = format!(" run {} {}; {steps}, {preemptions}", entry.id.short(), entry.outcome);
        Line::from(vec![theme.ending(entry), theme.clip(&about, width.saturating_sub(1)).into()])
    });
    [Line::from(vec![Span::styled(TITLE, theme.heading), crumbs.into()])].into_iter().chain(about).collect()
}

fn phase(explorer: &Explorer, entry: &StreamEntry) -> String {
    let snapshot = &explorer.snapshot;
    let whole = entry.totals.judged() == entry.totals.states || entry.bound_covered;
    let phase = match &explorer.run {
        None if snapshot.streams.iter().all(|status| status.entry.id != entry.id) => return "stored".into(),
        None if whole => "done".into(),
        None => format!("stopped; {} goes on", explorer.preferences.keymap.way("resume")),
        Some(run) if run.is_paused() => "paused".into(),
        Some(_) if snapshot.judging => report::left(entry, &explorer.meter.per_second()),
        Some(run) => run.doing().map_or("recording".into(), |doing| printable(&doing)),
    };
    match (snapshot.waiting, &explorer.run) {
        (0, _) => phase,
        (waiting, Some(_)) => format!("{phase}, {waiting} waiting"),
        (waiting, None) => format!("{phase}, {waiting} not started"),
    }
}

/// Where room is short, the stream's name gives way first, and then the start of the rest.
fn breadcrumbs(explorer: &Explorer, width: usize) -> Line<'static> {
    let theme = &explorer.preferences.theme;
    let mut crumbs = Vec::new();
    if explorer.level >= Level::Segments {
        crumbs.push(format!("segment {}", explorer.segment()));
    }
    if explorer.level >= Level::States {
        crumbs.push(format!(
            "state {}",
            theme.number(&explorer.state, if explorer.screens.is_empty() { 27 } else { 15 })
        ));
    }
    crumbs.extend(explorer.screens.iter().map(|screen| printable(&screen.title())));
    let rest: String = crumbs.iter().map(|crumb| theme.ours(" › ") + crumb).collect();
    let room = width.saturating_sub(TITLE.len());
    let name = explorer.status().map_or("", |status| &status.entry.name);
    let name = theme.fit(name, room.saturating_sub(rest.width()).max(LEAST_NAME)).trim_end().to_owned();
    let rest = theme.fit(&rest, room.saturating_sub(name.width()));
    Line::from(vec![Span::styled(TITLE, theme.heading), name.into(), rest.into()])
}
