//! Whether a rule names a command, and finding the rules that might among many.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::history::Command;
use crate::read::{Decision, Host, Prefix, Protocol, Rule};
use crate::shape::{basename, outline};

impl Prefix {
    /// Whether `argv` starts with these words, in any case if the rule says so.
    pub(crate) fn starts(&self, argv: &[String]) -> bool {
        self.fits(argv, |_, token, word| self.equals(token, word))
    }

    /// The same, with `program` in place of the first word.
    pub(crate) fn starts_as(&self, program: &str, argv: &[String]) -> bool {
        self.fits(argv, |position, token, word| self.equals(token, if position == 0 { program } else { word }))
    }

    /// The same, with the program at any path.
    pub(crate) fn names(&self, argv: &[String]) -> bool {
        self.fits(argv, |position, token, word| self.is_same(position, token, word))
    }

    /// Errs towards yes, since it folds no path.
    pub(crate) fn may_match(&self, argv: &[String]) -> bool {
        self.fits(argv, |position, token, word| {
            self.is_same(position, token, word)
                || position == 0 && matches!(basename(word), "" | "." | "..") && word.contains(token)
        })
    }

    /// Errs towards yes too.
    pub(crate) fn may_be_program(&self, word: &str) -> bool {
        let program = self.program();
        word.contains(program)
            || self.caseless
                && (!word.is_ascii()
                    || !program.is_ascii()
                    || word.to_ascii_lowercase().contains(&program.to_ascii_lowercase()))
    }

    /// Whether `argv` does not start with these words, but may if some options are left out, as in `git -C lib tag`.
    pub(crate) fn may_match_without_options(&self, argv: &[String]) -> bool {
        let Some((program, arguments)) = argv.split_first() else { return false };
        let mut rest = arguments.iter();
        let mut comes_later =
            |tokens: &Vec<String>| rest.any(|word| tokens.iter().any(|token| self.equals(token, word)));
        self.may_be_program(program)
            && !self.may_match(argv)
            && arguments.iter().any(|word| word.starts_with(['-', '+']))
            && self.positions.iter().skip(1).all(&mut comes_later)
    }

    /// Whether a script with this [`outline`] could hold a command that it matches.
    pub(crate) fn may_be_in(&self, script: &str) -> bool {
        self.caseless || self.positions.iter().all(|words| words.iter().any(|word| script.contains(&outline([word]))))
    }

    fn program(&self) -> &str {
        self.positions.first().and_then(|words| words.first()).map_or("", String::as_str)
    }

    fn is_same(&self, position: usize, token: &str, word: &str) -> bool {
        self.equals(token, word) || position == 0 && self.equals(token, basename(word))
    }

    pub(crate) fn equals(&self, token: &str, word: &str) -> bool {
        token == word || self.caseless && caseless::canonical_caseless_match_str(token, word)
    }

    fn fits(&self, argv: &[String], same: impl Fn(usize, &str, &str) -> bool) -> bool {
        let mut pairs = self.positions.iter().zip(argv).enumerate();
        argv.len() >= self.positions.len()
            && pairs.all(|(at, (tokens, word))| tokens.iter().any(|token| same(at, token, word)))
    }
}

impl Rule {
    /// The rule that allows commands which start with these words.
    pub fn allowing(words: &[String]) -> Self {
        let positions = words.iter().map(|word| vec![word.clone()]).collect();
        Self::Prefix(Arc::new(Prefix { positions, caseless: false }), Decision::Allow)
    }

    pub(crate) fn decision(&self) -> Decision {
        match self {
            Self::Host(.., decision) | Self::Prefix(_, decision) => *decision,
        }
    }

    pub(crate) fn allows(&self) -> bool {
        self.decision() == Decision::Allow
    }

    /// A network rule that says `prompt` has no effect.
    pub(crate) fn restricts(&self) -> bool {
        !matches!(self, Self::Host(.., Decision::Allow | Decision::Prompt) | Self::Prefix(_, Decision::Allow))
    }

    pub(crate) fn host(&self) -> Option<&Host> {
        if let Self::Host(host, ..) = self { Some(host) } else { None }
    }

    pub(crate) fn prefix(&self) -> Option<&Prefix> {
        if let Self::Prefix(prefix, _) = self { Some(prefix) } else { None }
    }

    /// Whether there can be no doubt that a rule file can hold it.
    pub(crate) fn is_ordinary(&self) -> bool {
        match self {
            Self::Host(host, ..) => host.as_str().chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c)),
            Self::Prefix(prefix, _) => !prefix.program().trim().is_empty(),
        }
    }
}

/// Up to this many rules, trying each is quicker than looking them up.
const FEW: usize = 16;

/// Something for each of some rules.
#[derive(Clone)]
pub(crate) struct RuleMap<T> {
    all: BTreeMap<Rule, T>,
    /// The prefix rules that cannot be looked up by a command's words.
    irregular: BTreeSet<Rule>,
    /// Made when it is first needed.
    programs: OnceCell<Programs>,
}

/// Of the prefix rules with one program and one decision, one that stands for all.
#[derive(Clone, Default)]
struct Programs {
    by_name: BTreeMap<Vec<u8>, Vec<Rule>>,
    lengths: BTreeSet<usize>,
    /// One for each decision, and the caseless ones.
    always: Vec<Rule>,
}

impl<T> Default for RuleMap<T> {
    fn default() -> Self {
        Self { all: BTreeMap::new(), irregular: BTreeSet::new(), programs: OnceCell::new() }
    }
}

impl<T> RuleMap<T> {
    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub(crate) fn get(&self, rule: &Rule) -> Option<&T> {
        self.all.get(rule)
    }

    pub(crate) fn get_mut(&mut self, rule: &Rule) -> Option<&mut T> {
        self.all.get_mut(rule)
    }

    pub(crate) fn insert(&mut self, rule: Rule, value: T) {
        if rule.prefix().is_some_and(|prefix| prefix.caseless || prefix.positions.iter().any(|words| words.len() > 1)) {
            self.irregular.insert(rule.clone());
        }
        self.all.insert(rule, value);
        self.programs.take();
    }

    pub(crate) fn remove(&mut self, rule: &Rule) {
        self.all.remove(rule);
        self.irregular.remove(rule);
        self.programs.take();
    }

    /// The prefix rules, which sort after all the others.
    pub(crate) fn prefixes(&self) -> impl Iterator<Item = (&Rule, &T)> + Clone {
        self.all.iter().rev().take_while(|(rule, _)| rule.prefix().is_some())
    }

    /// The rules for this host with this decision, on any protocol.
    pub(crate) fn for_host(&self, host: &Host, decision: Decision) -> impl Iterator<Item = (&Rule, &T)> {
        let protocols = Protocol::ALL.iter().filter(|_| !self.is_empty());
        protocols.filter_map(move |protocol| self.all.get_key_value(&Rule::Host(host.clone(), *protocol, decision)))
    }

    /// The prefix rules that [`Prefix::may_match`] the command.
    pub(crate) fn for_command(&self, argv: &[String]) -> Vec<(&Rule, &T)> {
        let may_match = |(rule, _): &(&Rule, &T)| rule.prefix().is_some_and(|prefix| prefix.may_match(argv));
        let Some((program, arguments)) = argv.split_first() else { return Vec::new() };
        if self.all.len() <= FEW || matches!(basename(program), "" | "." | "..") {
            return self.prefixes().filter(may_match).collect();
        }
        let mut found: Vec<_> = self.irregular.iter().filter_map(|rule| self.all.get_key_value(rule)).collect();
        for program in [program, basename(program)].into_iter().take(1 + usize::from(program.contains('/'))) {
            let mut positions = Vec::new();
            for word in [program].into_iter().chain(arguments.iter().map(String::as_str)) {
                positions.push(vec![word.to_owned()]);
                let least = Rule::Prefix(Arc::new(Prefix { positions, caseless: false }), Decision::Allow);
                let mut from = self.all.range(&least..).peekable();
                let words = |rule: &Rule| rule.prefix().map(|prefix| prefix.positions.clone()).unwrap_or_default();
                positions = words(&least);
                while let Some(same) = from.next_if(|(rule, _)| words(rule) == positions) {
                    found.extend(Some(same).filter(|(rule, _)| !self.irregular.contains(rule)));
                }
                if !from.peek().is_some_and(|(longer, _)| words(longer).starts_with(&positions)) {
                    break;
                }
            }
        }
        found.retain(may_match);
        found
    }

    /// Enough of the prefix rules to judge the command as all of them would: those that may match what it spells, and
    /// a rule of each decision, both in general and for each program that one of its words may be.
    pub(crate) fn bearing_on(&self, command: &Command) -> Vec<&Rule> {
        let all = self.prefixes().map(|(rule, _)| rule);
        if self.all.len() <= FEW {
            return all.collect();
        }
        let programs = self.programs.get_or_init(|| Programs::of(all));
        let commands = command.spelled().chain(command.argv().get(..1));
        let mut found: BTreeSet<_> = commands.flat_map(|argv| self.for_command(argv)).map(|(rule, _)| rule).collect();
        for word in command.spelled().flatten() {
            let pieces = programs.lengths.iter().flat_map(|length| word.as_bytes().windows(*length));
            found.extend(pieces.filter_map(|piece| programs.by_name.get(piece)).flatten());
        }
        found.extend(&programs.always);
        found.into_iter().rev().collect()
    }
}

impl Programs {
    fn of<'a>(rules: impl Iterator<Item = &'a Rule>) -> Self {
        let (mut programs, mut decisions) = (Self::default(), BTreeSet::new());
        for (rule, prefix) in rules.filter_map(|rule| Some((rule, rule.prefix()?))) {
            let name = prefix.program().as_bytes();
            if prefix.caseless || name.is_empty() || decisions.insert(rule.decision()) {
                programs.always.push(rule.clone());
                continue;
            }
            programs.lengths.insert(name.len());
            let alike = programs.by_name.entry(name.to_vec()).or_default();
            if alike.iter().all(|other| other.decision() != rule.decision()) {
                alike.push(rule.clone());
            }
        }
        programs
    }
}

impl FromIterator<Rule> for RuleMap<()> {
    fn from_iter<I: IntoIterator<Item = Rule>>(rules: I) -> Self {
        let mut map = Self::default();
        rules.into_iter().for_each(|rule| map.insert(rule, ()));
        map
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::read_rules;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn looking_rules_up_agrees_with_trying_each() {
        let lines =
            ["git", "git a", "git a b", "git b", "/bin/git", "/bin/git a", "gitk a", "GIT b", "git/"].map(words);
        let odd = "prefix_rule(['git', ['a', 'b']], 'prompt')\nprefix_rule(['git', 'b'], canonical_matching=True)\n\
                   prefix_rule(['git', 'a'], 'forbidden')";
        let filler = (0..FEW).map(|number| Rule::allowing(&words(&format!("git {number}"))));
        let fixed: Vec<_> = filler.chain(read_rules(odd.as_bytes()).rules).collect();
        for chosen in 0..1 << lines.len() {
            let chosen = lines.iter().enumerate().filter(|(place, _)| chosen >> place & 1 == 1);
            let rules: RuleMap<()> = chosen.map(|(_, line)| Rule::allowing(line)).chain(fixed.clone()).collect();
            for argv in &lines {
                let all = rules.prefixes().map(|(rule, ())| rule);
                let scanned: BTreeSet<_> = all.filter(|rule| rule.prefix().unwrap().may_match(argv)).collect();
                let found: BTreeSet<_> = rules.for_command(argv).into_iter().map(|(rule, ())| rule).collect();
                assert_eq!(found, scanned, "{argv:?}");
            }
        }
    }

    #[test]
    fn a_caseless_rule_folds_all_of_unicode() {
        let rule = &read_rules(b"prefix_rule(['git', 'ss'], canonical_matching=True)").rules[0];
        let judge = |line| rule.prefix().map(|it| (it.names(&words(line)), it.may_match(&words(line)))).unwrap();
        assert_eq!(judge("/bin/GIT SS x"), (true, true));
        assert_eq!(judge("git ß"), (true, true));
        assert_eq!(judge("make ss"), (false, false));
    }
}
