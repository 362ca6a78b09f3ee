//! Each mistake in `ui/` gives one message, at the token that is wrong.
//!
//! After a change of wording or of compiler, rewrite the expected output with `TRYBUILD=overwrite`.

#[test]
fn mistakes_get_one_message_each() {
    trybuild::TestCases::new().compile_fail("ui/*.rs");
}
