//! Joins a user's shader to the prelude, and checks it with no adapter.
//!
//! The user's text comes first and keeps its lines, so that naga's messages point into it.

use super::declarations::Declarations;
use super::settings::Shader;
use super::sums::{self, POLYNOMIALS};
use super::{guards, tables};
use crate::gpu;
use crate::model::Digest;
use regex::{Captures, Regex};
use std::collections::BTreeSet;
use wgpu::naga::Module;
use wgpu::naga::front::wgsl;
use wgpu::naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

/// The prelude's own names get this, so that they neither clash with a user's nor can be reached.
pub const PREFIX: &str = "tearline_";
const PUBLIC: &str = include_str!("../../../shaders/prelude/public.wgsl");
const PRIVATE: [&str; 3] = [
    include_str!("../../../shaders/prelude/image.wgsl"),
    include_str!("../../../shaders/prelude/sums.wgsl"),
    include_str!("../../../shaders/prelude/kernel.wgsl"),
];

/// Why a state has no verdict. The shader's own reasons follow the last.
pub const NO_FAULT: u32 = 1;
pub const FAULT_READ: u32 = 2;
pub const FAULT_INDEX: u32 = 3;
pub const FAULT_STEPS: u32 = 4;
pub const FAULT_CUT: u32 = 5;
pub const FAULT_MISSING: u32 = 6;
pub const FAULT_OUTCOME: u32 = 7;
pub const FAULT_DIVISOR: u32 = 8;
pub const FAULT_SHIFT: u32 = 9;
pub const FAULT_OWN: u32 = 10;

pub struct ShaderProgram {
    pub name: String,
    pub declared: Declarations,
    /// The whole module, with its guards.
    pub source: String,
    pub version: Digest,
    pub reads_marks: bool,
    /// For each of [`sums::POLYNOMIALS`], whether it needs the tables.
    pub sums: [bool; 2],
}

pub fn pattern(text: &str) -> Regex {
    Regex::new(text).unwrap_or_else(|error| unreachable!("a fixed pattern: {error}"))
}

impl ShaderProgram {
    pub fn new(shader: &Shader) -> Result<Self, String> {
        let Shader { name, text, .. } = shader;
        let declared = Declarations::of(shader)?;
        let code = guards::without_comments(text);
        if let Some(at) = code.find(PREFIX) {
            return Err(format!("{name}:{}: names with {PREFIX} are the prelude's own", guards::line(text, at)));
        }
        if !pattern(r"\bfn\s+judge\s*\(\s*\)\s*->\s*u32\b").is_match(&code) {
            return Err(format!("{name} has no `fn judge() -> u32`"));
        }
        let prelude = prelude(&declared);
        own_names(&code, &prelude).map_err(|problem| format!("{name}:{problem}"))?;
        let (module, info) = check(name, text, &prelude)?;
        let guarded = guards::add(&code, &module, &info).map_err(|problem| format!("{name}:{problem}"))?;
        check(name, &guarded, &prelude)?;
        if !can_flag(&module, &info) {
            return Err(format!("judge() in {name} never calls flag, so every state would pass; no outcome is red"));
        }
        let names = |function: &str| pattern(&format!(r"\b{function}\b")).is_match(&code);
        Ok(Self {
            name: name.clone(),
            version: Digest::of(&(env!("TEARLINE_JUDGE_SOURCE"), name, text, declared.red)),
            source: guarded + &prelude,
            reads_marks: names("marks"),
            sums: POLYNOMIALS.map(|(function, _)| names(function)),
            declared,
        })
    }
}

/// A name declared outside functions reaches the prelude too, where it would replace a built-in.
/// An error starts with its line.
fn own_names(code: &str, prelude: &str) -> Result<(), String> {
    for found in pattern(r"\b(fn|const|struct|alias|override|var)\b\s*(?:<[^>]*>\s*)?(\w+)").captures_iter(code) {
        let at = found.get_match().start();
        let name = &found[2];
        if code[..at].matches('{').count() > code[..at].matches('}').count() {
            continue;
        }
        let line = guards::line(code, at);
        if &found[1] == "override" {
            return Err(format!("{line}: nothing can set an override; make {name} a const"));
        }
        let used = format!(r"(?m)(^const |^struct |: |-> |<){name}(?-u:\b)|[^@0-9A-Za-z_]{name}[(<]");
        if name != "judge" && pattern(&used).is_match(prelude) {
            return Err(format!("{line}: the prelude uses the name {name}; choose another"));
        }
    }
    Ok(())
}

/// Whether `flag` is called by `judge`, or by a function that it reaches.
fn can_flag(module: &Module, info: &ModuleInfo) -> bool {
    let flagged = format!("{PREFIX}flagged");
    let judge = module.functions.iter().find(|(_, it)| it.name.as_deref() == Some("judge"));
    let flagged = module.global_variables.iter().find(|(_, it)| it.name.as_ref() == Some(&flagged));
    judge.zip(flagged).is_some_and(|((judge, _), (flagged, _))| !info[judge][flagged].is_empty())
}

fn check(name: &str, text: &str, prelude: &str) -> Result<(Module, ModuleInfo), String> {
    let whole = [text, prelude].concat();
    let tidy = |message: String| message.trim().trim_start_matches("error: ").to_owned();
    let module = wgsl::parse_str(&whole).map_err(|error| {
        // With a bracket left open, the parser runs on into the prelude.
        let alone = wgsl::parse_str(text).err().filter(|alone| alone.message().starts_with("expected"));
        tidy(match alone {
            Some(alone) => alone.emit_to_string_with_path(text, name),
            None => error.emit_to_string_with_path(&whole, name),
        })
    })?;
    let mut validator = Validator::new(ValidationFlags::all(), Capabilities::default() | Capabilities::SHADER_INT64);
    let info = validator.validate(&module).map_err(|error| tidy(error.emit_to_string_with_path(&whole, name)))?;
    Ok((module, info))
}

fn prelude(declared: &Declarations) -> String {
    use super::tables::*;
    use sums::SHIFT_WORDS;
    macro_rules! named {
        ($($name:ident)*) => { [$(format!("const {} = {}u;\n", stringify!($name), $name)),*].concat() };
    }
    let constants = named! {
        NO_FAULT FAULT_READ FAULT_INDEX FAULT_STEPS FAULT_CUT FAULT_MISSING FAULT_OUTCOME FAULT_DIVISOR FAULT_SHIFT
        FAULT_OWN ZEROS NOWHERE FILE_SHIFT SHIFT_WORDS
    };
    let steps = format!("const MOST_STEPS = {}u;\n", declared.steps);
    let private = [gpu::batch_source(), tables::wgsl(), constants, steps, PRIVATE.concat()].concat();
    let declaration = pattern(r"(?m)^(?:@.*\) )?(?:fn|struct|const|alias|var<[^>]*>) (\w+)");
    let hidden: BTreeSet<_> = declaration.captures_iter(&private).map(|found| found[1].to_owned()).collect();
    let hide = |word: &Captures| format!("{}{}", if hidden.contains(&word[0]) { PREFIX } else { "" }, &word[0]);
    let code = guards::without_comments(&(private + PUBLIC));
    format!("\n{}{}", pattern(r"(?-u)\w+").replace_all(&code, hide), declared.wgsl())
}
