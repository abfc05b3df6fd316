//! Rules as text: the lines that answers save, and the two parsers that read them.

use std::path::Path;

use futures_lite::future::block_on;
use permitsim_checker::history;
use permitsim_engine::network::Protocol;
use permitsim_engine::ports::RuleEvaluator;
use permitsim_engine::rules::{Action, Amendment, AmendmentError, Decision, RuleError, RuleFile, StarlarkEvaluator};

use crate::inputs::Rule;
use crate::{Effort, Trial};

/// Starlark takes many times as long as the literal parser, so a fuzzer asks it about one input in this many.
const INPUTS_A_STARLARK: usize = 4;

type Read = Result<RuleFile, RuleError>;

fn literal(text: &str) -> Read {
    RuleFile::parse_literal(Path::new("a.rules"), text)
}

/// What the literal parser and Starlark make of `text`, as the second line of a file.
///
/// The evaluator asks Starlark only if the literal parser cannot tell. A first line of `0` sees to that, and does
/// nothing. The literal parser gets a comment in its place, so lines and offsets agree.
fn by_both(text: &str) -> (Read, Option<Read>) {
    let ours = literal(&format!("#\n{text}"));
    if ours.as_ref().is_err_and(RuleError::needs_starlark) {
        // Starlark cannot be bounded in this process, and there is no verdict to compare.
        return (ours, None);
    }
    let forced = format!("0\n{text}");
    // Unless the whole file is refused before either parser starts.
    let gave_way = literal(&forced).unwrap_err();
    assert!(gave_way.needs_starlark() || gave_way.message().contains("(CR)"), "{gave_way}");
    (ours, Some(block_on(StarlarkEvaluator.evaluate(Path::new("a.rules"), &forced))))
}

/// What the literal parser made of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Only Starlark can tell.
    Unknown,
    /// It loads, and has no rules.
    Empty,
    /// It loads, and has some.
    Rules,
    /// It does not load.
    Refused,
}

/// Whenever the literal parser gives a verdict it is Starlark's: the same rules at the same places, or a refusal.
pub fn literal_parser_agrees_with_starlark(text: &str) -> Verdict {
    let (ours, Some(theirs)) = by_both(text) else { return Verdict::Unknown };
    assert_eq!(ours.as_ref().ok(), theirs.as_ref().ok(), "{text:?}: {ours:?}, but Starlark says {theirs:?}");
    assert_eq!(literal(text).is_ok(), ours.is_ok(), "{text:?} reads differently at the start of a file");
    match ours {
        Ok(file) if file.prefix_rules().is_empty() && file.network_rules().is_empty() => Verdict::Empty,
        Ok(_) => Verdict::Rules,
        Err(_) => Verdict::Refused,
    }
}

/// The checker's reading of a file that has grown is the one that it would make of the whole.
pub fn a_longer_file_reads_the_same(first: &str, added: &str) -> Trial {
    let read = |text: &str| history::RuleFile::read(text.into(), |_| None);
    let Some(longer) = read(first).followed_by(added.as_bytes()) else { return Trial::Vacuous };
    assert_eq!(format!("{longer:?}"), format!("{:?}", read(&format!("{first}{added}"))));
    Trial::judged_if(!read(first).rules().is_empty() && !read(added).rules().is_empty())
}

/// A file's rules, or those that some amendments ask for.
#[derive(Debug, Default, PartialEq)]
struct Rules {
    prefixes: Vec<Rule>,
    hosts: Vec<(String, Protocol, Decision)>,
}

impl Rules {
    fn asked_for<'a>(amendments: impl IntoIterator<Item = &'a Amendment>) -> Self {
        let mut rules = Self::default();
        for amendment in amendments {
            match amendment {
                Amendment::Prefix(words) => rules.prefixes.push(Rule::allowing(words)),
                Amendment::Network { host, protocol, action } => {
                    let decision = if *action == Action::Allow { Decision::Allow } else { Decision::Forbidden };
                    rules.hosts.push((host.to_string(), *protocol, decision));
                }
            }
        }
        rules
    }

    fn of(file: &RuleFile) -> Self {
        assert_eq!(file.host_executables(), []);
        let hosts = file.network_rules().iter().map(|rule| (rule.host().to_string(), rule.protocol(), rule.decision()));
        Self { prefixes: file.prefix_rules().iter().map(Rule::of).collect(), hosts: hosts.collect() }
    }
}

/// The line, unless there is a stated reason why there can be none.
fn line(amendment: &Amendment) -> Option<String> {
    let is_unfit = |host: &str| {
        host.is_empty() || host.starts_with('[') || host.contains(|c: char| c.is_whitespace() || "/?#*".contains(c))
    };
    match (amendment.line(), amendment) {
        (Ok(line), _) => {
            assert!(!line.contains(['\n', '\r', '\0']), "{line:?}");
            Some(line + "\n")
        }
        (Err(AmendmentError::EmptyPrefix), Amendment::Prefix(words)) if words.is_empty() => None,
        (Err(AmendmentError::InvalidHost(_)), Amendment::Network { host, .. }) if is_unfit(host.as_str()) => None,
        (Err(error), _) => panic!("{amendment:?} cannot be saved: {error}"),
    }
}

/// Both parsers read the lines of `amendments` as those rules, and no other.
pub fn lines_read_back(amendments: &[Amendment], effort: Effort) -> Trial {
    let (saved, text): (Vec<_>, String) = amendments.iter().filter_map(|one| Some((one, line(one)?))).unzip();
    let theirs = effort.covers(0, INPUTS_A_STARLARK).then(|| by_both(&text).1.expect("saved lines need no Starlark"));
    for read in [literal(&text)].into_iter().chain(theirs) {
        assert_eq!(read.as_ref().map(Rules::of), Ok(Rules::asked_for(saved.iter().copied())), "{text}");
    }
    Trial::judged_if(!saved.is_empty())
}

/// However the append of `torn` is cut, the file has its earlier rules and no new one, or is refused at that very line.
/// The same holds once `later` is appended behind the cut. Starlark is asked about the cut at `probe`.
pub fn a_cut_leaves_the_earlier_rules([earlier, torn, later]: &[Amendment; 3], probe: usize, effort: Effort) -> Trial {
    let Some(whole) = line(torn) else { return Trial::Vacuous };
    let [before, after] = [earlier, later].map(|amendment| line(amendment).map(|line| (amendment, line)));
    let text_of = |part: &Option<(_, String)>| part.as_ref().map_or(String::new(), |(_, line)| line.clone());
    // A cut inside a character is refused before any parser sees it.
    let cuts: Vec<_> = whole.trim_end().char_indices().map(|(cut, _)| cut).collect();
    for (number, &cut) in cuts.iter().enumerate().filter(|(number, _)| effort.covers(*number, cuts.len())) {
        let at_the_end = text_of(&before) + &whole[..cut];
        let in_the_middle = format!("{at_the_end}\n{}", text_of(&after));
        // The backslash would carry its string on into the next line. The atomic commit appends to no such file.
        let escapes_line_end = (cut - whole[..cut].trim_end_matches('\\').len()) % 2 == 1;
        let in_the_middle = (!escapes_line_end).then_some((in_the_middle, [&before, &after]));
        for (text, intact) in [(at_the_end, [&before, &None])].into_iter().chain(in_the_middle) {
            match literal(&text) {
                Ok(file) => {
                    let intact = intact.into_iter().flatten().map(|(amendment, _)| *amendment);
                    assert_eq!(Rules::of(&file), Rules::asked_for(intact), "{text}");
                }
                Err(error) => {
                    assert!(!error.needs_starlark(), "{error}: {text}");
                    assert!(error.line() > Some(before.iter().len() as u32), "{error} blames an earlier line: {text}");
                    assert!(error.is_cut_short() || intact[1].is_some(), "{error} is not taken for a cut: {text}");
                }
            }
            if number == probe % cuts.len() && effort.covers(1, INPUTS_A_STARLARK) {
                assert_ne!(literal_parser_agrees_with_starlark(&text), Verdict::Unknown);
            }
        }
    }
    Trial::Judged
}
