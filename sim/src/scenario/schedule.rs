//! The names in a race's schedule.

use super::{Located, Step};

/// A request goes by its id, and any other step by its kind and what it names. Repeats get `#2`, `#3` and so on.
pub(crate) fn member_names(steps: &[Located<Step>]) -> Vec<String> {
    let mut counts = std::collections::BTreeMap::new();
    let name = |step: &Located<Step>| {
        let kind: &str = (&step.value).into();
        let own = match &step.value {
            Step::Start(start) => Some(start.name()),
            Step::Call(call) => Some(call.id.clone()),
            _ => step.request().or(step.call()).or(step.session().and_then(Option::as_ref)).cloned(),
        };
        let name = match (step.new_request(), own) {
            (Some(id), _) => id.to_string(),
            (None, Some(own)) => format!("{kind}:{own}"),
            (None, None) => kind.to_owned(),
        };
        match *counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            count => format!("{name}#{count}"),
        }
    };
    steps.iter().map(name).collect()
}

/// `name*3` is three moves in a row.
pub(crate) fn split_count(entry: &str) -> (&str, usize) {
    entry.rsplit_once('*').and_then(|(name, count)| Some((name, count.parse().ok()?))).unwrap_or((entry, 1))
}

pub(crate) fn abbreviate(moves: &[String]) -> Vec<String> {
    let runs = moves.chunk_by(|a, b| a == b);
    runs.map(|run| if run.len() == 1 { run[0].clone() } else { format!("{}*{}", run[0], run.len()) }).collect()
}
