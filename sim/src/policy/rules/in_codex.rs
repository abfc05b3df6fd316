//! Rules that let more through in Codex than they do under `strict`.

use permitsim_engine::command::{CommandRequest, Context, assess, commands_inside};
use permitsim_engine::rules::{Directories, PrefixRule};
use permitsim_engine::semantics::{Restrictions, Semantics};

use super::{Location, from_file};
use crate::helpers::shell::as_typed;
use crate::policy::diff::{self, Difference, Ruling, Side, Subject};
use crate::policy::setup::{Rules, Setup};

/// They hold for every rule of their kind, so they are said once.
pub(super) const OF_EVERY_RULE: &str = "in Codex 0.177.3 every network allow covers all protocols, every allow for a \
    name also covers a relative path such as ./NAME, and no restriction sees into a script with a redirection or behind a \
    wrapper";

/// What is to be said of a line, and a command that shows it.
pub(super) type Loosening = (Location, String, Option<Vec<String>>);

pub(super) fn loosenings(rules: &Rules, setup: &Setup) -> anyhow::Result<Vec<Loosening>> {
    let directories = setup.directories.directories();
    let sides = [Semantics::STRICT, Semantics::CODEX].map(|semantics| Side { rules, semantics });
    let differences = diff::between(sides, &setup.network.config, directories)?;
    let restricted = differences.iter().filter(|it| it.loosens() && it.rulings[0] > Ruling::None);
    let wrapped = rules.policy.prefix_rules().filter_map(|rule| hides_a_restriction(rule, rules, directories));
    Ok(restricted.filter_map(describe).chain(wrapped).collect())
}

fn describe(difference: &Difference) -> Option<Loosening> {
    let Difference { subject, rulings: [strict, codex], lines: [strict_lines, codex_lines] } = difference;
    let (witness, in_codex) = (difference.witnesses().next()?, codex_lines.first()?);
    let restriction = strict_lines.first().map_or_else(|| "the configuration".to_owned(), Location::to_string);
    let (place, message) = match subject {
        Subject::Host(host, _) => (
            in_codex,
            format!(
                "this reopens {host} in Codex, on every protocol: there the last rule for a host wins over the deny at \
             {restriction}. Remove one of the two"
            ),
        ),
        Subject::Commands(_) if *codex == Ruling::None => (
            strict_lines.first()?,
            format!(
                "in Codex this does not cover `{witness}`, since the host_executable entry at {in_codex} limits restrictions \
             too. Remove that entry to cover every path"
            ),
        ),
        Subject::Commands(_) => (
            in_codex,
            format!(
                "in Codex `{witness}` gets {codex} by this rule, and not {strict} by {restriction}: a rule for a path ends \
             the search there. Name the program without its path"
            ),
        ),
    };
    let example = if let diff::Witness::Argv(words) = witness {
        Some(words.into_iter().map(str::to_owned).collect())
    } else {
        None
    };
    Some((place.clone(), message, example))
}

/// An allow for a wrapper or a script, inside which is a command that another rule restricts.
fn hides_a_restriction(rule: &PrefixRule, rules: &Rules, directories: Directories<'_>) -> Option<Loosening> {
    let rule = Some(rule).filter(|rule| !rule.decision().restricts())?;
    let restriction = |argv: &[String]| {
        let matches = rules.policy.matches(argv, Restrictions::SeeThrough, directories);
        matches.into_iter().find(|found| found.decision().restricts())
    };
    super::open_ended::prefixes(rule).find_map(|prefix| {
        let (inner, found) =
            commands_inside(&prefix).into_iter().find_map(|inner| restriction(&inner).map(|found| (inner, found)))?;
        let (request, mut context) = (CommandRequest::new(&prefix, directories.working), Context::new(&rules.policy));
        (context.semantics, context.shell) = (Semantics::CODEX, Some(prefix[0].as_str()));
        assess(&request, &context).requirement.bypasses_sandbox().then(|| {
            let (outer, inner, by) = (as_typed(&prefix), as_typed(&inner), from_file(found.rule().source()));
            let message =
                format!("in Codex this runs `{outer}` unasked, although the rule at {by} restricts `{inner}`");
            (Location::of(from_file(rule.source())), message, Some(prefix.clone()))
        })
    })
}
