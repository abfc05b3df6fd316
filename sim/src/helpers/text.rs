//! Users' text, made safe to show.

use std::borrow::Cow;
use std::fmt::{self, Display, Write};

/// Displays a value on one line, with control and text-direction characters written as escapes.
pub(crate) struct Text<T>(pub(crate) T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut safe = String::new();
        for character in self.0.to_string().chars() {
            let steers = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            let is_no_character = matches!(character, '\u{fffe}' | '\u{ffff}');
            if character.is_control() || steers || is_no_character {
                write!(safe, "{}", character.escape_default())?;
            } else {
                safe.push(character);
            }
        }
        f.pad(&safe)
    }
}

impl<'a> Text<Cow<'a, str>> {
    /// `text` without its middle, if it has well over `length` characters.
    pub(crate) fn brief(text: &'a str, length: usize) -> Self {
        let kept = length / 2;
        let mut starts = text.char_indices().map(|(at, _)| at);
        Self(match (starts.nth(kept), starts.nth_back(kept)) {
            (Some(from), Some(to)) if to - from > kept => {
                format!("{}[{} bytes left out]{}", &text[..from], to - from, &text[to..]).into()
            }
            _ => text.into(),
        })
    }
}
