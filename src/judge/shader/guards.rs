//! Rewrites a user's code so that every loop counts its turns, and every index, divisor and shift is checked.
//!
//! WGSL would let a loop run on, and quietly put a harmless value in place of a bad one. Either could pass for green.

use super::operands::OperandGuard;
use super::program::{PREFIX, pattern};
use std::collections::{BTreeMap, BTreeSet};
use wgpu::naga::valid::ModuleInfo;
use wgpu::naga::{AddressSpace, ArraySize, Expression, Handle, Module, Span, TypeInner};

pub fn line(text: &str, at: usize) -> usize {
    text[..at].matches('\n').count() + 1
}

/// The same bytes and lines, with spaces for comments. Block comments nest, and WGSL has no strings.
pub fn without_comments(text: &str) -> String {
    let mut code = String::new();
    let mut rest = text;
    let mut depth = 0;
    while let Some(first) = rest.chars().next() {
        let (length, is_comment) = if rest.starts_with("/*") {
            depth += 1;
            (2, true)
        } else if depth > 0 && rest.starts_with("*/") {
            depth -= 1;
            (2, true)
        } else if depth == 0 && rest.starts_with("//") {
            let breaks = ['\n', '\x0b', '\x0c', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
            (rest.find(breaks).unwrap_or(rest.len()), true)
        } else {
            (first.len_utf8(), depth > 0 && first != '\n')
        };
        if is_comment {
            code.extend(std::iter::repeat_n(' ', length));
        } else {
            code.push(first);
        }
        rest = &rest[length..];
    }
    code
}

/// `code` has no comments, and is the start of the module's text. An error starts with its line.
pub fn add(code: &str, module: &Module, info: &ModuleInfo) -> Result<String, String> {
    let own = |span: Span| span.to_range().filter(|range| range.start < code.len());
    let mut shared = module.global_variables.iter().filter(|(_, variable)| variable.space != AddressSpace::Private);
    let shared = shared.find_map(|(handle, _)| own(module.global_variables.get_span(handle))).map(|it| it.start);
    if let Some(at) = shared.or(code.find("@compute")) {
        let problem =
            "a state is judged alone, so a shader has no entry point, and only var<private> outside functions";
        return Err(format!("{}: {problem}", line(code, at)));
    }

    // An inner expression comes before the one around it, so their guards close in order where they end together.
    let mut insertions = BTreeMap::<_, String>::new();
    let mut functions = BTreeSet::new();
    let mut insert = |at: usize, text: String| insertions.entry(at).or_default().push_str(&text);
    // No expression holds a brace, so the first after the keyword opens the body.
    for head in pattern(r"\b(loop|for|while)\b[^{]*\{").find_iter(code) {
        insert(head.end(), format!(" if {PREFIX}out_of_steps() {{ break; }}"));
    }
    for (handle, function) in module.functions.iter().filter(|(it, _)| own(module.functions.get_span(*it)).is_some()) {
        for (access, expression) in function.expressions.iter() {
            let type_of = |expression: Handle<Expression>| info[handle][expression].ty.inner_with(&module.types);
            let span = function.expressions.get_span(access).to_range().unwrap_or_default();
            if let Expression::Binary { op, left, right } = *expression
                && let Some(guard) = OperandGuard::of(module, function, op, [left, right].map(type_of), right)
            {
                let start = span.start.min(code.len());
                let operand = guard.operand(code, span);
                let operand =
                    operand.ok_or_else(|| format!("{}: this operand cannot be checked", line(code, start)))?;
                insert(operand.start, guard.call);
                insert(operand.end, "))".into());
                functions.insert(guard.function);
                continue;
            }
            let Expression::Access { base, index } = *expression else { continue };
            let (Some((open, close)), Some(length)) = (brackets(code, span.end), length(module, type_of(base))) else {
                return Err(format!("{}: this index cannot be checked", line(code, span.start.min(code.len()))));
            };
            let narrow = if type_of(index).scalar_width() == Some(8) { "" } else { "u32" };
            insert(open + 1, format!("{PREFIX}checked_index(u64({narrow}("));
            insert(close, format!(")), {length}u)"));
        }
    }
    let mut guarded = code.to_owned();
    insertions.iter().rev().for_each(|(at, text)| guarded.insert_str(*at, text));
    guarded.extend(functions);
    Ok(guarded)
}

/// Where the brackets are of the index that ends at `end`.
fn brackets(code: &str, end: usize) -> Option<(usize, usize)> {
    let inside = code.get(..end)?.trim_end().strip_suffix(']')?;
    let mut depth = 1;
    let open = inside.rfind(|letter| {
        depth += i32::from(letter == ']') - i32::from(letter == '[');
        depth == 0
    });
    Some((open?, inside.len()))
}

fn length(module: &Module, indexed: &TypeInner) -> Option<u32> {
    match *indexed {
        TypeInner::Pointer { base, .. } => length(module, &module.types[base].inner),
        TypeInner::Array { size: ArraySize::Constant(length), .. } => Some(length.get()),
        TypeInner::Vector { size, .. }
        | TypeInner::ValuePointer { size: Some(size), .. }
        | TypeInner::Matrix { columns: size, .. } => Some(size as u32),
        _ => None,
    }
}
