//! From what a session left in Codex's home to a scenario. It joins the session's rollouts with Codex's own log.
//!
//! [`rollout`] and [`database`] read [`facts`], and [`join`] makes of them the log that a transcript would have given.

mod database;
mod facts;
mod join;
mod loaded_rules;
mod requests;
mod rollout;
mod rows;
mod sessions;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, ensure};

use self::database::Database;
use self::facts::{Fact, Row, What};
use self::join::Joiner;
pub(crate) use self::sessions::Session;
use super::Imported;
use super::builder::ScenarioBuilder;
use super::files::rule_line;
use super::gather::Gaps;
use super::log::{Log, Source};
use crate::helpers::style::count;
use crate::policy::setup::{CodexPlaces, LayerKind, Overrides, Setup};
use crate::record::kept_setup::KeptSetup;
use crate::record::setup;
use crate::record::start_rules::StartRules;

const PREFACE: [&str; 2] = [
    "Imported from a Codex home. Each expectation cites where it was `seen`: `rollout:N` is a line of the session's rollout,",
    "`rollout-2:N` one of its first sub-agent's, and `log:N` the row of the log with that id.",
];

pub(crate) struct Home {
    path: PathBuf,
    database: Option<Database>,
    /// The latest comes first.
    pub(crate) sessions: Vec<Session>,
    unreadable: Vec<PathBuf>,
}

/// What to import, and what is known of it besides.
#[derive(Clone, Copy)]
pub(crate) struct Choice<'a> {
    pub(crate) session: Option<&'a str>,
    /// Stands in for the rules that the log has, at the first start.
    pub(crate) rules: Option<&'a Path>,
    pub(crate) system: Option<&'a Path>,
}

/// What one process did.
struct Joined<'a> {
    log: Log,
    gaps: Gaps,
    lines: Vec<(&'a str, u64)>,
}

pub(crate) fn time_of_day(at: Duration) -> impl std::fmt::Display {
    const YEAR_9999: Duration = Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(UNIX_EPOCH + at.min(YEAR_9999))
}

impl Home {
    pub(crate) fn open(path: &Path) -> anyhow::Result<Self> {
        ensure!(path.is_dir(), "{}: no such directory; name Codex's home, such as ~/.codex", path.display());
        let database = Database::open(path).with_context(|| cannot_read(path))?;
        let (sessions, unreadable) = sessions::find(path, database.as_ref()).with_context(|| cannot_read(path))?;
        Ok(Self { path: path.to_owned(), database, sessions, unreadable })
    }

    /// What is missing from the list of sessions.
    pub(crate) fn warning(&self) -> Option<String> {
        let (first, files) = (self.unreadable.first()?, count(self.unreadable.len() as u64, "file"));
        Some(format!("{files} named like a rollout cannot be read as one, such as {}", first.display()))
    }

    /// How many answers the log has for a session. `None` if it has no row of it.
    pub(crate) fn approvals(&self, session: &Session) -> anyhow::Result<Option<usize>> {
        let count = |database: &Database| {
            session.threads.iter().map(|(_, meta)| database.answers(&meta.id)).sum::<Result<_, _>>()
        };
        self.database
            .as_ref()
            .filter(|_| session.is_logged)
            .map(count)
            .transpose()
            .with_context(|| cannot_read(&self.path))
    }

    pub(crate) fn import(&self, choice: Choice<'_>) -> anyhow::Result<(&Session, Imported)> {
        let session =
            sessions::choose(&self.sessions, choice.session).with_context(|| self.path.display().to_string())?;
        let names: Vec<_> = (1..=session.threads.len())
            .map(|n| if n == 1 { "rollout".to_owned() } else { format!("rollout-{n}") })
            .collect();
        let mut warnings = Vec::new();
        let mut processes = self.join(session, &names, &mut warnings)?;

        let first = &mut processes[0].log;
        first.version = session.version().map(str::to_owned);
        first.home = first
            .threads
            .first()
            .and_then(|thread| Some(thread.damage.as_ref()?.what.path.as_ref()?.parent()?.parent()?.to_owned()));
        let logged_rules = first
            .threads
            .first_mut()
            .and_then(|thread| thread.rules.take_if(|_| choice.rules.is_some()).or(thread.rules.clone()));
        let rules = match (choice.rules, &logged_rules) {
            (Some(path), _) => Some(StartRules::read(path)?),
            (None, Some(_)) => None,
            (None, None) => {
                warnings.push("the log does not say which rules were loaded, so they are the home's rule files as they are now, less the lines that this session saved; name others with -r".to_owned());
                Some(self.rules_before(&processes)?)
            }
        };
        // The log has the rules of all layers together.
        let setup = self.setup(
            session,
            choice.system,
            |kind| logged_rules.is_none() && kind != LayerKind::User,
            &mut warnings,
        )?;
        let mut builder = ScenarioBuilder::new(rules, setup);
        builder.files.distrust();
        builder.draft.script.guessed_rules = choice.rules.is_none() && logged_rules.is_none();
        warnings.into_iter().for_each(|warning| builder.warn(warning));
        let files =
            session.threads.iter().map(|(path, _)| path.file_name().unwrap_or_default().to_string_lossy().into_owned());
        builder.draft.script.transcripts =
            files.chain(self.database.as_ref().map(|_| database::FILE.to_owned())).collect();
        builder.draft.script.title = Some(format!("Imported from session {}", session.id()));
        for Joined { log, gaps, lines } in &processes {
            let source = Source::Home(lines);
            gaps.iter().for_each(|(gap, line)| builder.warn(format!("{}: {gap}", source.cite(*line))));
            builder.add_process(source, log);
        }
        let imported = builder.finish(&PREFACE, &session.threads[0].0)?;
        Ok((session, Imported { rules: choice.rules.map(Path::to_owned), ..imported }))
    }

    /// There is at least one.
    fn join<'a>(
        &self,
        session: &Session,
        names: &'a [String],
        warnings: &mut Vec<String>,
    ) -> anyhow::Result<Vec<Joined<'a>>> {
        let mut lines = Vec::new();
        for (member, (path, _)) in session.threads.iter().enumerate() {
            let unreadable =
                rollout::read(path, member, &mut lines).with_context(|| format!("cannot read {}", path.display()))?;
            warnings.extend(not_read(&unreadable, "line", &names[member]));
        }
        lines.sort_by_key(|fact| fact.at);
        let ids: Vec<_> = session.threads.iter().map(|(_, meta)| meta.id.as_str()).collect();
        let parent =
            |(_, meta): &(_, rollout::Meta)| ids.iter().position(|id| Some(*id) == meta.parent_thread_id.as_deref());
        let parents: Vec<_> = session.threads.iter().map(parent).collect();
        let cite = |fact: &Fact| {
            (if let What::Line(member, _) = fact.what { names[member].as_str() } else { "log" }, fact.number)
        };

        let processes = self
            .database
            .as_ref()
            .map(|it| it.processes(&ids))
            .transpose()
            .with_context(|| cannot_read(&self.path))?
            .unwrap_or_default();
        let (Some(database), false) = (&self.database, processes.is_empty()) else {
            warnings.push("the log has no row about this session, so no answer and no network request is known; Codex writes it every few seconds, and not when it quits".to_owned());
            let cited = lines.iter().map(cite).collect();
            let (log, gaps) = Joiner::join(lines, parents, 0..0);
            return Ok(vec![Joined { log, gaps, lines: cited }]);
        };
        let (mut joined, mut unreadable) = (Vec::new(), Vec::new());
        for (place, process) in processes.iter().enumerate() {
            let until = processes.get(place + 1).map_or(Duration::MAX, |next| next.first);
            let mut facts = database.facts(process, &ids, until).with_context(|| cannot_read(&self.path))?;
            unreadable.extend(
                facts.iter().filter(|fact| matches!(fact.what, What::Row(_, Row::Unreadable))).map(|fact| fact.number),
            );
            facts.extend(lines.drain(..lines.partition_point(|fact| fact.at < until)));
            facts.sort_by_key(|fact| fact.at);
            let logged = facts.partition_point(|fact| fact.at < process.first)
                ..facts.partition_point(|fact| fact.at <= process.last);
            let cited: Vec<_> = facts.iter().map(cite).collect();
            let (log, gaps) = Joiner::join(facts, parents.clone(), logged.clone());
            let unlogged = || log.calls.iter().filter(|call| call.is_unlogged);
            let is_late = |line: usize| line >= logged.end;
            let late = unlogged().filter(|call| call.ending.as_ref().is_none_or(|ending| is_late(ending.line))).count();
            let early = unlogged().filter(|call| call.began < logged.start).count();
            let unknown = |calls: usize| {
                format!(
                    "prompts, answers and network requests are unknown, and nothing is expected of {}",
                    count(calls as u64, "call")
                )
            };
            if process.proxy_from.is_none_or(|from| from > process.first) {
                let until = process.proxy_from.map_or(String::new(), |from| format!(" before {}", time_of_day(from)));
                warnings.push(format!("the log's rows about the proxy and the rules{until} are gone, so requests and failed saves are missing there, and may hide a violation"));
            }
            if early > 0 {
                warnings.push(format!(
                    "the log begins at {}; before that, {}",
                    time_of_day(process.first),
                    unknown(early)
                ));
            }
            if let Some((file, line)) =
                cited.get(logged.end).filter(|_| late > 0 || log.calls.iter().any(|call| is_late(call.began)))
            {
                let time = time_of_day(process.last);
                warnings.push(format!(
                    "the evidence of the log ends at {time}; from {file}:{line} on only the rollout tells, so {}",
                    unknown(late)
                ));
            }
            joined.push(Joined { log, gaps, lines: cited });
        }
        warnings.extend(not_read(&unreadable, "row", "log"));
        Ok(joined)
    }

    fn rules_before(&self, processes: &[Joined<'_>]) -> anyhow::Result<StartRules> {
        let prompts = processes.iter().flat_map(|process| &process.log.prompts);
        let saved: BTreeSet<_> =
            prompts.filter(|prompt| prompt.warning.is_none()).filter_map(rule_line).map(String::into_bytes).collect();
        let mut rules = StartRules::of_home(&self.path)?;
        let lines = rules.default.split_inclusive(|byte| *byte == b'\n');
        rules.default = lines.filter(|line| !saved.contains(line.trim_ascii_end())).flatten().copied().collect();
        Ok(rules)
    }

    /// The managed rules and the lists as they are now: no line holds them. Only a wrong `system` is an error.
    fn setup(
        &self,
        session: &Session,
        system: Option<&Path>,
        wants_files: impl Fn(LayerKind) -> bool,
        warnings: &mut Vec<String>,
    ) -> anyhow::Result<Option<KeptSetup>> {
        if let Some(system) = system {
            ensure!(system.is_dir(), "{}: no such directory for --system-dir", system.display());
        }
        let cwd = Some(Some(session.folder()).filter(|folder| folder.is_dir()).unwrap_or(Path::new("/")));
        let read =
            Setup::of_codex(&CodexPlaces { home: Some(&self.path), system, cwd, profile: None }, Overrides::default());
        let kept = read.and_then(|read| setup::with_files_of(&read, wants_files));
        Ok(kept
            .inspect_err(|error| warnings.push(format!("managed rules and network lists are left out: {error:#}")))
            .ok())
    }
}

fn cannot_read(home: &Path) -> String {
    format!("cannot read {}; move it away to import from the rollouts alone", home.join(database::FILE).display())
}

fn not_read(numbers: &[u64], noun: &str, file: &str) -> Option<String> {
    let (first, all) = (numbers.first()?, count(numbers.len() as u64, noun));
    Some(format!("{all} could not be read, the first at {file}:{first}; what follows may diverge for that reason"))
}
