//! Command lines, written so that a shell reads the same words back.

use std::borrow::Cow;

/// One word. A NUL, which no shell can pass on, stays in it: [`super::Text`] shows it as an escape.
pub(crate) fn quote(word: &str) -> Cow<'_, str> {
    shlex::Quoter::new().allow_nul(true).quote(word).expect("only a NUL is ever refused")
}

/// The words with a space between them, each quoted if it has to be.
pub(crate) fn join(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    words.into_iter().map(|word| quote(word.as_ref()).into_owned()).collect::<Vec<_>>().join(" ")
}

/// The line that somebody probably typed to get these words. Unlike [`join`] it leaves `X=1` bare, so a shell may
/// read an assignment there.
pub(crate) fn as_typed(words: &[impl AsRef<str>]) -> String {
    let is_bare = |letter: char| letter.is_alphanumeric() || "-_./=:,+@…".contains(letter);
    let quoted = words.iter().map(|word| match word.as_ref() {
        word if !word.is_empty() && word.chars().all(is_bare) => Cow::from(word),
        word => format!("'{}'", word.replace('\'', r"'\''")).into(),
    });
    quoted.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_word_is_lost_or_split() {
        let words = ["X=1", "", "a b", "it's", "$(x)", "é\n", "a\0b c"].map(String::from);
        for line in [join(&words), as_typed(&words)] {
            assert_eq!(shlex::split(&line).unwrap(), words, "{line}");
        }
        assert_eq!((join(&words[..1]), as_typed(&words[..1])), ("'X=1'".into(), "X=1".into()));
    }
}
