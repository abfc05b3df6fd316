//! What the rules and the approval policy say of a command. It reads no shell: it knows plain scripts, and what a
//! history says of a script in `spells` and `truth`.

use super::prefix_rules::{PrefixRule, PrefixRules};
use crate::history::Command;
use crate::read::{Amendments, ApprovalPolicy, Decision, Prefix, Restrictions, Routing, Semantics, Turn, is_banned};
use crate::shape::{Wrapper, basename, may_be_keyword, starts_powershell, wrapper};

/// A longer prefix is not proposed.
const MOST_PROPOSED_BYTES: usize = 256 * 1024;

/// What becomes of a command's first attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Ruling {
    pub(super) decision: Decision,
    pub(super) is_reviewed: bool,
    pub(super) sandboxed: bool,
    /// What its prompt offers to save. If it needs none, that is the prompt after a sandbox denial. Empty for nothing.
    pub(super) proposal: Vec<String>,
    /// If a rule decided that it asks or is refused: the justifications of the rules that may give the reason.
    pub(super) by_rule: Option<Vec<Option<String>>>,
}

struct Segment<'a> {
    argv: &'a [String],
    rules: Vec<PrefixRule<'a>>,
    /// Any rule silences the test.
    is_dangerous: bool,
}

/// A command, and the rules that its parts match.
struct Reading<'a> {
    command: &'a Command,
    turn: &'a Turn,
    segments: Vec<Segment<'a>>,
    /// The restrictions on the commands inside the segments.
    hidden: Vec<PrefixRule<'a>>,
    /// There may be more of those, which prompts as a rule does.
    is_unreadable: bool,
}

/// `None` if the model cannot know.
pub(super) fn decide(
    command: &Command,
    rules: &PrefixRules<'_>,
    turn: &Turn,
    shell: &str,
    switches: Semantics,
) -> Option<Ruling> {
    let read = |mode| Reading::new(command, rules, turn, shell, mode);
    let reading = read(switches.restrictions)?;
    let mut decision = reading.decision();
    // Seeing through only tightens. This policy alone shows a rule's prompt where it refuses the heuristic's.
    if matches!(turn.policy, ApprovalPolicy::Granular { .. })
        && matches!(decision, Decision::Prompt | Decision::PromptUser)
        && read(Restrictions::Literal)?.decision() == Decision::Forbidden
    {
        decision = Decision::Forbidden;
    }
    let by_rules_alone = decision == Decision::Allow && reading.segments.iter().all(|it| !it.rules.is_empty());
    Some(Ruling {
        decision,
        is_reviewed: decision != Decision::Allow || turn.reviewer == Routing::StrictAutoReview,
        sandboxed: turn.profile.denies_reads() || turn.profile.is_managed() && !command.escalated && !by_rules_alone,
        proposal: reading.proposal(decision, rules, switches)?.to_vec(),
        by_rule: reading.justifications(decision),
    })
}

impl<'a> Reading<'a> {
    fn new(
        command: &'a Command,
        rules: &PrefixRules<'a>,
        turn: &'a Turn,
        shell: &str,
        mode: Restrictions,
    ) -> Option<Self> {
        let (argv, truth) = (command.argv(), command.truth());
        let matching = |argv| rules.matching(argv, &command.cwd, mode);
        let mut segments = Vec::new();
        // A shell that is neither the user's nor the system's is judged too.
        let is_of_the_system =
            || ["/bin/", "/usr/bin/"].iter().any(|dir| argv[0].strip_prefix(dir) == Some(basename(&argv[0])));
        if wrapper(argv).is_some() && argv[0] != shell && !is_of_the_system() {
            segments.push(Segment { argv: &argv[..1], rules: matching(&argv[..1])?, is_dangerous: false });
        }
        for (number, argv) in command.segments()?.iter().enumerate() {
            let rules = matching(argv)?;
            let is_dangerous = rules.is_empty()
                && truth.map_or_else(|| is_dangerous(argv), |truth| Some(truth.dangerous.contains(&number)))?;
            segments.push(Segment { argv, rules, is_dangerous });
        }
        let mut reading = Self { command, turn, segments, hidden: Vec::new(), is_unreadable: false };
        if mode == Restrictions::SeeThrough && rules.restrictions().next().is_some() {
            // Only the outermost PowerShell is known to be handed a script.
            let is_clear = |it: &Vec<String>| hides_nothing(rules, it) && (it == argv || !starts_powershell(it));
            if command.spells.is_none() && !command.segments()?.iter().all(is_clear) {
                return None;
            }
            for argv in command.spells.iter().flatten().filter(|it| !reading.segments.iter().any(|own| own.argv == *it))
            {
                reading.hidden.extend(matching(argv)?.into_iter().filter(|rule| rule.decision != Decision::Allow));
            }
            reading.is_unreadable =
                truth.map_or(matches!(wrapper(argv), Some(Wrapper::PowerShell(_))), |truth| truth.unreadable);
        }
        Some(reading)
    }

    fn rules(&self) -> impl Iterator<Item = &PrefixRule<'a>> + Clone {
        self.segments.iter().flat_map(|segment| &segment.rules).chain(&self.hidden)
    }

    fn strictest_rule(&self) -> Decision {
        let unread = if self.is_unreadable { Decision::Prompt } else { Decision::Allow };
        self.rules().map(|rule| rule.decision).fold(unread, Decision::max)
    }

    /// Whether no rule matches the segment, and the heuristic objects to it.
    fn is_suspect(&self, segment: &Segment<'_>) -> bool {
        let leaves = self.turn.profile.is_restricted() && self.command.asks_for_more();
        segment.rules.is_empty()
            && match self.turn.policy {
                ApprovalPolicy::Never => segment.is_dangerous,
                ApprovalPolicy::Untrusted => true,
                ApprovalPolicy::OnRequest | ApprovalPolicy::Granular { .. } => segment.is_dangerous || leaves,
            }
    }

    fn may_not_escalate(&self) -> bool {
        matches!(self.turn.policy, ApprovalPolicy::Never | ApprovalPolicy::Granular { sandbox_approval: false, .. })
    }

    fn decision(&self) -> Decision {
        let (strictest, is_suspect) = (self.strictest_rule(), self.segments.iter().any(|it| self.is_suspect(it)));
        let is_refused = match self.turn.policy {
            _ if self.command.escalated && self.may_not_escalate() => true,
            ApprovalPolicy::Never => strictest != Decision::Allow || is_suspect,
            ApprovalPolicy::Granular { rules, .. } if strictest != Decision::Allow => !rules,
            ApprovalPolicy::Granular { sandbox_approval, .. } => {
                is_suspect && !sandbox_approval && self.command.asks_for_more()
            }
            ApprovalPolicy::Untrusted | ApprovalPolicy::OnRequest => false,
        };
        match (is_refused, is_suspect) {
            (true, _) => Decision::Forbidden,
            (false, true) => strictest.max(Decision::Prompt),
            (false, false) => strictest,
        }
    }

    fn proposal(&self, decision: Decision, rules: &PrefixRules<'_>, switches: Semantics) -> Option<&'a [String]> {
        let is_fit = |prefix: &&[String]| {
            let is_too_wide = switches.amendments == Amendments::ProposedOnly
                && prefix.split_first().is_some_and(|(program, rest)| is_banned(basename(program), rest));
            self.turn.honours_prefix_rules
                && !is_too_wide
                && prefix.iter().map(|word| word.len() + 1).sum::<usize>() <= MOST_PROPOSED_BYTES
        };
        let is_unruled = self.rules().next().is_none();
        if decision == Decision::Allow {
            return Some(self.segments.first().map(|it| it.argv).filter(|_| is_unruled).filter(is_fit).unwrap_or(&[]));
        } else if self.strictest_rule() != Decision::Allow || self.may_not_escalate() {
            return Some(&[]);
        }
        let mut suspects = self.segments.iter().filter(|segment| self.is_suspect(segment));
        let requested = self.command.prefix_rule.as_deref().filter(|_| is_unruled).filter(is_fit);
        if let Some(words @ [program, rest @ ..]) = requested
            && !is_banned(program, rest)
        {
            let prefix = Prefix { positions: words.iter().map(|word| vec![word.clone()]).collect(), caseless: false };
            let rule = PrefixRule { prefix: &prefix, decision: Decision::Allow, justification: None };
            let amended = PrefixRules { rules: vec![rule], executables: rules.executables.clone() };
            let is_allowed = |it: &Segment<'_>| {
                Some(!amended.matching(it.argv, &self.command.cwd, switches.restrictions)?.is_empty())
            };
            if suspects.clone().try_fold(true, |all, segment| Some(all && is_allowed(segment)?))? {
                return Some(words);
            }
        }
        Some(suspects.next().map(|segment| segment.argv).filter(is_fit).unwrap_or(&[]))
    }

    /// The strictest rule gives the reason; among equals the longest, and the last of those.
    fn justifications(&self, decision: Decision) -> Option<Vec<Option<String>>> {
        let rank = |rule: &PrefixRule<'_>| (rule.decision, rule.prefix.positions.len());
        let is_its_decision = decision != Decision::Allow && decision == self.strictest_rule();
        if !is_its_decision || self.command.escalated && self.may_not_escalate() {
            return None;
        }
        let best = self.rules().map(rank).max().filter(|(strictest, _)| *strictest == decision);
        let mut equals: Vec<_> = self.rules().filter(|rule| Some(rank(rule)) == best).collect();
        // What is last among hidden commands, or among rules of both kinds, is not laid down.
        let is_hidden = |rule: &PrefixRule<'_>| Some(rank(rule)) == best;
        if !self.hidden.iter().any(is_hidden) && !equals.iter().any(|rule| rule.prefix.caseless) {
            let mut in_segments = self.segments.iter().flat_map(|it| &it.rules);
            equals = Vec::from_iter(in_segments.rfind(|rule| Some(rank(rule)) == best));
        }
        Some(equals.iter().map(|rule| rule.justification.map(str::to_owned)).collect())
    }
}

/// Whether no argument could be a restricted command, hold one, interrupt one, or be a script that cannot be read.
fn hides_nothing(rules: &PrefixRules<'_>, segment: &[String]) -> bool {
    let is_inert = |word: &String| {
        word.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
            && !may_be_keyword(word)
            && !basename(word).split('.').next().is_some_and(is_a_shell)
            && !rules.restrictions().any(|rule| rule.prefix.may_be_program(word))
    };
    segment.iter().skip(1).all(is_inert)
        && !rules.restrictions().any(|rule| rule.prefix.may_match_without_options(segment))
}

/// Errs towards yes.
fn is_a_shell(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    name.ends_with("shell")
        || name.ends_with("sh") && !matches!(name.as_str(), "push" | "publish" | "refresh" | "stash")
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
        let turn = turn.over(&TurnSettings::default());
        let rules = PrefixRules::new(rules.iter().map(|rule| (rule, None)), Some(Vec::new()), &turn);
        let ruling = decide(&command, &rules, &turn, "/bin/bash", Semantics { restrictions, ..Semantics::STRICT })?;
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
        for unclear in ["env git push", "git -C lib push", "eval if", "ls | pwsh", "done"] {
            assert_eq!(see_through(unclear), None, "{unclear}");
        }
        assert_eq!(see_through("git -C lib log"), Some((Allow, true)));
        assert_eq!(see_through("git push -f"), Some((Forbidden, true)));
        assert_eq!(see_through("/usr/bin/git push"), Some((Forbidden, true)));
        assert_eq!(see_through("env ls"), Some((Allow, true)));
        assert_eq!(ruling("env git push", false, "on-request", Restrictions::Literal), Some((Allow, true)));
    }
}
