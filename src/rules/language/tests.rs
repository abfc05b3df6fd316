//! The literal parser against Starlark: whenever it gives a verdict, that must be Starlark's.

use std::path::Path;

use super::{parse_literal, starlark};

const FILES: [&str; 5] = [
    "prefix_rule(pattern=[\"a\", \"é\\n\"], decision=\"allow\")\nprefix_rule(['b'])\n",
    "# c\r\n\r\nprefix_rule(\r\n  [['a', 'b'], r'c\\d'],  # e\r\n  'prompt', ['a \\'c\\\\d\\''],\r\n)\r\n",
    "network_rule(host=\"A.b:1\", protocol=\"https\", decision=\"deny\", justification=\"\"\"x\n\"y\"\"\")\nprefix_rule(['a'])",
    "host_executable('a', ['/b/a'])\nprefix_rule(['A'], match=['/b/a'], canonical_matching=True)\n",
    "prefix_rule(['\\101\\x41\\u00e9\\U0001F600\\/\\\n'])\n",
];

const INSERTS: [&str; 24] = [
    " ", "\t", "\n", "\r", "\r\n", "\0", "\u{feff}", "\u{a0}", "“", "#", "\\", "\"", "'", "(", ")", "[", "]", ",", "=",
    ";", "r", "f", "0", "None",
];

/// Every cut of `file`, and every edit of one character or token.
fn edits(file: &str) -> impl Iterator<Item = String> {
    file.char_indices().flat_map(move |(offset, character)| {
        let (before, after) = file.split_at(offset);
        let shorter =
            [before.to_owned(), format!("{before}\n{file}"), [before, &after[character.len_utf8()..]].concat()];
        shorter.into_iter().chain(INSERTS.map(|insert| [before, insert, after].concat()))
    })
}

#[test]
fn the_literal_parser_never_contradicts_starlark() {
    let path = Path::new("a.rules");
    let (mut loaded, mut refused) = (0, 0);
    for file in FILES {
        assert_eq!(parse_literal(path, file).unwrap(), starlark::evaluate(path, file).unwrap());
        for text in edits(file) {
            let literal = parse_literal(path, &text);
            if !literal.as_ref().is_err_and(|error| error.needs_starlark()) {
                *(if literal.is_ok() { &mut loaded } else { &mut refused }) += 1;
                assert_eq!(literal.ok(), starlark::evaluate(path, &text).ok(), "{text:?}");
            }
        }
    }
    assert!(loaded > 1000 && refused > 1000, "{loaded} loaded, {refused} refused");
}

#[test]
fn an_escape_that_ends_its_line_was_cut_short() {
    for (rest, is_cut) in [("", true), ("\n", true), ("\nprefix_rule(['a'])\n", true), ("\"])\n", false)] {
        let error = parse_literal(Path::new("a.rules"), &format!("prefix_rule([\"\\u00{rest}")).unwrap_err();
        assert_eq!(error.is_cut_short(), is_cut, "{error}");
    }
}
