//! What the rules and the approval policy say of a command. It reads no shell: it knows plain scripts, and what a
//! history says that a script `spells`.

use crate::history::Command;
use crate::read::{ApprovalPolicy, Decision, Restrictions, Routing, Rule, Turn};
use crate::shape::{Shape, basename};

/// What becomes of a command's first attempt.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Ruling {
    pub(super) decision: Decision,
    pub(super) is_reviewed: bool,
    pub(super) sandboxed: bool,
}

/// What the rules make of a command's segments.
#[derive(Clone, Copy)]
struct Matches {
    strictest: Decision,
    /// Some segment has no rule, and maybe looks dangerous too.
    unruled: bool,
    dangerous: bool,
}

/// `None` if the model cannot know.
pub(super) fn decide<'a>(
    command: &Command,
    rules: impl Iterator<Item = &'a Rule>,
    turn: &Turn,
    shell: &str,
    restrictions: Restrictions,
) -> Option<Ruling> {
    let counts = |rule: &&Rule| rule.prefix().is_some() && (turn.honours_prefix_rules || rule.restricts());
    let rules: Vec<_> = rules.filter(counts).collect();
    let segments = command.segments()?;
    // A shell that is neither the user's nor the system's is judged too.
    let wrapper = command.argv().get(..1).filter(|words| {
        let is_of_the_system =
            ["/bin/", "/usr/bin/"].iter().any(|dir| words[0].strip_prefix(dir) == Some(basename(&words[0])));
        *command.shape() != Shape::Bare && words[0] != shell && !is_of_the_system
    });
    if wrapper.is_some_and(|words| words[0].contains('/')) {
        return None;
    }
    let mut matches = Matches { strictest: Decision::Allow, unruled: false, dangerous: false };
    for segment in wrapper.into_iter().chain(segments.iter().map(Vec::as_slice)) {
        match strictest_rule(&rules, segment)? {
            Some(decision) => matches.strictest = matches.strictest.max(decision),
            None => (matches.unruled, matches.dangerous) = (true, matches.dangerous | is_dangerous(segment)?),
        }
    }
    let literal = weigh(matches, command, turn);
    if restrictions == Restrictions::SeeThrough && rules.iter().any(|rule| rule.restricts()) {
        if command.spells.is_none() && !segments.iter().all(|segment| hides_nothing(&rules, segment)) {
            return None;
        }
        for hidden in command.spells.iter().flatten() {
            matches.strictest = matches.strictest.max(strictest_rule(&rules, hidden)?.unwrap_or(Decision::Allow));
        }
    }
    let decision = literal.max(weigh(matches, command, turn));
    let by_rules_alone = decision == Decision::Allow && !matches.unruled;
    Some(Ruling {
        decision,
        is_reviewed: decision != Decision::Allow || turn.reviewer == Routing::StrictAutoReview,
        sandboxed: turn.profile.denies_reads() || turn.profile.is_managed() && !command.escalated && !by_rules_alone,
    })
}

/// Matches by path or without case are left to the other checks.
fn strictest_rule(rules: &[&Rule], argv: &[String]) -> Option<Option<Decision>> {
    let mut candidates = rules.iter().filter_map(|rule| Some((rule.prefix()?, rule.decision())));
    candidates.try_fold(None, |strictest, (prefix, decision)| match prefix.may_match(argv) {
        false => Some(strictest),
        true => prefix.starts(argv).then(|| strictest.max(Some(decision))),
    })
}

/// Whether no argument could be, or hold, a restricted command.
fn hides_nothing(rules: &[&Rule], segment: &[String]) -> bool {
    let is_inert = |word: &String| {
        word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
            && !basename(word).split('.').next().is_some_and(is_a_shell)
            && !rules.iter().any(|rule| rule.restricts() && rule.prefix().is_some_and(|it| it.may_be_program(word)))
    };
    segment.iter().skip(1).all(is_inert)
}

/// Errs towards yes.
fn is_a_shell(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with("shell")
        || name.ends_with("sh") && !matches!(name.as_str(), "push" | "publish" | "refresh" | "stash")
}

fn weigh(Matches { strictest, unruled, dangerous }: Matches, command: &Command, turn: &Turn) -> Decision {
    let leaves = unruled && turn.profile.is_restricted() && command.asks_for_more();
    let (rule_prompts, prompts) = (strictest != Decision::Allow, dangerous || leaves);
    let refused = match turn.policy {
        ApprovalPolicy::Never => command.escalated || rule_prompts || dangerous,
        ApprovalPolicy::Granular { sandbox_approval: false, .. } if command.escalated => true,
        ApprovalPolicy::Granular { rules, .. } if rule_prompts => !rules,
        ApprovalPolicy::Granular { sandbox_approval, .. } => prompts && !sandbox_approval && command.asks_for_more(),
        ApprovalPolicy::Untrusted | ApprovalPolicy::OnRequest => false,
    };
    if refused {
        Decision::Forbidden
    } else if turn.policy != ApprovalPolicy::Never && prompts || turn.policy == ApprovalPolicy::Untrusted && unruled {
        strictest.max(Decision::Prompt)
    } else {
        strictest
    }
}

/// Only the plainest spelling of a forced `rm` is known, and commands that do not mention it.
fn is_dangerous(segment: &[String]) -> Option<bool> {
    let mentions_rm = |word: &String| {
        let bare: String = word.chars().filter(|c| !"'\"".contains(*c)).collect();
        bare.split(|c: char| !c.is_alphanumeric()).any(|piece| piece == "rm")
    };
    let is_nested =
        segment.first().is_some_and(|program| matches!(basename(program), "env" | "sudo")) && segment.len() > 9;
    match segment {
        [program, flag, ..] if program == "rm" && matches!(flag.as_str(), "-f" | "-rf") => Some(true),
        _ if is_nested || segment.iter().any(|word| word.len() > 1000 || word.contains('r') && mentions_rm(word)) => {
            None
        }
        _ if segment.iter().any(|word| word.matches("env ").count() + word.matches("sudo ").count() > 4) => None,
        _ => Some(false),
    }
}

#[cfg(test)]
mod tests {
    use Decision::{Allow, Forbidden, Prompt};

    use super::*;
    use crate::read::{TurnSettings, read_rules};

    const RULES: &str = r#"prefix_rule(["make"], "allow")
prefix_rule(["git", "commit"], "prompt")
prefix_rule(["git", "push"], "forbidden")"#;

    /// The decision, and whether the command would run in the sandbox.
    fn ruling(script: &str, escalated: bool, policy: &str, restrictions: Restrictions) -> Option<(Decision, bool)> {
        let mut command = Command::new(["/bin/bash", "-lc", script].map(str::to_owned).into(), "/project".into());
        command.escalated = escalated;
        let turn = TurnSettings { policy: Some(policy.parse().unwrap()), ..TurnSettings::default() };
        let rules = read_rules(RULES.as_bytes()).rules;
        let ruling = decide(&command, rules.iter(), &turn.over(&TurnSettings::default()), "/bin/bash", restrictions)?;
        Some((ruling.decision, ruling.sandboxed))
    }

    #[test]
    fn the_strictest_segment_and_the_policy_decide() {
        for (script, escalated, policy, expected) in [
            ("ls", false, "on-request", (Allow, true)),
            ("ls", true, "on-request", (Prompt, false)),
            ("ls", false, "untrusted", (Prompt, true)),
            ("ls", true, "never", (Forbidden, false)),
            ("make", false, "untrusted", (Allow, false)),
            ("make && ls", false, "on-request", (Allow, true)),
            ("make && git push", false, "on-request", (Forbidden, true)),
            ("git commit", false, "granular:rules", (Prompt, true)),
            ("git commit", false, "granular:sandbox_approval", (Forbidden, true)),
            ("rm -rf x", false, "on-request", (Prompt, true)),
            ("rm -rf x", false, "never", (Forbidden, true)),
        ] {
            assert_eq!(
                ruling(script, escalated, policy, Restrictions::SeeThrough),
                Some(expected),
                "{script}, {policy}"
            );
        }
    }

    #[test]
    fn it_abstains_only_where_a_restricted_command_could_hide() {
        let see_through = |script| ruling(script, false, "on-request", Restrictions::SeeThrough);
        assert_eq!([see_through("env git push"), see_through("/usr/bin/git push")], [None, None]);
        assert_eq!(see_through("env ls"), Some((Allow, true)));
        assert_eq!(ruling("env git push", false, "on-request", Restrictions::Literal), Some((Allow, true)));
    }
}
