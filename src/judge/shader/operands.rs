//! The guards on a divisor and on the distance of a shift. One that can be seen to be safe gets none.

use super::program::PREFIX;
use std::ops::Range;
use wgpu::naga::{Arena, BinaryOperator, Expression, Function, Handle, Literal, Module, ScalarKind, TypeInner};

pub struct OperandGuard {
    sign: &'static str,
    /// What goes before the right operand. It opens two brackets.
    pub call: String,
    /// The function that it calls, which gives the operand back.
    pub function: String,
}

impl OperandGuard {
    pub fn of(
        module: &Module,
        within: &Function,
        operator: BinaryOperator,
        [left_type, right_type]: [&TypeInner; 2],
        right: Handle<Expression>,
    ) -> Option<Self> {
        let scalar = right_type.scalar()?;
        let width = 8 * u64::from(left_type.scalar_width()?);
        let (sign, is_shift) = match operator {
            BinaryOperator::Divide => ("/", false),
            BinaryOperator::Modulo => ("%", false),
            BinaryOperator::ShiftLeft => ("<<", true),
            BinaryOperator::ShiftRight => (">>", true),
            _ => return None,
        };
        let mut kind = match scalar.kind {
            ScalarKind::Uint => format!("u{}", 8 * scalar.width),
            ScalarKind::Sint => format!("i{}", 8 * scalar.width),
            _ => return None,
        };
        let value = |expression| constant(module, &within.expressions, expression);
        let is_safe = match within.expressions[right] {
            _ if !is_shift => value(right).is_some_and(|divisor| divisor != 0),
            Expression::Binary { op: BinaryOperator::Modulo, right, .. } => {
                value(right).is_some_and(|modulus| (1..=width).contains(&modulus))
            }
            Expression::Binary { op: BinaryOperator::And, right, .. } => value(right).is_some_and(|mask| mask < width),
            _ => value(right).is_some_and(|distance| distance < width),
        };
        if is_safe {
            return None;
        }
        let (fault, test, limit) = if is_shift { ("SHIFT", ">=", width) } else { ("DIVISOR", "==", 0) };
        let (mut name, mut is_bad) = (format!("{PREFIX}{fault}_{limit}_{kind}"), format!("it {test} {limit}"));
        if let TypeInner::Vector { size, .. } = *right_type {
            kind = format!("vec{}<{kind}>", size as u8);
            (name, is_bad) = (format!("{name}_{}", size as u8), format!("any(it {test} {kind}({limit}))"));
        }
        let body = format!("if {is_bad} {{ {PREFIX}fail({PREFIX}FAULT_{fault}); }} return it;");
        // The conversion spreads a scalar that divides a vector.
        let call = format!(" {name}({kind}(");
        Some(Self { sign, call, function: format!("\nfn {name}(it: {kind}) -> {kind} {{ {body} }}") })
    }

    /// Where the right operand is, in the operation or the compound assignment that `whole` spans.
    pub fn operand(&self, code: &str, whole: Range<usize>) -> Option<Range<usize>> {
        let text = code.get(whole.clone())?.trim_end().trim_end_matches(';');
        let mut depth = 0;
        let last_outermost = || {
            let mut letters = text.char_indices().rev();
            letters.find_map(|(at, letter)| {
                depth += i32::from(")]".contains(letter)) - i32::from("([".contains(letter));
                (depth == 0 && text[at..].starts_with(self.sign)).then_some(at)
            })
        };
        let at = text.find(&format!("{}=", self.sign)).map(|at| at + 1).or_else(last_outermost)?;
        Some(whole.start + at + self.sign.len()..whole.start + text.len())
    }
}

/// The value of an integer constant, or of a vector of one. A negative one gives its magnitude.
fn constant(module: &Module, expressions: &Arena<Expression>, expression: Handle<Expression>) -> Option<u64> {
    match expressions[expression] {
        Expression::Literal(Literal::U32(value)) => Some(value.into()),
        Expression::Literal(Literal::U64(value)) => Some(value),
        Expression::Literal(Literal::I32(value)) => Some(value.unsigned_abs().into()),
        Expression::Literal(Literal::I64(value)) => Some(value.unsigned_abs()),
        Expression::Constant(named) => constant(module, &module.global_expressions, module.constants[named].init),
        Expression::Splat { value, .. } => constant(module, expressions, value),
        _ => None,
    }
}
