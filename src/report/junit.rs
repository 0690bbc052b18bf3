//! Results as JUnit XML, for CI. Only a stream that passed is a passing case.

use super::json::NOT_REACHED;
use super::summary;
use crate::model::Conclusion;
use crate::pipeline::Snapshot;
use crate::text::words;

/// `names` are all the streams that were asked for.
pub fn junit(names: &[String], snapshot: &Snapshot) -> String {
    let mut cases = String::new();
    let (mut failures, mut errors) = (0, 0);
    for name in names {
        let (status, error) = snapshot.of(name);
        let problem = match (error, status.map(|status| status.entry.conclusion())) {
            (Some(message), _) => Some(("error", message)),
            (_, Some(Conclusion::Green | Conclusion::Bounded)) => None,
            (_, Some(Conclusion::Red)) => Some(("failure", "some states are red")),
            (_, Some(Conclusion::Incomplete)) => Some(("error", "some states are unjudged")),
            (_, None) => Some(("error", NOT_REACHED)),
        };
        let seconds = status.map_or(0.0, |status| status.entry.effort.seconds);
        cases += &format!("  <testcase classname=\"tearline\" name=\"{}\" time=\"{seconds:.3}\">\n", escape(name));
        if let Some((element, message)) = problem {
            *(if element == "failure" { &mut failures } else { &mut errors }) += 1;
            cases += &format!("    <{element} message=\"{}\"/>\n", escape(message));
        }
        let lines = status.into_iter().flat_map(summary::summary);
        let lines: Vec<_> = lines.map(|(label, text)| escape(&format!("{label:<10}{text}"))).collect();
        cases += &format!("    <system-out>{}</system-out>\n  </testcase>\n", lines.join("\n"));
    }
    let counts = format!("tests=\"{}\" failures=\"{failures}\" errors=\"{errors}\"", names.len());
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"tearline\" {counts}>\n{cases}</testsuite>\n")
}

/// XML has no way to hold most control characters, so they are spelled out first.
fn escape(text: &str) -> String {
    quick_xml::escape::escape(words::printable(text)).into_owned()
}
