//! A shader's mistakes are errors or unjudged states, and never green.

use super::{WRITEBACK, counts, writeback};
use crate::harness::{Ended, Project, count};
use serde_json::json;

fn run(project: &Project, text: &str) -> Ended {
    project.write("s.wgsl", text);
    project.run(&format!("blocklog {WRITEBACK} --shader s.wgsl --json"))
}

#[test]
fn a_mistake_is_reported_at_the_users_own_line() {
    let project = writeback();
    for (body, place, message) in [
        ("return le32(0) +;\n}", "s.wgsl:4:", "expected expression"),
        ("return le33(0);\n}", "s.wgsl:4:", "le33"),
        ("return file_size();\n}", "s.wgsl:", "4 │"),
        ("return 0u;", "s.wgsl:4:", "expected"),
        ("return 0u; }\n//! rde worse: Worse", "s.wgsl:5:", "starts with red"),
        ("return 0u; }\nvar<workgroup> tally: u32;", "s.wgsl:5:", "only var<private>"),
        ("return 0u; }\nconst max = 4u;", "s.wgsl:5:", "the prelude uses the name max"),
        ("return 0u; }\nfn min(a: u32) {}", "s.wgsl:5:", "the prelude uses the name min"),
        ("return 0u; }\nfn crc32() {}", "s.wgsl:5:", "the prelude uses the name crc32"),
        ("return 0u; }\noverride N: u32;", "s.wgsl:5:", "make N a const"),
        ("tearline_fault = 1u; return 0u; }", "s.wgsl:4:", "the prelude's own"),
    ] {
        let ended = run(&project, &format!("\u{feff}//! red bad: Bad\r\n\r\nfn judge() -> u32 {{\r\n{body}"));
        ended.is_refusal(place);
        ended.is_refusal(message);
    }
    run(&project, "//! red bad: Bad\nfn check() {}").is_refusal("no `fn judge() -> u32`");
}

#[test]
fn a_shader_that_cannot_tell_states_apart_is_a_usage_error() {
    let project = writeback();
    let text = |body| format!("//! red bad: Bad\nfn judge() -> u32 {{ {body} }}");
    run(&project, &text("flag(BAD); return 0u;")).is_refusal("is red (bad) on the final image");
    run(&project, &text("return byte_at(12295);")).is_refusal("never calls flag");
    run(&project, &text("return byte_at(12295); } fn unused() { flag(BAD);")).is_refusal("never calls flag");
    run(&project, &text("if byte_at(7) == 9u { flag(BAD); } return 0u;"))
        .is_refusal("reads nothing that the stream changes");
}

#[test]
fn a_bad_read_index_or_operand_and_an_endless_loop_are_unjudged() {
    let project = writeback();
    // Each body goes wrong only where `wrong` is 1, which is in the states that have the first L1 entry.
    let judge = |steps: u32, body: &str| {
        let text = format!(
            "//! red bad: Bad\n//! steps {steps}\nconst TABLE = array(1u, 2u); var<private> digits: array<vec2u, 2>;
             fn judge() -> u32 {{ let wrong = u32(be64(12288) != 0lu); var sum = 0u; /* loop /* {{ */ [ */ {body}
             const max = 1u; if wrong > max {{ flag(BAD); }} return sum; }}"
        );
        let ended = run(&project, &text);
        serde_json::from_str::<serde_json::Value>(&ended.stdout).unwrap_or_else(|_| panic!("{ended:?}"))
    };
    let healthy =
        judge(9, "for (var at = 0; at < 9; at++) { sum = wrong; } if wrong > 1u && TABLE[wrong + 5u] == 1u {}");
    let split = json!([healthy["by_status"]["0"], "0", healthy["by_status"]["1"]]);
    assert!(healthy["green"] == "26" && split[0].is_string() && split[2].is_string(), "{healthy}");
    for (steps, body, reason) in [
        (9, "sum = le32(file_size() - 4lu + u64(wrong)) & 1u;", "past the end"),
        (9, "sum = crc32c(0u, 8, select(8lu, 0xfffffffffffffffflu, wrong == 1u)) & 1u;", "past the end"),
        (9, "sum = TABLE[1u + wrong];", "out of bounds"),
        (9, "digits[wrong][-i32(wrong)] += 1u;", "out of bounds"),
        (9, "let at = &digits[TABLE[wrong]]; sum = (*at).x;", "out of bounds"),
        (9, "for (var at = 0u; at < 9u + wrong; at++) { continue; }", "limit of 9 steps"),
        (900, "while wrong == 1u { loop { sum++; } }", "limit of 900 steps"),
        (9, "sum = u32(skip_zeros(file_size() - 1lu, file_size() + u64(wrong)) & 1lu);", "past the end"),
        (9, "sum = TABLE[2u * 3u % (1u - wrong)];", "by zero"),
        (9, "let less = i64(wrong) - 1; sum = u32(7 / 7 / -less);", "by zero"),
        (9, "var pair = vec2u(4u); pair /= 1u - wrong; sum = pair.y;", "by zero"),
        (9, "for (var at = 1u; at > 0u; at %= 2u / 2u - wrong) {}", "by zero"),
        (9, "sum = 1u >> (31u + wrong);", "by its width"),
        (9, "sum = 1u >> ((31u + wrong) % 33u);", "by its width"),
        (9, "var wide = 2lu; wide <<= 63u + wrong; sum = u32(wide);", "by its width"),
        (9, "sum = (vec2u(1u) >> vec2(0u, 31u + wrong)).x;", "by its width"),
        (9, "sum = 255u + wrong;", "above 255"),
    ] {
        let report = judge(steps, body);
        assert_eq!(counts(&report), split, "{body}");
        let reasons = report["unjudged_by_reason"].as_object().unwrap();
        assert!(reasons.keys().all(|given| given.contains(reason)), "{body}: {reasons:?}");
    }
    // lavapipe cuts this one before its limit, and with it the states that share its vector of threads.
    let endless = judge(100_000, "loop { if wrong == 0u { break; } }");
    assert!(count(&endless["unjudged"]) >= count(&split[2]) && endless["red"] == "0", "{endless}");
}
