//! Brace expansion, which needs nothing but the text: `git {push,origin}` is `git push origin`.

use super::{UNKNOWN, WorkBudget};

/// A character, and whether it is an unquoted brace or comma.
type Letter = (char, bool);

/// The words that `text` stands for. `marks` are the places of its unquoted braces and commas, in order.
pub(super) fn expand(text: &str, marks: &[usize], allowance: &mut WorkBudget) -> Vec<String> {
    let mut words = Vec::new();
    let letters = text.char_indices().map(|(at, letter)| (letter, marks.binary_search(&at).is_ok()));
    let mut waiting: Vec<Vec<Letter>> = vec![letters.collect()];
    while let Some(word) = waiting.pop() {
        let Some(cuts) = first_group(&word) else {
            words.push(word.iter().map(|(letter, _)| letter).collect());
            continue;
        };
        if !allowance.spend(word.len().saturating_mul(cuts.len())) {
            break;
        }
        let (before, after) = (&word[..cuts[0]], &word[cuts[cuts.len() - 1] + 1..]);
        for pair in cuts.windows(2).rev() {
            let inside = &word[pair[0] + 1..pair[1]];
            match range(inside).filter(|_| cuts.len() == 2) {
                // A rule names leading words, so a range's first is enough and `{1..99999}` costs nothing.
                Some((first, last)) => {
                    waiting.extend((first != last).then(|| vec![(UNKNOWN, false)]));
                    waiting.push([before, first, after].concat());
                }
                None => waiting.push([before, inside, after].concat()),
            }
        }
    }
    words
}

/// The places of the braces and own commas of the leftmost group that expands.
fn first_group(word: &[Letter]) -> Option<Vec<usize>> {
    let mut open: Vec<Vec<usize>> = Vec::new();
    let mut first: Option<Vec<usize>> = None;
    for (at, letter) in word.iter().enumerate() {
        match (letter, open.last_mut()) {
            (('{', true), _) => open.push(vec![at]),
            ((',', true), Some(cuts)) => cuts.push(at),
            (('}', true), Some(cuts)) => {
                cuts.push(at);
                let expands = cuts.len() > 2 || range(&word[cuts[0] + 1..at]).is_some();
                let group = open.pop().filter(|_| expands);
                first = [first, group].into_iter().flatten().min_by_key(|cuts| cuts[0]);
            }
            _ => {}
        }
    }
    first
}

/// The two ends of `a..z` or `1..10`.
fn range(inside: &[Letter]) -> Option<(&[Letter], &[Letter])> {
    let is_end = |end: &[Letter]| match end {
        [(letter, _)] => letter.is_ascii_alphanumeric(),
        _ => !end.is_empty() && end.iter().all(|(digit, _)| digit.is_ascii_digit()),
    };
    let length = inside.iter().take_while(|(letter, _)| letter.is_ascii_alphanumeric()).count();
    match inside.split_at(length) {
        (first, [('.', _), ('.', _), last @ ..]) if is_end(first) && is_end(last) => Some((first, last)),
        _ => None,
    }
}
