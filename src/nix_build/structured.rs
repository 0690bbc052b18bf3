//! Structured attributes as a script for bash. One that is too deep for bash is left out.

use serde_json::{Map, Value};

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn word(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(quoted(text)),
        Value::Number(number) => {
            number.as_f64().filter(|it| it.fract() == 0.0).map(|it| (it as i64 as i32).to_string())
        }
        Value::Null => Some("''".into()),
        Value::Bool(is_set) => Some(if *is_set { "1" } else { "" }.into()),
        Value::Array(_) | Value::Object(_) => None,
    }
}

pub(super) fn script(attributes: &Map<String, Value>) -> String {
    let line = |(name, value): (&String, &Value)| {
        let is_name = name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
            && name.starts_with(|it: char| !it.is_ascii_digit());
        let (option, value) = match value {
            Value::Array(items) => {
                ("-a ", format!("({})", items.iter().map(|it| Some(word(it)? + " ")).collect::<Option<String>>()?))
            }
            Value::Object(items) => {
                let pairs = items.iter().map(|(key, it)| Some(format!("[{}]={} ", quoted(key), word(it)?)));
                ("-A ", format!("({})", pairs.collect::<Option<String>>()?))
            }
            plain => ("", word(plain)?),
        };
        is_name.then(|| format!("declare {option}{name}={value}\n"))
    };
    attributes.iter().filter_map(line).collect()
}
