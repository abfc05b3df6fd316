//! Users' text, made safe to show.

use std::fmt::{self, Display, Write};

/// Displays a value on one line, with control and text-direction characters written as escapes.
pub struct Text<T>(pub T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut safe = String::new();
        for character in self.0.to_string().chars() {
            let steers =
                matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if character.is_control() || steers {
                write!(safe, "{}", character.escape_default())?;
            } else {
                safe.push(character);
            }
        }
        f.pad(&safe)
    }
}
