//! The `//!` lines of a shader, which name its bits and its reasons for giving up.

use super::settings::Shader;
use crate::model::BitName;

const USUAL_STEPS: u32 = 100_000;
const MOST_STEPS: u32 = 10_000_000;
const MOST_BITS: usize = 32;
const MOST_REASONS: usize = 200;

pub struct Declarations {
    pub bits: Vec<BitName>,
    /// A mask of the bits that make a state red.
    pub red: u32,
    pub reasons: Vec<BitName>,
    /// How many turns of its loops a state may take in all.
    pub steps: u32,
}

impl Declarations {
    pub fn of(shader: &Shader) -> Result<Self, String> {
        let mut declared = Self { bits: Vec::new(), red: 0, reasons: Vec::new(), steps: USUAL_STEPS };
        for (number, line) in (1..).zip(shader.text.lines()) {
            if let Some(line) = line.trim().strip_prefix("//!") {
                declared.add(line.trim()).map_err(|problem| format!("{}:{number}: {problem}", shader.name))?;
            }
        }
        for allowed in &shader.allow {
            let Some(at) = declared.bits.iter().position(|bit| bit.name == *allowed) else {
                let names = declared.bits.iter().map(|bit| bit.name.as_str()).collect::<Vec<_>>().join(", ");
                return Err(format!("--allow {allowed}: the bits of {} are {names}", shader.name));
            };
            declared.red &= !(1 << at);
        }
        if declared.red == 0 {
            let name = &shader.name;
            return Err(format!(
                "{name} has no red bit, so every state would pass; `//! red NAME: meaning` declares one"
            ));
        }
        Ok(declared)
    }

    fn add(&mut self, line: &str) -> Result<(), String> {
        let (kind, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        match kind.to_lowercase().as_str() {
            "steps" => {
                let steps = rest.trim().replace([',', '_'], "").parse().ok().filter(|it| (1..=MOST_STEPS).contains(it));
                self.steps = steps.ok_or(format!("steps takes a number from 1 to {MOST_STEPS}"))?;
            }
            "red" | "shown" if self.bits.len() == MOST_BITS => {
                return Err(format!("there are more than {MOST_BITS} bits"));
            }
            kind @ ("red" | "shown") => {
                self.red |= u32::from(kind == "red") << self.bits.len();
                self.bits.push(self.named(rest)?);
            }
            "unjudged" if self.reasons.len() == MOST_REASONS => {
                return Err(format!("there are more than {MOST_REASONS} reasons"));
            }
            "unjudged" => self.reasons.push(self.named(rest)?),
            _ => return Err(format!("a `//!` line starts with red, shown, unjudged or steps, and not {kind:?}")),
        }
        Ok(())
    }

    fn named(&self, text: &str) -> Result<BitName, String> {
        let parts = text.split_once(':').filter(|(_, meaning)| !meaning.trim().is_empty());
        let (name, meaning) = parts.ok_or("expected a name, a colon and a meaning")?;
        let name = name.trim().to_lowercase().replace('_', "-");
        let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '-');
        if !is_word || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
            return Err(format!("{name:?} is not a name: it takes a letter, then letters, digits and hyphens"));
        }
        if self.bits.iter().chain(&self.reasons).any(|known| known.name == name) {
            return Err(format!("{name} is declared twice"));
        }
        Ok(BitName { name, meaning: meaning.trim().into() })
    }

    /// A constant for each name, in capitals.
    pub fn wgsl(&self) -> String {
        let constants = |kind: &str, names: &[BitName]| {
            let constant = |(at, it): (usize, &BitName)| {
                format!("const {} = {kind}({at}u);\n", it.name.to_uppercase().replace('-', "_"))
            };
            names.iter().enumerate().map(constant).collect::<String>()
        };
        constants("OracleBit", &self.bits) + &constants("UnjudgedReason", &self.reasons)
    }
}
