//! The segment as a grid of cells, each shaded by its share of red states.

use super::parts::{self, Loaded, Sheet, ready};
use crate::inspect::{ColourCounts, StateMap};
use crate::model::{Colour, Count, decimal};
use crate::tui::theme::{Sign, Theme};
use crate::tui::{Context, Queue, Screen, UserAction, text};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

/// The columns before the grid, and those kept after it for each row's share of red.
const MARGINS: [usize; 2] = [2, 10];

#[derive(Default)]
pub struct Map {
    cursor: Option<Count>,
    /// A state of the selected cell.
    focus: Count,
    depth: usize,
    map: Loaded<StateMap>,
    /// Where each cell was last drawn.
    places: Vec<Rect>,
}

impl Map {
    /// With `to_worst`, the selection moves to a cell that is as bad as any, so zooming leads to red.
    fn ask(&self, to_worst: bool, context: &mut Context) {
        let focus = self.focus.clone();
        let depth = self.depth;
        context.ask(
            Queue::Read,
            move |opened, _| opened.state_map(&focus, depth),
            move |this: &mut Self, map, _| {
                if let Ok(map) = &map {
                    this.depth = map.depth;
                    let cells = map.cell_of(&this.focus).into_iter().chain(0..map.cells.len());
                    let mut worst = cells.filter(|at| map.cells[*at].split.colour() == map.whole.colour());
                    if let Some(cell) = worst.next().filter(|_| to_worst).map(|at| &map.cells[at].states)
                        && !cell.contains(&this.focus)
                    {
                        this.focus = cell.start.clone();
                    }
                }
                this.map = Some(map);
            },
        );
    }

    fn select(&mut self, cell: usize) {
        let Some(states) = ready(&self.map).and_then(|map| map.cells.get(cell)).map(|cell| &cell.states) else {
            return;
        };
        self.focus = self.cursor.as_ref().filter(|cursor| states.contains(cursor)).unwrap_or(&states.start).clone();
    }
}

impl Screen for Map {
    fn name(&self) -> &'static str {
        "map"
    }

    fn title(&self) -> String {
        "map".into()
    }

    fn load(&mut self, context: &mut Context) {
        if self.cursor.as_ref() != Some(&context.state) {
            (self.cursor, self.focus, self.map) = (Some(context.state.clone()), context.state.clone(), None);
        }
        self.ask(false, context);
    }

    fn progress(&mut self, context: &mut Context) {
        self.ask(false, context);
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect, theme: &Theme) {
        let title = format!("state map, zoom {}", ready(&self.map).map_or(0, |map| map.depth));
        let Some((mut sheet, map)) = Sheet::open(frame, area, theme, &title, &self.map) else { return };
        let selected = map.cell_of(&self.focus).unwrap_or(0);
        sheet.top([Line::styled(summary(map), theme.heading), Line::default()]);
        sheet.bottom(details(map, selected, sheet.width(), theme));

        let rows = map.cells.len().div_ceil(map.columns);
        let wide = (sheet.width().saturating_sub(MARGINS[0] + MARGINS[1]) / map.columns).clamp(1, 8);
        let tall = (sheet.height().saturating_sub(1) / rows).clamp(1, wide.div_ceil(2).max(2));
        let place = |at: usize| {
            let x = MARGINS[0] + at % map.columns * wide;
            let y = at / map.columns * tall;
            Rect::new(sheet.rest.x + x as u16, sheet.rest.y + y as u16, wide as u16, tall as u16)
        };
        self.places = (0..map.cells.len()).map(place).collect();
        for (row, cells) in map.cells.chunks(map.columns).enumerate() {
            let here = row == selected / map.columns;
            let mut spans =
                vec![Span::raw(if here { format!("{} ", theme.sign(Sign::Selected)) } else { "  ".into() })];
            for (at, cell) in (row * map.columns..).zip(cells) {
                let style = theme.conclusion(cell.split.colour().conclusion());
                // Reversed, a full cell would look empty, so the selected one shows its verdict's sign.
                let (sign, style) = match at == selected {
                    true => (theme.colour(cell.split.colour()).content.into(), style.patch(theme.selected)),
                    false => (theme.sign(shade(&cell.split)).to_string(), style),
                };
                let gap = usize::from(wide > 2);
                spans.extend([Span::styled(sign.repeat(wide - gap), style), " ".repeat(gap).into()]);
            }
            let mut lines = vec![Line::from(spans); tall];
            let red: Count = cells.iter().map(|cell| &cell.split.red).sum();
            if red != Count::ZERO {
                let share = text::percent(&red, &cells.iter().map(|cell| cell.split.states()).sum());
                let padding = (map.columns - cells.len()) * wide + 5;
                lines[0].push_span(Span::styled(format!("{share:>padding$} red"), theme.quiet));
            }
            sheet.top(lines);
        }
        let indent = " ".repeat(MARGINS[0] + selected % map.columns * wide);
        sheet.top([format!("{indent}{}", theme.sign(Sign::Pointer)).into()]);
    }

    fn act(&mut self, action: UserAction, context: &mut Context) -> bool {
        let Some(map) = ready(&self.map) else { return parts::swallows(action) };
        let at = map.cell_of(&self.focus).unwrap_or(0);
        let cells = map.cells.len();
        let is_red = |at: usize| map.cells[at].split.colour() == Colour::Red;
        match action {
            UserAction::Left => self.select(at.saturating_sub(1)),
            UserAction::Right => self.select(at + 1),
            UserAction::First => self.select(0),
            UserAction::Last => self.select(cells - 1),
            UserAction::Step(by) => {
                let row = (at / map.columns).saturating_add_signed(by as isize).min((cells - 1) / map.columns);
                self.select((row * map.columns + at % map.columns).min(cells - 1));
            }
            UserAction::NextRed | UserAction::PreviousRed => match parts::seek(at, cells, action, is_red) {
                Some(cell) => self.select(cell),
                None => return false,
            },
            UserAction::Deeper if map.is_finest() => parts::leave_for(self.focus.clone(), context),
            UserAction::Deeper | UserAction::Own("zoom-in") => {
                self.depth += 1;
                self.ask(true, context);
            }
            UserAction::Own("zoom-out") => {
                self.depth = self.depth.saturating_sub(1);
                self.ask(false, context);
            }
            _ => return false,
        }
        true
    }

    fn click(&mut self, at: Position, _: &mut Context) {
        self.places.iter().position(|place| place.contains(at)).into_iter().for_each(|cell| self.select(cell));
    }

    fn hints(&self) -> Vec<(&'static str, &'static str)> {
        let open = if ready(&self.map).is_some_and(StateMap::is_finest) { "go there" } else { "zoom in" };
        vec![("open", open), ("zoom-out", "zoom out"), ("next-red", "next red cell")]
    }
}

fn shade(split: &ColourCounts) -> Sign {
    match (split.colour(), decimal::share(&split.red, &split.states())) {
        (Colour::Green, _) => Sign::Absent,
        (Colour::Unjudged, _) => Sign::Unjudged,
        _ if split.red == split.states() => Sign::Persisted,
        (_, ..0.25) => Sign::Light,
        (_, ..0.75) => Sign::Medium,
        _ => Sign::Dark,
    }
}

fn summary(map: &StateMap) -> String {
    let states = map.whole.states();
    let [red, unjudged] = [&map.whole.red, &map.whole.unjudged].map(|part| text::percent(part, &states));
    let each = map.cells.first().map_or(Count::ZERO, |cell| cell.split.states());
    let noun = if states == Count::ONE { "state" } else { "states" };
    format!("{} {noun}, {} to a cell: {red} red, {unjudged} unjudged", decimal::short(&states), decimal::short(&each))
}

fn details(map: &StateMap, selected: usize, width: usize, theme: &Theme) -> Vec<Line<'static>> {
    let cell = &map.cells[selected];
    let room = width.saturating_sub(18);
    let number = |label: &str, count: &Count| Line::from(format!("{label:<17}{}", theme.number(count, room)));
    let mut lines = vec![number("first state", &cell.states.start), number("last state", &(&cell.states.end - 1u32))];
    lines.extend(parts::counts(&cell.split, room, theme));
    let legend = "· all green  ░ ▒ ▓ some red  █ all red  ? no red, but not all judged";
    lines.push(Line::styled(theme.ours(legend), theme.quiet));
    lines
}
