//! Queries Codex's log database. Each query goes by an index, and no file is written or created.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};

use super::facts::{Fact, Member, Row, What};
use super::rows;

pub(super) const FILE: &str = "logs_2.sqlite";

pub(super) struct Database(Connection);

/// A process of Codex in which a thread was at work.
pub(super) struct Process {
    id: Option<String>,
    /// Of the first row about any thread of the session.
    pub(super) first: Duration,
    /// Of its last row.
    pub(super) last: Duration,
    /// Of its first row that names no thread. Codex deletes old ones of those apart from a thread's.
    pub(super) proxy_from: Option<Duration>,
    /// By thread, the time of its first row.
    pub(super) threads: Vec<(Member, Duration)>,
}

const TIME: &str = "ts * 1000000000 + ts_nanos";
const HAS_A_TIME: &str = "typeof(ts * 1000000000 + ts_nanos) = 'integer' AND typeof(ts) = 'integer'";

fn time(nanos: i64) -> Duration {
    Duration::from_nanos(nanos.try_into().unwrap_or_default())
}

impl Database {
    /// `None` if the home has none.
    pub(super) fn open(home: &Path) -> anyhow::Result<Option<Self>> {
        let Ok(path) = home.join(FILE).canonicalize() else { return Ok(None) };
        let has = |suffix: &str| PathBuf::from(format!("{}{suffix}", path.display())).exists();
        // Even for a reader, SQLite would make or update the `-wal` and `-shm` files.
        let (query, setup) = match (has("-wal"), has("-shm")) {
            (true, true) => ("readonly_shm=1", ""),
            // A copy. With a lock of its own, which this file system layer only pretends to take, the index is in memory.
            (true, false) => ("vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE;"),
            (false, _) => ("immutable=1", ""),
        };
        let url = url::Url::from_file_path(&path).ok().context("its path is not absolute")?;
        let connection = Connection::open_with_flags(
            format!("{url}?{query}"),
            OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI,
        )?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // One transaction, so that all queries see the same rows while Codex adds more.
        connection.execute_batch(&format!("{setup} PRAGMA temp_store = MEMORY; BEGIN;"))?;
        Ok(Some(Self(connection)))
    }

    /// The time of a thread's last row.
    pub(super) fn last_activity(&self, thread: &str) -> rusqlite::Result<Option<Duration>> {
        self.end_row("DESC", "thread_id = ?1", Some(thread))
    }

    pub(super) fn answers(&self, thread: &str) -> rusqlite::Result<usize> {
        let mut answers = 0;
        self.each_row("thread_id = ?1", params![thread], |_, _, row| {
            answers += usize::from(matches!(row, Row::Answer { .. }))
        })?;
        Ok(answers)
    }

    fn end_row(&self, order: &str, condition: &str, value: Option<&str>) -> rusqlite::Result<Option<Duration>> {
        let text = format!(
            "SELECT {TIME} FROM logs WHERE {condition} AND {HAS_A_TIME} ORDER BY ts {order}, ts_nanos {order} LIMIT 1"
        );
        self.0.prepare_cached(&text)?.query_row([value], |row| row.get(0).map(time)).optional()
    }

    /// In the order in which they took up the session.
    pub(super) fn processes(&self, threads: &[&str]) -> rusqlite::Result<Vec<Process>> {
        let mut processes: Vec<Process> = Vec::new();
        let spans = format!(
            "SELECT process_uuid, min({TIME}), max({TIME}) FROM logs WHERE thread_id = ?1 AND {HAS_A_TIME} GROUP BY 1"
        );
        for (member, thread) in threads.iter().enumerate() {
            let mut query = self.0.prepare_cached(&spans)?;
            for span in query.query_map([thread], |row| Ok((row.get(0)?, time(row.get(1)?), time(row.get(2)?))))? {
                let (id, first, last) = span?;
                let place = processes.iter().position(|known| known.id == id).unwrap_or(processes.len());
                if place == processes.len() {
                    processes.push(Process { id, first, last, proxy_from: None, threads: Vec::new() });
                }
                let process = &mut processes[place];
                (process.first, process.last) = (process.first.min(first), process.last.max(last));
                process.threads.push((member, first));
            }
        }
        for process in &mut processes {
            let [first, last] = ["ASC", "DESC"]
                .map(|order| self.end_row(order, "thread_id IS NULL AND process_uuid = ?1", process.id.as_deref()));
            (process.proxy_from, process.last) = (first?, process.last.max(last?.unwrap_or_default()));
        }
        processes.sort_by_key(|process| process.first);
        Ok(processes)
    }

    /// Those of the threads, and those of the process that name none, as far as `until`.
    pub(super) fn facts(&self, process: &Process, threads: &[&str], until: Duration) -> rusqlite::Result<Vec<Fact>> {
        let mut facts = Vec::new();
        for &(member, _) in &process.threads {
            let add = |number, at, row| facts.push(Fact { at, number, what: What::Row(Some(member), row) });
            self.each_row("thread_id = ?1 AND +process_uuid IS ?2", params![threads[member], process.id], add)?;
        }
        let (until, mut rules) = (i64::try_from(until.as_secs()).unwrap_or(i64::MAX), None);
        self.each_row(
            "thread_id IS NULL AND process_uuid = ?1 AND ts <= ?2",
            params![process.id, until],
            |number, at, row| {
                let named = if let Row::Decided(decision) = &row { decision.thread.as_deref() } else { None };
                let member = threads.iter().position(|thread| Some(*thread) == named);
                // Of what came before the session, only the latest word on the rules is about it.
                match (at < process.first, &row) {
                    (true, Row::RulesLoaded(_) | Row::RulesDropped(_)) => {
                        rules = Some(Fact { at, number, what: What::Row(None, row) })
                    }
                    (true, _) => {}
                    (false, _) => facts.push(Fact { at, number, what: What::Row(member, row) }),
                }
            },
        )?;
        facts.extend(rules);
        Ok(facts)
    }

    /// Of the rows that bear on approvals, in the order of their times.
    fn each_row(
        &self,
        condition: &str,
        values: impl rusqlite::Params,
        mut take: impl FnMut(u64, Duration, Row),
    ) -> rusqlite::Result<()> {
        // One with no time counts as unreadable, at the time of the row before it.
        let before = format!(
            "SELECT {TIME} FROM logs AS other WHERE other.id < logs.id AND {HAS_A_TIME} ORDER BY other.id DESC LIMIT 1"
        );
        let targets = rows::TARGETS.map(|target| format!("'{target}'")).join(", ");
        let text = format!(
            "SELECT id, iif({HAS_A_TIME}, {TIME}, ({before})), target, iif({HAS_A_TIME}, feedback_log_body, NULL) FROM logs WHERE {condition} AND target IN ({targets}) ORDER BY ts, ts_nanos, id"
        );
        let mut query = self.0.prepare_cached(&text)?;
        let mut found = query.query(values)?;
        while let Some(row) = found.next()? {
            let (id, target): (i64, String) = (row.get(0)?, row.get(2)?);
            let read = row.get_ref(3)?.as_str().map_or(Some(Row::Unreadable), |body| rows::read(&target, body));
            if let Some(read) = read {
                take(id.unsigned_abs(), time(row.get::<_, Option<i64>>(1)?.unwrap_or(0)), read);
            }
        }
        Ok(())
    }
}
