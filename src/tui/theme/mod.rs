//! Named styles and signs. No verdict rests on colour alone: each has its sign.

mod file;
mod sign;

pub use file::Themes;
pub use sign::Sign;

use crate::explain::explanation::Tone;
use crate::model::{Colour, Conclusion, Fate};
use crate::store::RunEntry;
use crate::text::words::{self, printable};
use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};
use ratatui::symbols::border;
use ratatui::text::{Line, Span};
use ratatui::widgets::Block;
use sign::{BARS, SIGNS};

#[derive(Clone, Debug, Default)]
pub struct Theme {
    pub name: String,
    /// Always empty, so that it covers no other style. The file's `text` lies under everything.
    pub plain: Style,
    pub heading: Style,
    pub focus: Style,
    pub selected: Style,
    pub notice: Style,
    pub quiet: Style,
    pub green: Style,
    pub red: Style,
    pub incomplete: Style,
    pub bounded: Style,
    pub persisted: Style,
    pub torn: Style,
    pub absent: Style,
    pub changed: Style,
    pub barrier: Style,
    pub mark: Style,
    border: Style,
    text: Style,
    /// One character each, in the order of [`Sign`].
    signs: Vec<String>,
    bars: [char; 8],
}

impl Theme {
    fn bare() -> Self {
        Self { signs: SIGNS.iter().map(|(_, usual)| usual.to_string()).collect(), bars: BARS, ..Self::default() }
    }

    pub fn sign(&self, sign: Sign) -> char {
        self.signs[sign as usize].chars().next().unwrap_or(' ')
    }

    /// Text of our own, with each usual sign as this theme has it. Users' text never goes through this.
    pub fn ours(&self, text: &str) -> String {
        let swap = |c: char| match SIGNS.iter().position(|(_, usual)| *usual == c && !c.is_ascii()) {
            Some(at) => self.signs[at].chars().next().unwrap_or(c),
            None => BARS.iter().position(|bar| *bar == c).map_or(c, |at| self.bars[at]),
        };
        text.chars().map(swap).collect()
    }

    /// A line of an explanation, in which only the first character can be a sign of ours.
    pub fn signed(&self, text: &str) -> String {
        let (sign, rest) = text.split_at(text.ceil_char_boundary(1));
        self.ours(sign) + rest
    }

    pub fn tone(&self, tone: Tone) -> Style {
        match tone {
            Tone::Heading => self.heading,
            Tone::Plain => self.plain,
            Tone::Dim => self.quiet,
            Tone::Green => self.green,
            Tone::Red => self.red,
            Tone::Unjudged => self.incomplete,
        }
    }

    /// A bar as high as a share between 0 and 1.
    pub fn bar(&self, share: f64) -> char {
        self.bars[((share * 7.0) as usize).min(7)]
    }

    pub fn conclusion(&self, conclusion: Conclusion) -> Style {
        match conclusion {
            Conclusion::Green => self.green,
            Conclusion::Bounded => self.bounded,
            Conclusion::Accepted | Conclusion::Incomplete => self.incomplete,
            Conclusion::Red => self.red,
        }
    }

    pub fn fate(&self, fate: Fate) -> Style {
        match fate {
            Fate::Persisted => self.persisted,
            Fate::Torn | Fate::Zeros => self.torn,
            Fate::Absent => self.absent,
        }
    }

    pub fn verdict(&self, conclusion: Conclusion) -> Span<'static> {
        Span::styled(self.ours(words::conclusion(conclusion).0), self.conclusion(conclusion))
    }

    /// The sign of a scheduled run.
    pub fn ending(&self, run: &RunEntry) -> Span<'static> {
        self.verdict(if run.failed { Conclusion::Red } else { Conclusion::Green })
    }

    pub fn colour(&self, colour: Colour) -> Span<'static> {
        match colour {
            Colour::Unjudged => Span::styled(self.sign(Sign::Unjudged).to_string(), self.incomplete),
            judged => self.verdict(judged.conclusion()),
        }
    }

    pub fn fate_sign(&self, fate: Fate) -> Span<'static> {
        Span::styled(self.ours(words::fate(fate).0), self.fate(fate))
    }

    /// The panel with the focus is told by its title's sign as well as its colour.
    pub fn panel(&self, title: &str, focused: bool) -> Block<'_> {
        let sign = |sign: Sign| self.signs[sign as usize].as_str();
        let border = border::Set {
            top_left: sign(Sign::TopLeft),
            top_right: sign(Sign::TopRight),
            bottom_left: sign(Sign::BottomLeft),
            bottom_right: sign(Sign::BottomRight),
            vertical_left: sign(Sign::Vertical),
            vertical_right: sign(Sign::Vertical),
            horizontal_top: sign(Sign::Horizontal),
            horizontal_bottom: sign(Sign::Horizontal),
        };
        let title = format!(" {}{} ", self.ours(if focused { "● " } else { "" }), printable(title));
        Block::bordered().border_set(border).title(title).border_style(if focused { self.focus } else { self.border })
    }

    /// A row of a list. A sign marks the selection, for a terminal that shows no style.
    pub fn row<'a>(&self, selected: bool, mut spans: Vec<Span<'a>>) -> Line<'a> {
        // In reverse video each colour would become a patch of background.
        if selected && self.selected.add_modifier.contains(Modifier::REVERSED) {
            spans.iter_mut().for_each(|span| span.style = Style { fg: None, ..span.style }.not_dim());
        }
        let sign = if selected { self.sign(Sign::Selected) } else { ' ' };
        let line: Line = std::iter::once(sign.to_string().into()).chain(spans).collect();
        line.style(if selected { self.selected } else { self.plain })
    }

    /// Gives the theme's own colours to whatever was drawn with none.
    pub(super) fn ground(&self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            for (colour, own) in [(&mut cell.fg, self.text.fg), (&mut cell.bg, self.text.bg)] {
                *colour = own.filter(|_| *colour == Color::Reset).unwrap_or(*colour);
            }
        }
    }
}
