//! Users' text in HTML and XML. `askama.toml` sends every value in every template through here.

use std::fmt::{self, Write};

use askama::Template;
use askama::filters::{Escaper, Html};

use super::picture::Picture;
use crate::helpers::Text;
use crate::replay::Outcome;
use crate::scenario::semantics::describe_semantics;

/// Escapes markup, and spells out the characters that XML forbids or that would reorder the text around them.
#[derive(Clone, Copy)]
pub(crate) struct Markup;

impl Escaper for Markup {
    fn write_escaped_str<W: Write>(&self, mut out: W, text: &str) -> fmt::Result {
        let lines: Vec<_> = text.split('\n').map(|line| Text(line).to_string()).collect();
        Html.write_escaped_str(&mut out, &lines.join("\n"))
    }
}

/// What `replay --html` writes.
#[derive(Template)]
#[template(path = "replay.html")]
pub(crate) struct ReplayPage<'a> {
    runs: Vec<(&'a Outcome, Picture)>,
}

impl<'a> ReplayPage<'a> {
    pub(crate) fn of(outcomes: &'a [Outcome]) -> Self {
        Self { runs: outcomes.iter().map(|outcome| (outcome, outcome.picture())).collect() }
    }
}
