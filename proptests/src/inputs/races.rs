//! Stories that are short enough to search in full: a few open prompts, one race, and what comes of it.

use arbitrary::{Result, Unstructured};

use super::several;

const SETTINGS: [&str; 8] = [
    "",
    "",
    "semantics = 'codex'",
    "set.commit = 'live-first'",
    "set.append = 'plain'",
    "set.network-rules = 'last-wins'",
    "set.broken-rules = 'drop-all'\nset.append = 'plain'",
    "sector = 64",
];
const DENIAL: &str = r#"text = "network_rule(host='a.example', protocol='https', decision='deny')\n""#;
const RESTRICTION: &str = r#"text = "prefix_rule(['make', 'clean'], 'forbidden')\n""#;

/// The text of a scenario.
pub fn race(bytes: &mut Unstructured<'_>) -> Result<String> {
    let sessions = &["one", "two"][..bytes.int_in_range(1..=2)?];
    let mut steps: Vec<_> = sessions.iter().map(|name| format!("start = {{ id = '{name}' }}")).collect();
    if bytes.ratio(1, 3)? {
        steps.insert(0, format!("write = {{ {RESTRICTION} }}"));
    }
    steps.extend([request("a", sessions, bytes)?, request("b", sessions, bytes)?]);
    // So that most of a commit is over before the race, which can then have more members.
    let held = bytes.ratio(2, 3)?.then_some(*bytes.choose(&["open", "create", "sync", "rename"])?);
    let mut members = match held {
        Some(op) => {
            steps.extend([format!("hold = {{ op = '{op}' }}"), "answer = { to = 'a', with = 'allow-always' }".into()]);
            vec![format!("release = '{op}'")]
        }
        None => vec![answer("a", bytes)?],
    };
    let mut late_ids = ["c", "d"].into_iter();
    members.extend(several(1..=1 + u8::from(held.is_some()), bytes, |bytes| {
        Ok(match bytes.int_in_range(0..=9)? {
            0..=2 => answer("b", bytes)?,
            3 | 4 => request(late_ids.next().expect("a race has no more members"), sessions, bytes)?,
            5 => format!("append = {{ {} }}", bytes.choose(&[DENIAL, RESTRICTION, "text = 'prefix_ru'"])?),
            6 => format!("{} = '{}'", bytes.choose(&["drop", "disconnect"])?, bytes.choose(&["a", "b"])?),
            _ => {
                let others = ["refresh", "interrupt", "restart", "close", "remove", "power-loss", "stop-proxy"];
                format!("{} = {{}}", bytes.choose(&others)?)
            }
        })
    })?);
    let tables = |steps: &[String]| steps.iter().map(|step| format!("{{ {step} }},\n")).collect::<String>();
    steps.push(format!("race = [{}]", tables(&members)));
    steps.extend(bytes.ratio(1, 2)?.then(|| "restart = {}".to_owned()));
    steps.push(request("z", sessions, bytes)?);
    let (settings, looks_up) = (bytes.choose(&SETTINGS)?, bytes.ratio(1, 3)?);
    Ok(format!("format = 1\n{settings}\nnetwork.local-binding = {}\nsteps = [\n{}]", !looks_up, tables(&steps)))
}

fn request(id: &str, sessions: &[&str], bytes: &mut Unstructured<'_>) -> Result<String> {
    let (kind, what) = bytes.choose(&[
        ("request", "host = 'a.example'"),
        ("request", "host = 'a.example'"),
        ("request", "host = 'a.example', port = 8443"),
        ("request", "host = 'b.example'"),
        ("command", "run = 'make clean', escalated = true"),
    ])?;
    Ok(format!("{kind} = {{ id = '{id}', session = '{}', {what} }}", bytes.choose(sessions)?))
}

fn answer(to: &str, bytes: &mut Unstructured<'_>) -> Result<String> {
    let replies = ["allow-always", "allow-always", "deny-always", "allow-for-session", "allow-once", "deny"];
    Ok(format!("answer = {{ to = '{to}', with = '{}' }}", bytes.choose(&replies)?))
}
