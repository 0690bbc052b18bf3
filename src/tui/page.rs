//! Wrapped text in a panel that scrolls.

use super::text;
use super::theme::Theme;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use ratatui::widgets::Paragraph;
use unicode_width::UnicodeWidthStr;

pub struct TextPage<'a> {
    pub theme: &'a Theme,
    /// The columns inside the panel.
    pub width: usize,
    pub lines: Vec<Line<'static>>,
    /// How to scroll, where the usual keys do something else.
    pub scroll_key: Option<String>,
    area: Rect,
}

impl<'a> TextPage<'a> {
    /// `area` includes the panel's border.
    pub fn new(theme: &'a Theme, area: Rect) -> Self {
        Self { theme, width: area.width.saturating_sub(2).into(), lines: Vec::new(), scroll_key: None, area }
    }

    /// `text` wraps under itself, after `head`. The head is our own text, with its usual signs.
    pub fn add(&mut self, head: &str, text: &str, style: Style) {
        let (head, indent) = (self.theme.ours(head), " ".repeat(head.width()));
        for (at, part) in text::wrap(text, self.width.saturating_sub(indent.len())).iter().enumerate() {
            self.lines.push(Line::styled(format!("{}{part}", if at == 0 { &head } else { &indent }), style));
        }
    }

    pub fn labelled(&mut self, label: &str, text: &str) {
        self.add(&format!("{label:<9} "), text, self.theme.plain);
    }

    pub fn blank(&mut self) {
        self.lines.push(Line::default());
    }

    pub fn heading(&mut self, text: &str) {
        if !self.lines.is_empty() {
            self.blank();
        }
        self.add("", text, self.theme.heading);
    }

    /// How many lines show at once.
    pub fn height(&self) -> usize {
        self.area.height.saturating_sub(2).into()
    }

    /// `scroll` is the first line to show, and is kept within the page.
    pub fn draw(self, frame: &mut Frame, title: &str, focused: bool, scroll: &mut usize) {
        let height = self.height();
        let below = self.lines.len().saturating_sub(height);
        *scroll = below.min(*scroll);
        let mut block = self.theme.panel(title, focused);
        if let more @ 1.. = below - *scroll {
            let key = self.scroll_key.map(|key| format!("({key}) ")).unwrap_or_default();
            block = block.title_bottom(Line::from(self.theme.ours(&format!(" ↓ {more} more ")) + &key).right_aligned());
        }
        let shown: Vec<_> = self.lines.into_iter().skip(*scroll).take(height).collect();
        frame.render_widget(Paragraph::new(shown).block(block), self.area);
    }
}
