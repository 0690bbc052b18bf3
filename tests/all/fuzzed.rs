//! The fuzz targets, on sound inputs and on what fuzzing has found.

#[path = "../../fuzz/targets/mod.rs"]
mod targets;

fn accepts(target: &str, input: &[u8]) -> bool {
    targets::named(target).expect("a target")(input)
}

#[test]
fn an_edit_to_the_pool_is_sealed_again_so_that_only_the_edit_is_wrong() {
    assert!(accepts("pool", &[]));
    assert!(!accepts("pool", &[0, 1, 1, 1, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 2, 1, 1, 1, 0, 0, 0, 3, 1, 1, 1, 0, 0, 0]));
}
