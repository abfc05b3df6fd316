//! Checking that a file would load, without reading again the part that an earlier commit checked.
//!
//! Literal calls do not depend on each other. So if a text that ends a line holds nothing else, and neither does what
//! follows it, the two load together as long as they keep within the limits of one file.

use std::sync::{Mutex, PoisonError};

use super::RulesFile;
use crate::rules::language::Size;
use crate::rules::{RuleError, RuleFile};

/// The text that was last found to load, if it holds only literal calls. Commits take turns, so nobody waits for this.
#[derive(Default)]
pub(crate) struct Checked(Mutex<Option<LiteralText>>);

struct LiteralText {
    text: String,
    size: Size,
}

impl Checked {
    fn replace(&self, new: Option<LiteralText>) -> Option<LiteralText> {
        std::mem::replace(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner), new)
    }
}

impl RulesFile<'_> {
    /// Whether `text` loads, and some part of it gives rules that are `wanted`.
    pub(super) async fn loads_with(&self, text: &str, wanted: impl Fn(&RuleFile) -> bool) -> Result<bool, RuleError> {
        let evaluator = &self.ports.evaluator;
        let Some(checked) = self.checked else { return Ok(wanted(&evaluator.evaluate(self.path, text).await?)) };
        if let Some(mut known) = checked.replace(None)
            && let Some(added) = text.strip_prefix(&known.text)
            && let Ok(file) = evaluator.evaluate(self.path, added).await
            && let Some(size) = file.literal_size().and_then(|size| size.plus(known.size))
            && wanted(&file)
        {
            known.text.push_str(added);
            checked.replace(text.ends_with('\n').then_some(LiteralText { size, ..known }));
            return Ok(true);
        }
        let file = evaluator.evaluate(self.path, text).await?;
        let size = file.literal_size().filter(|_| text.ends_with('\n'));
        checked.replace(size.map(|size| LiteralText { text: text.to_owned(), size }));
        Ok(wanted(&file))
    }
}
