//! Some states, counted by colour.

use crate::model::{Colour, Count, Leaf};

/// Some states, counted by their colour.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ColourCounts {
    pub red: Count,
    pub green: Count,
    pub unjudged: Count,
}

impl ColourCounts {
    pub fn states(&self) -> Count {
        &self.red + &self.green + &self.unjudged
    }

    /// That of its worst state, however few have it.
    pub fn colour(&self) -> Colour {
        match (self.red == Count::ZERO, self.unjudged == Count::ZERO) {
            (false, _) => Colour::Red,
            (true, false) => Colour::Unjudged,
            (true, true) => Colour::Green,
        }
    }

    /// Asks `count` for the same parts of a segment under each colour. The mask left out is in none.
    pub fn each(count: impl Fn(&dyn Fn(&Leaf) -> bool) -> Vec<Count>) -> Vec<Self> {
        let [red, green, unjudged] = [Colour::Red, Colour::Green, Colour::Unjudged]
            .map(|colour| count(&|leaf| *leaf != Leaf::LeftOut && Colour::of(leaf) == colour));
        red.into_iter().zip(green).zip(unjudged).map(|((red, green), unjudged)| Self { red, green, unjudged }).collect()
    }

    pub fn judged(&self) -> Count {
        &self.red + &self.green
    }

    pub fn with(&self, more: &Self) -> Self {
        Self { red: &self.red + &more.red, green: &self.green + &more.green, unjudged: &self.unjudged + &more.unjudged }
    }

    pub fn without(&self, part: &Self) -> Self {
        Self { red: &self.red - &part.red, green: &self.green - &part.green, unjudged: &self.unjudged - &part.unjudged }
    }
}
