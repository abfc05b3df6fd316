//! Another spelling of a word, which only a rule with `canonical_matching=True` takes for it.

use std::sync::LazyLock;

use permitsim_engine::rules::fold_case;

/// Each character that folds to other text, such as `ß` and the Kelvin sign. None lies beyond these planes.
static FOLDING: LazyLock<Vec<(char, String)>> = LazyLock::new(|| {
    let folded = |letter: char| {
        let text = letter.to_string();
        Some((letter, fold_case(&text).into_owned())).filter(|(_, folded)| *folded != text)
    };
    ('\0'..'\u{30000}').filter_map(folded).collect()
});

/// One that folds to `folded` and is not taken. A word such as `-1` has no other.
pub(super) fn free_spelling(folded: &str, is_taken: impl Fn(&str) -> bool) -> Option<String> {
    let letters = folded.bytes().filter(u8::is_ascii_lowercase).count().min(31);
    let capitals = (0..1_u32 << letters).map(|mut bits| {
        let respell = |letter: char| {
            let is_capital = letter.is_ascii_lowercase() && bits & 1 == 1;
            bits >>= u32::from(letter.is_ascii_lowercase());
            if is_capital { letter.to_ascii_uppercase() } else { letter }
        };
        folded.chars().map(respell).collect::<String>()
    });
    // The few ASCII characters that something else folds to are letters, `;` and the backquote.
    let has_others = folded.chars().any(|letter| !letter.is_ascii() || letter.is_alphabetic() || ";`".contains(letter));
    let others = has_others.then_some(&FOLDING).into_iter().flat_map(|all| all.iter());
    let others = others.filter(|(_, text)| folded.contains(text));
    let others = others.map(|(letter, text)| folded.replacen(text, &letter.to_string(), 1));
    capitals.chain(others).find(|spelling| !is_taken(spelling) && fold_case(spelling) == folded)
}
