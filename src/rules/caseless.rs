//! Unicode canonical caseless equality, for rules with `canonical_matching=True`.

use std::borrow::Cow;

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// A form that two words share exactly when a rule with `canonical_matching=True` takes them for the same.
pub fn fold(word: &str) -> Cow<'_, str> {
    if !word.is_ascii() {
        word.nfd().default_case_fold().nfd().collect()
    } else if word.bytes().any(|byte| byte.is_ascii_uppercase()) {
        word.to_ascii_lowercase().into()
    } else {
        word.into()
    }
}

pub(super) fn equal(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() { a.eq_ignore_ascii_case(b) } else { caseless::canonical_caseless_match_str(a, b) }
}
