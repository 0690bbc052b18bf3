//! Results as JUnit XML, for CI. Only a stream that passed is a passing case.

use super::cases::{Case, Problem, places};
use super::summary;
use crate::text::words;
use std::path::Path;

/// Paths below `root` are given from there.
pub fn junit(cases: &[Case], root: &Path) -> String {
    let mut body = String::new();
    let (mut failures, mut errors) = (0, 0);
    for case in cases {
        let seconds = case.status.map_or(0.0, |status| status.entry.effort.seconds);
        let place =
            case.findings().iter().filter(|it| it.accepted.is_none()).flat_map(places).next().map(|(file, line)| {
                let file = Path::new(file).strip_prefix(root).unwrap_or(Path::new(file));
                format!(" file=\"{}\" line=\"{line}\"", escape(&file.to_string_lossy()))
            });
        let (name, place) = (escape(case.name), place.unwrap_or_default());
        body += &format!("  <testcase classname=\"tearline\" name=\"{name}\" time=\"{seconds:.3}\"{place}>\n");
        match case.problem() {
            Some(Problem::Failure(message)) => {
                failures += 1;
                let text = escape_lines((0..case.findings().len()).flat_map(|at| case.lines_of(at)));
                body += &format!("    <failure message=\"{}\">{text}</failure>\n", escape(&message));
            }
            Some(Problem::Error(message)) => {
                errors += 1;
                body += &format!("    <error message=\"{}\"/>\n", escape(&message));
            }
            None => {}
        }
        let lines =
            case.status.into_iter().flat_map(summary::summary).map(|(label, text)| format!("{label:<10}{text}"));
        body += &format!("    <system-out>{}</system-out>\n  </testcase>\n", escape_lines(lines));
    }
    let counts = format!("tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\"", cases.len());
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"tearline\" {counts}>\n{body}</testsuite>\n")
}

fn escape_lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| escape(&line)).collect::<Vec<_>>().join("\n")
}

/// XML has no way to hold most control characters, so they are spelled out first.
fn escape(text: &str) -> String {
    quick_xml::escape::escape(words::printable(text)).into_owned()
}
