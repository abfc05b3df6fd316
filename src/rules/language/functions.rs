//! `prefix_rule`, `network_rule` and `host_executable`: what they accept, and the file that their calls add up to.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use strum::VariantNames;

use super::examples::{Example, ExampleResult, PathExample, Pattern};
use super::lexer::CR;
use crate::network::{Host, Protocol};
use crate::rules::file::Contents;
use crate::rules::rule::{Position, Word};
use crate::rules::{
    Decision, HostExecutable, MAX_FILE_BYTES, NetworkRule, PrefixRule, RuleError, RuleFile, Source, program,
};

/// Alternatives for the program multiply a pattern, so a file's size alone does not bound its rules.
const MAX_RULES: usize = 1_000_000;
const MAX_WORDS: usize = 8_000_000;
const MAX_TEXT_BYTES: usize = 128 << 20;

/// An argument, as far as the functions look into it.
pub(super) enum Value<'a> {
    String(Cow<'a, str>),
    Bool(bool),
    List(Vec<Value<'a>>),
    /// A value of the named type.
    Other(&'static str),
}

impl<'a> Value<'a> {
    pub(super) fn unwanted(&self, wanted: &str) -> String {
        let kind = match self {
            Self::String(_) => "string",
            Self::Bool(_) => "bool",
            Self::List(_) => "list",
            Self::Other(kind) => kind,
        };
        format!("{wanted} (got {kind})")
    }

    pub(super) fn word<T: From<Cow<'a, str>>>(self, wanted: &str) -> Result<T, String> {
        match self {
            Self::String(word) => Ok(word.into()),
            other => Err(other.unwanted(wanted)),
        }
    }
}

#[derive(Clone, Copy, strum::EnumString, strum::Display, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Function {
    PrefixRule,
    NetworkRule,
    HostExecutable,
}

impl Function {
    /// Whether `text` seems to hold a call of any of them.
    pub(super) fn is_called_in(text: &str) -> bool {
        Self::VARIANTS.iter().any(|name| text.contains(&format!("{name}(")))
    }

    /// In the order of positional arguments.
    pub(super) fn parameters(self) -> &'static [&'static str] {
        match self {
            Self::PrefixRule => &["pattern", "decision", "match", "not_match", "justification", "canonical_matching"],
            Self::NetworkRule => &["host", "protocol", "decision", "justification"],
            Self::HostExecutable => &["name", "paths"],
        }
    }
}

/// A call, with each argument in the place of its parameter.
pub(super) struct Call<'a> {
    pub(super) function: Function,
    pub(super) arguments: [Option<Value<'a>>; 6],
}

impl<'a> Call<'a> {
    #[inline(always)]
    fn take(&mut self, name: &str) -> Option<Value<'a>> {
        let place = self.function.parameters().iter().position(|parameter| *parameter == name);
        self.arguments[place.expect("a parameter of this function")].take()
    }

    #[inline(always)]
    fn string(&mut self, name: &str) -> Result<Option<Cow<'a, str>>, String> {
        match self.take(name) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(other) => Err(other.unwanted(&format!("`{name}` must be a string"))),
        }
    }

    #[inline(always)]
    fn list(&mut self, name: &str) -> Result<Option<Vec<Value<'a>>>, String> {
        match self.take(name) {
            None => Ok(None),
            Some(Value::List(values)) => Ok(Some(values)),
            Some(other) => Err(other.unwanted(&format!("`{name}` must be a list, in square brackets"))),
        }
    }

    #[inline(always)]
    fn required<T>(&mut self, name: &str, read: fn(&mut Self, &str) -> Result<Option<T>, String>) -> Result<T, String> {
        read(self, name)?.ok_or_else(|| format!("{} needs the argument `{name}`", self.function))
    }

    #[inline(always)]
    fn justification(&mut self) -> Result<Option<Arc<str>>, String> {
        match self.string("justification")? {
            Some(text) if text.trim().is_empty() => Err("invalid rule: justification cannot be empty".to_owned()),
            text => Ok(text.map(Arc::from)),
        }
    }
}

/// How much of a file's limits some rules take.
#[derive(Clone, Copy, Debug)]
pub(in crate::rules) struct Size {
    rules: usize,
    path_examples: usize,
    words: usize,
    text_bytes: usize,
}

impl Size {
    /// Both together, if one file may hold that much.
    pub(in crate::rules) fn plus(self, other: Self) -> Option<Self> {
        let add = |one: usize, other: usize, limit: usize| Some(one + other).filter(|sum| *sum <= limit);
        Some(Self {
            rules: add(self.rules, other.rules, MAX_RULES)?,
            path_examples: add(self.path_examples, other.path_examples, MAX_RULES)?,
            words: add(self.words, other.words, MAX_WORDS)?,
            text_bytes: add(self.text_bytes, other.text_bytes, MAX_TEXT_BYTES)?,
        })
    }
}

/// Collects the calls of one file.
pub(super) struct Builder {
    file: Contents,
    words: usize,
    /// Of patterns and justifications, counted once for each rule that shares them.
    text_bytes: usize,
    /// The first wrong example and its call's offset. It counts only if the whole file runs.
    wrong_example: Option<(String, usize)>,
}

impl Builder {
    pub(super) fn new(path: &Path, text: &str) -> Result<Self, RuleError> {
        if text.len() > MAX_FILE_BYTES {
            return Err(RuleError::new(path, format_args!("larger than {} MiB: split it", MAX_FILE_BYTES >> 20)));
        }
        if let Some(offset) = comment_that_hides_rules(text) {
            return Err(RuleError::new(path, CR).at(text, offset));
        }
        let file = Contents {
            path: path.into(),
            prefix_rules: Vec::new(),
            network_rules: Vec::new(),
            host_executables: Vec::new(),
            path_examples: Vec::new(),
        };
        Ok(Self { file, words: 0, text_bytes: 0, wrong_example: None })
    }

    /// Runs a call that starts on `line` and spans `bytes`.
    pub(super) fn call(&mut self, call: &mut Call<'_>, line: u32, bytes: Range<u32>) -> Result<(), String> {
        let source = Source { path: Arc::clone(&self.file.path), line, bytes };
        match call.function {
            Function::PrefixRule => self.prefix_rule(call, source),
            Function::NetworkRule => self.network_rule(call, source),
            Function::HostExecutable => self.host_executable(call, source),
        }
    }

    pub(super) fn size(&self) -> Size {
        let rules = self.file.prefix_rules.len() + self.file.network_rules.len() + self.file.host_executables.len();
        Size { rules, path_examples: self.file.path_examples.len(), words: self.words, text_bytes: self.text_bytes }
    }

    pub(super) fn finish(self, text: &str) -> Result<RuleFile, RuleError> {
        match self.wrong_example {
            Some((complaint, offset)) => Err(RuleError::new(&self.file.path, complaint).at(text, offset)),
            None => Ok(RuleFile::new(self.file)),
        }
    }

    fn make_room(&mut self, rules: usize, words_each: usize) -> Result<(), String> {
        self.words = self.words.saturating_add(rules.saturating_mul(words_each));
        if self.size().rules + rules > MAX_RULES {
            Err(format!("the file makes more than {MAX_RULES} rules"))
        } else if self.text_bytes > MAX_TEXT_BYTES {
            Err(format!("the file's rules hold more than {} MiB of text", MAX_TEXT_BYTES >> 20))
        } else if self.words > MAX_WORDS {
            Err(format!("the file's rules hold more than {MAX_WORDS} words"))
        } else {
            Ok(())
        }
    }

    fn prefix_rule(&mut self, call: &mut Call<'_>, source: Source) -> Result<(), String> {
        let elements = call.required("pattern", Call::list)?;
        let decision = call.string("decision")?.map_or(Ok(Decision::Allow), |name| decision(&name, "or forbidden"))?;
        let justification = call.justification()?;
        let canonical = match call.take("canonical_matching") {
            None => false,
            Some(Value::Bool(canonical)) => canonical,
            Some(other) => return Err(other.unwanted("`canonical_matching` must be True or False")),
        };
        let mut pattern = pattern(elements).map_err(|cause| format!("invalid pattern element: {cause}"))?;
        let argument_words: usize = pattern[1..].iter().map(|position| position.words().len()).sum();
        let shared = pattern[1..].iter().flat_map(Position::words).map(Word::as_str).chain(justification.as_deref());
        let shared_bytes: usize = shared.map(str::len).sum();
        self.text_bytes = self.text_bytes.saturating_add(shared_bytes.saturating_mul(pattern[0].words().len()));
        self.make_room(pattern[0].words().len(), 1 + argument_words)?;

        let mut sets = None;
        for (name, must_match) in [("not_match", false), ("match", true)] {
            for value in call.list(name)?.unwrap_or_default() {
                let example = Example::new(value, must_match)?;
                match sets.get_or_insert_with(|| Pattern::new(&pattern, canonical)).judge(&example) {
                    ExampleResult::Right => {}
                    ExampleResult::Wrong => {
                        self.wrong_example.get_or_insert_with(|| (example.complaint(), source.bytes().start));
                    }
                    ExampleResult::DependsOnPath if self.file.path_examples.len() == MAX_RULES => {
                        return Err(format!("more than {MAX_RULES} examples name a program by its path"));
                    }
                    ExampleResult::DependsOnPath => {
                        self.file.path_examples.push(PathExample::new(example, canonical, source.line));
                    }
                }
            }
        }

        let (arguments, source) = (pattern.drain(1..).collect(), Some(source));
        let rule = PrefixRule { program: Word::default(), arguments, decision, canonical, justification, source };
        rule.add_for_each(pattern.remove(0), &mut self.file.prefix_rules);
        Ok(())
    }

    fn network_rule(&mut self, call: &mut Call<'_>, source: Source) -> Result<(), String> {
        let host = call.required("host", Call::string)?;
        let protocol = match &*call.required("protocol", Call::string)? {
            "http" => Protocol::Http,
            "https" | "https_connect" | "http-connect" => Protocol::Https,
            "socks5_tcp" => Protocol::Socks5Tcp,
            "socks5_udp" => Protocol::Socks5Udp,
            other => {
                let known = "http, https, socks5_tcp, socks5_udp";
                return Err(format!("invalid rule: network_rule protocol must be one of {known} (got {other})"));
            }
        };
        let decision = match &*call.required("decision", Call::string)? {
            "deny" => Decision::Forbidden,
            name => decision(name, "forbidden or deny")?,
        };
        let justification = call.justification()?;
        check_host(&host)?;
        self.make_room(1, 1)?;
        self.file.network_rules.push(NetworkRule {
            host: Host::new(&host),
            written_host: host.into(),
            protocol,
            decision,
            justification,
            source: Some(source),
        });
        Ok(())
    }

    fn host_executable(&mut self, call: &mut Call<'_>, source: Source) -> Result<(), String> {
        let name = call.required("name", Call::string)?;
        let paths = call.required("paths", Call::list)?;
        self.make_room(1, paths.len())?;
        let paths = executable_paths(&name, paths).map_err(|cause| format!("invalid rule: host_executable {cause}"))?;
        self.file.host_executables.push(HostExecutable { name: name.into(), paths, source });
        Ok(())
    }
}

/// Starlark lets a comment run on past a lone CR, so Codex loads a file with such line ends and has none of its rules.
fn comment_that_hides_rules(text: &str) -> Option<usize> {
    memchr::memchr(b'\r', text.as_bytes())?;
    let mut start = 0;
    text.split_inclusive('\n').find_map(|line| {
        start += line.len();
        let (_, hidden) = line.trim_ascii_start().strip_prefix('#')?.split_once('\r')?;
        Function::is_called_in(hidden).then(|| start - hidden.len() - 1)
    })
}

fn decision(name: &str, last_choices: &str) -> Result<Decision, String> {
    match name {
        "allow" => Ok(Decision::Allow),
        "prompt" => Ok(Decision::Prompt),
        "forbidden" => Ok(Decision::Forbidden),
        _ => Err(format!("invalid decision: {name} (write allow, prompt, {last_choices})")),
    }
}

fn pattern(elements: Vec<Value<'_>>) -> Result<Vec<Position>, String> {
    if elements.is_empty() {
        return Err("pattern cannot be empty".to_owned());
    }
    let position = |element: Value<'_>| match element {
        Value::List(words) if words.is_empty() => Err("pattern alternatives cannot be empty".to_owned()),
        Value::List(words) => {
            let words = words.into_iter().map(|word| word.word("pattern alternative must be a string"));
            words.collect::<Result<_, _>>().map(Position::any_of)
        }
        word => word.word("pattern element must be a string or list of strings").map(Position::One),
    };
    let mut pattern = Vec::with_capacity(elements.len());
    for element in elements {
        pattern.push(position(element)?);
    }
    Ok(pattern)
}

fn executable_paths(name: &str, values: Vec<Value<'_>>) -> Result<Vec<String>, String> {
    if name.is_empty() {
        return Err("name cannot be empty".to_owned());
    }
    if program::basename(name.as_ref()) != Some(name) {
        return Err(format!("name must be a bare executable name (got {name})"));
    }
    let (mut paths, mut seen) = (Vec::new(), BTreeSet::new());
    for value in values {
        let written: String = value.word("paths must be strings")?;
        if !Path::new(&written).is_absolute() {
            return Err(format!("paths must be absolute (got {written})"));
        }
        let path = program::normalize(written.as_ref());
        if program::basename(&path) != Some(name) {
            return Err(format!("path `{written}` must have basename `{name}`"));
        }
        if seen.insert(path.clone()) {
            paths.push(path.to_string_lossy().into_owned());
        }
    }
    Ok(paths)
}

/// Refuses the hosts that Codex refuses in a rule. What the others mean is for [`Host::new`] to say.
pub(in crate::rules) fn check_host(raw: &str) -> Result<(), String> {
    let refuse = |cause: &str| Err(format!("invalid rule: network_rule host {cause}"));
    let is_port = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let mut host = raw.trim();
    if host.contains(['/', '?', '#']) {
        return refuse("must be a hostname or IP literal (without scheme or path)");
    }
    if let Some(rest) = host.strip_prefix('[') {
        let Some((inside, suffix)) = rest.split_once(']') else {
            return refuse("has an invalid bracketed IPv6 literal");
        };
        if !suffix.is_empty() && !suffix.strip_prefix(':').is_some_and(is_port) {
            return refuse(&format!("contains an unsupported suffix: {raw}"));
        }
        host = inside;
    } else if let Some((name, port)) = host.split_once(':')
        && !name.is_empty()
        && is_port(port)
    {
        host = name;
    }
    match host.trim_end_matches('.').trim() {
        "" => refuse("cannot be empty"),
        host if host.contains('*') => refuse("must be a specific host; wildcards are not allowed"),
        host if host.contains(char::is_whitespace) => refuse("cannot contain whitespace"),
        _ => Ok(()),
    }
}
