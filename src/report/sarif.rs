//! Results as SARIF 2.1.0, which code hosts show beside the source.

use super::cases::{Case, Problem, places};
use crate::explain::explanation::{CauseName, Finding};
use crate::text::words::{printable, printable_json};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use std::path::Path;

/// The rule of a stream that gave no verdict, or none that is told by its findings.
const NO_RESULT: &str = "no-result";

const RULES: [(CauseName, &str); 6] = [
    (CauseName::MissingBarrier, "A sync is missing"),
    (CauseName::TornWrite, "A write is not safe to tear"),
    (CauseName::Discard, "A discard is taken for zeros"),
    (CauseName::FailedCall, "A failed call is mishandled"),
    (CauseName::LeftOnDisk, "A real file system leaves a state that the program cannot recover from"),
    (CauseName::CrashFree, "The program passes through a state that it cannot recover from"),
];

const ESCAPED_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Paths below `root` are given from there. What has no line of its own is put on the `suite` file.
pub fn sarif(cases: &[Case], suite: &Path, root: &Path) -> String {
    let location = |file: &Path, line: u32| {
        let file = root.join(file);
        let (scheme, path) = file.strip_prefix(root).map_or(("file://", &*file), |below| ("", below));
        let uri = format!("{scheme}{}", percent_encode(path.as_os_str().as_encoded_bytes(), ESCAPED_IN_A_PATH));
        json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}})
    };
    let mut results = Vec::new();
    for case in cases {
        for (at, finding) in case.findings().iter().enumerate() {
            let mut locations: Vec<_> =
                places(finding).into_iter().map(|(file, line)| location(Path::new(file), line)).collect();
            locations.extend(locations.is_empty().then(|| location(suite, 1)));
            results.push(result(case, finding, case.lines_of(at), &locations));
        }
        let message = match case.problem() {
            Some(Problem::Failure(message)) if case.findings().is_empty() => message,
            Some(Problem::Error(message)) => message,
            _ => continue,
        };
        let message = text([format!("{}: {message}", case.name)]);
        results.push(
            json!({"ruleId": NO_RESULT, "level": "error", "message": message, "locations": [location(suite, 1)]}),
        );
    }
    let rule = |id: Value, words: &str| json!({"id": id, "shortDescription": {"text": words}});
    let rules = RULES.iter().map(|(cause, words)| rule(json!(cause), words));
    let rules: Vec<_> = rules.chain([rule(NO_RESULT.into(), "A stream was not judged whole")]).collect();
    let driver = json!({"name": "tearline", "version": env!("CARGO_PKG_VERSION"), "rules": rules});
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "results": results}],
    });
    printable_json(&format!("{log:#}\n"))
}

fn result(case: &Case, finding: &Finding, lines: Vec<String>, locations: &[Value]) -> Value {
    let suppressions = finding.accepted.iter().map(|reason| json!({"kind": "external", "justification": reason}));
    let related =
        locations[1..].iter().zip(1..).map(|(it, id)| json!({"id": id, "physicalLocation": it["physicalLocation"]}));
    json!({
        "ruleId": finding.cause,
        "level": if finding.accepted.is_some() { "note" } else { "error" },
        "message": text([format!("{}: {}", case.name, finding.headline)].into_iter().chain(lines)),
        "locations": locations[..1],
        "relatedLocations": Vec::from_iter(related),
        "partialFingerprints": {"tearline/v1": format!("{}/{}", case.name, finding.id)},
        "suppressions": Vec::from_iter(suppressions),
    })
}

/// SARIF takes square brackets for a link, and braces for a placeholder.
fn text(lines: impl IntoIterator<Item = String>) -> Value {
    let plain = |line: String| {
        printable(&line)
            .replace('\\', r"\\")
            .replace('[', r"\[")
            .replace(']', r"\]")
            .replace('{', "{{")
            .replace('}', "}}")
    };
    json!({"text": lines.into_iter().map(plain).collect::<Vec<_>>().join("\n")})
}
