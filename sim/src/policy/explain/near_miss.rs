//! Rules that look meant for a command but have no say in it, and what to do about each. No decision rests on this.

use std::collections::BTreeSet;
use std::path::Path;

use permitsim_engine::command::{
    Assessment, CommandRequest, Construct, Context, Segment, commands_inside, is_banned_prefix, shell_script,
};
use permitsim_engine::rules::{Decision, Directories, PrefixRule};
use permitsim_engine::semantics::Restrictions;

use super::explanation::{CitedRule, NearMiss};
use crate::helpers::shell::as_typed;
use crate::policy::words;

/// Each command is held against every rule, so only this many are.
const MOST_COMMANDS: usize = 32;
const MOST_MISSES: usize = 5;

const SEE_THROUGH: &str = "--set restrictions=see-through, the default of strict semantics, applies it";

/// How a rule misses a command. Later kinds are closer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Miss {
    /// It accepts this many words, and wants another next.
    Word(usize),
    /// It restricts, and matches the arguments from this place on.
    Behind(usize),
    /// It restricts, and its words are all there, but with others between.
    Scattered,
    /// It names the script of a shell, and another one.
    OtherScript,
    /// It has several of the command's words in one string.
    Unsplit,
    /// It names the program by another path.
    Path,
    /// It matches a command that is not a segment.
    Inside,
    /// It matches the whole argv, which is not a segment.
    Wrapper,
}

struct NearMissSearch<'a> {
    request: &'a CommandRequest,
    assessment: &'a Assessment,
    context: &'a Context<'a>,
}

pub(super) fn find(request: &CommandRequest, assessment: &Assessment, context: &Context<'_>) -> Vec<NearMiss> {
    let search = NearMissSearch { request, assessment, context };
    let judged = || assessment.segments.iter().chain(&assessment.hidden);
    let inside = commands_inside(&request.argv);
    let mut seen = BTreeSet::new();
    let commands = (judged().map(|segment| (&segment.argv, Some(segment))))
        .chain(inside.iter().chain([&request.argv]).map(|argv| (argv, None)))
        .filter(|(argv, _)| seen.insert(*argv));

    let mut misses: Vec<NearMiss> = Vec::new();
    for (argv, segment) in commands.take(MOST_COMMANDS) {
        let ruled = segment.and_then(Segment::rule_match).map(|found| found.decision());
        // Where a rule has decided, only a stricter one is missed.
        let matters = |rule: &&PrefixRule| match ruled {
            Some(decision) => rule.decision() > decision,
            None => rule.decision().restricts() || !assessment.requirement.bypasses_sandbox(),
        };
        let has_decided = |rule: &PrefixRule| {
            rule.decision().restricts() && judged().filter_map(Segment::rule_match).any(|found| found.rule() == rule)
        };
        let candidates = context.policy.prefix_rules().filter(matters);
        let closest = (candidates.filter_map(|rule| Some((search.miss(rule, argv, segment.is_some())?, rule))))
            .filter(|(miss, rule)| !matches!(miss, Miss::Word(_)) || ruled.is_none() && !rule.decision().restricts())
            .filter(|(miss, rule)| !matches!(miss, Miss::Scattered | Miss::Behind(_)) || !has_decided(rule))
            .max_by_key(|(miss, rule)| (*miss, rule.decision()));
        if let Some((miss, rule)) = closest {
            let (problem, advice) = search.describe(miss, rule, argv);
            let rule = CitedRule::of_prefix(rule);
            if misses.iter().all(|earlier| earlier.rule != rule) {
                misses.push(NearMiss { rule, problem, advice });
            }
        }
    }
    misses.sort_by_key(|miss| std::cmp::Reverse(miss.rule.decision));
    misses.truncate(MOST_MISSES);
    misses
}

impl NearMissSearch<'_> {
    fn miss(&self, rule: &PrefixRule, argv: &[String], is_judged: bool) -> Option<Miss> {
        let (program, arguments) = argv.split_first()?;
        let written = rule.program();
        if rule.accepted_words([program]) == 0 && basename(written) != basename(program) {
            let starts_at = |place: &usize| {
                let rest = argv[place + 1..].iter().map(String::as_str);
                basename(&argv[*place]) == written
                    && rule.accepted_words([written].into_iter().chain(rest)) == rule.pattern().count()
            };
            let behind = (1..argv.len().min(MOST_COMMANDS)).filter(|_| rule.decision().restricts()).find(starts_at);
            let behind = behind.filter(|_| commands_inside(argv).is_empty());
            return is_unsplit(written, argv).then_some(Miss::Unsplit).or(behind.map(Miss::Behind));
        }
        let accepted = rule.accepted_words([written].into_iter().chain(arguments.iter().map(String::as_str)));
        let Some(mut wanted) = rule.pattern().nth(accepted) else {
            return Some(match (is_judged, argv == self.request.argv) {
                (false, true) => Miss::Wrapper,
                (false, false) if self.matches(rule, argv) => Miss::Inside,
                (false, false) | (true, _) => Miss::Path,
            });
        };
        let mut later = arguments.iter();
        if shell_script(argv).is_some() {
            // Every script has its shell and flag in common with every other.
            let program = |script: &'_ str| script.split_whitespace().next().map(str::to_owned);
            let is_like = |other: &str| program(other) == shell_script(argv).and_then(program);
            (accepted + 1 == argv.len() && wanted.any(is_like)).then_some(Miss::OtherScript)
        } else if wanted.any(|word| is_unsplit(word, &argv[accepted..])) {
            Some(Miss::Unsplit)
        } else if rule.decision().restricts()
            && rule.pattern().skip(1).all(|words| later.any(|given| words.clone().any(|word| word == given)))
        {
            Some(Miss::Scattered)
        } else {
            Some(Miss::Word(accepted))
        }
    }

    fn matches(&self, rule: &PrefixRule, argv: &[String]) -> bool {
        let directories = Directories { working: &self.request.cwd, home: self.context.home };
        let matches = self.context.policy.matches(argv, self.context.semantics.restrictions, directories);
        matches.iter().any(|found| found.rule() == rule)
    }

    /// The problem, and advice.
    fn describe(&self, miss: Miss, rule: &PrefixRule, argv: &[String]) -> (String, String) {
        let command = crate::helpers::Text::brief(&as_typed(argv), words::GLANCE).0.into_owned();
        match miss {
            Miss::Word(accepted) => {
                let wanted: Vec<_> = rule.pattern().nth(accepted).into_iter().flatten().map(words::string).collect();
                let given = argv.get(accepted).map_or_else(|| "nothing".to_owned(), |word| words::string(word));
                let prefix = &argv[..argv.len().min(accepted + 1)];
                let prefix = if is_banned_prefix(prefix) { argv } else { prefix };
                (
                    format!("as word {} it wants {}, and `{command}` has {given}", accepted + 1, wanted.join(" or ")),
                    if is_banned_prefix(prefix) {
                        "a rule for so short a prefix would allow far more than this command".to_owned()
                    } else {
                        format!("words compare whole and in order; to cover this too, add {}", words::list(prefix))
                    },
                )
            }
            Miss::Behind(place) => (
                format!("its words are arguments in `{command}`, and that program is not known to run them"),
                format!(
                    "if it does, restrict it too: {}",
                    words::list(&argv[..argv.len().min(place + rule.pattern().count())])
                ),
            ),
            Miss::Scattered => (
                format!("`{command}` has its words, but with others between them"),
                "a pattern is a prefix: restrict a shorter one, or add a rule for this order".to_owned(),
            ),
            Miss::OtherScript => (
                "it names another script, and a script is one word, which compares whole".to_owned(),
                self.name_the_command(rule),
            ),
            Miss::Wrapper => (
                "it matches the shell, but this script is split and only its commands are judged".to_owned(),
                self.name_the_command(rule),
            ),
            Miss::Unsplit => {
                let split = rule.pattern().filter_map(|mut words| words.next()).flat_map(str::split_whitespace);
                (
                    format!("it has several words of `{command}` in one string"),
                    format!("give each word its own: {}", words::list(split)),
                )
            }
            Miss::Path => self.describe_path(rule, &argv[0]),
            Miss::Inside => {
                let (problem, cure) = match self.assessment.obstacle.as_ref().map(|obstacle| obstacle.construct) {
                    Some(construct) => (format!("the script has {construct} and is judged whole"), cure(construct)),
                    None => ("another program runs that".to_owned(), "run it directly, or name that program in a rule"),
                };
                let advice = if rule.decision() == Decision::Allow { cure } else { SEE_THROUGH };
                (format!("it matches `{command}`, but {problem}"), advice.to_owned())
            }
        }
    }

    /// Advice for a rule that names a shell and, it may be, a script.
    fn name_the_command(&self, rule: &PrefixRule) -> String {
        let pattern: Vec<_> = rule.pattern().filter_map(|mut words| words.next()).map(str::to_owned).collect();
        if self.assessment.obstacle.as_ref().is_some_and(|obstacle| obstacle.construct == Construct::PowerShell) {
            return "a PowerShell script is never split here: keep the rule, and add one for this script".to_owned();
        }
        let mut advice = "write the rule for the command and not for its shell".to_owned();
        if let [only] = &commands_inside(&pattern)[..] {
            advice += &format!(": {}", words::list(only));
        }
        if let Some(obstacle) = &self.assessment.obstacle {
            advice += &format!("; also {}", cure(obstacle.construct));
        }
        advice
    }

    fn describe_path(&self, rule: &PrefixRule, program: &str) -> (String, String) {
        let (written, policy) = (rule.program(), self.context.policy);
        let strict = self.context.semantics.restrictions == Restrictions::SeeThrough;
        let (problem, advice) = if written != basename(written) {
            let advice = format!("write {}, which matches by basename too", words::string(basename(written)));
            (format!("it names {written}, and the command names {program}"), advice)
        } else if strict && !Path::new(program).is_absolute() {
            let problem = format!("{program} is a relative path, and the agent may have written that file itself");
            (problem, format!("run it as `{written}` or by its absolute path, or name {program} in a rule"))
        } else if let Some(entry) = policy.host_executable(written) {
            let problem = format!("the host_executable entry at {} keeps it from {program}", entry.source());
            (problem, "add the path to that entry".to_owned())
        } else {
            (format!("a rule for {program} itself comes first, and ends the search"), "remove that rule".to_owned())
        };
        let is_fixed_by_strict = rule.decision().restricts() && written == basename(written);
        (problem, if is_fixed_by_strict { SEE_THROUGH.to_owned() } else { advice })
    }
}

fn basename(program: &str) -> &str {
    program.rsplit_once('/').map_or(program, |(_, name)| name)
}

/// Whether the one string `written` holds two or more of the words that `argv` starts with.
fn is_unsplit(written: &str, argv: &[String]) -> bool {
    let mut given = argv.iter();
    written.trim().contains(' ') && written.split_whitespace().all(|word| given.next().is_some_and(|it| it == word))
}

/// How to get a script with this construct split.
fn cure(construct: Construct) -> &'static str {
    match construct {
        Construct::Redirection | Construct::Heredoc => {
            "leave out the redirection: allowing a command does not allow it to read and write any file"
        }
        Construct::Assignment => {
            "set the variable in the agent's environment: a variable can change what an allowed command runs"
        }
        Construct::Expansion | Construct::Substitution => "spell the value out: only the running shell knows it",
        Construct::SpecialCharacter | Construct::Quoting => "put that word in single quotes, or spell out its values",
        Construct::ProgramName => "write the program's name as one word, without quotes",
        Construct::Comment => "leave out the comment",
        Construct::Whitespace => "part words with spaces, and end lines with a bare line feed",
        Construct::SyntaxError => "correct the script",
        Construct::PowerShell => "run the command without PowerShell, whose scripts are never split here",
        _ => "use simple commands joined by &&, ||, | or ;, or put the script in a file and allow that",
    }
}
