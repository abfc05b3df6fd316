//! Heredocs: where the body ends, and whether anything in it runs.

use super::UNKNOWN;
use super::scanner::{Input, Scanner};

/// A heredoc whose body is still to come.
pub(super) struct Heredoc {
    delimiter: String,
    /// No part of the delimiter was quoted, so substitutions in the body run.
    expands: bool,
    strips_tabs: bool,
    /// The index of the command that has it as standard input.
    reader: Option<usize>,
}

impl Scanner<'_> {
    /// Reads what follows `<<`.
    pub(super) fn heredoc(&mut self, reader: Option<usize>) {
        let strips_tabs = self.eat("-");
        let Some(word) = self.required_word() else { return };
        // A delimiter is not expanded, so we have lost its text and cannot tell where the body ends.
        if word.text.contains(UNKNOWN) {
            self.syntax_error();
        }
        self.heredocs.push(Heredoc { expands: word.bare().is_some(), delimiter: word.text, strips_tabs, reader });
    }

    /// Reads the bodies that start here. `closer` ends the substitution that they stand in, if any.
    pub(super) fn heredoc_bodies(&mut self, closer: Option<char>) {
        for heredoc in std::mem::take(&mut self.heredocs) {
            let mut body = self.body(&heredoc, closer);
            if heredoc.expands {
                self.within(&std::mem::take(&mut body), |scanner| scanner.expanding_text(None, &mut body));
            }
            if let Some(index) = heredoc.reader {
                self.commands[index].input = Input::Text(body);
            }
        }
    }

    fn body(&mut self, heredoc: &Heredoc, closer: Option<char>) -> String {
        let mut body = String::new();
        while self.peek().is_some() {
            while heredoc.strips_tabs && self.eat("\t") {}
            let start = self.at;
            let line = self.line(heredoc.expands);
            match line.strip_prefix(&heredoc.delimiter) {
                Some("") => break,
                // Bash lets `E)` end both the body and the substitution.
                Some(rest) if closer.is_some_and(|closer| rest.contains(closer)) => {
                    self.at = start;
                    if !self.eat(&heredoc.delimiter) || !self.allowance.spend(line.len()) {
                        self.syntax_error();
                        self.at = self.text.len();
                    }
                    break;
                }
                _ => body.extend([&line, "\n"]),
            }
        }
        body
    }

    fn line(&mut self, continues: bool) -> String {
        let mut line = String::new();
        loop {
            let rest = &self.text[self.at..];
            let part = rest.split_once('\n').map_or(rest, |(part, _)| part);
            self.at += part.len();
            line.push_str(part);
            let backslashes = part.len() - part.trim_end_matches('\\').len();
            if !(self.eat("\n") && continues && backslashes % 2 == 1) {
                return line;
            }
            line.pop();
        }
    }
}
