//! Words that look like a password or a key. It is a guess from their form, so it misses some and invents others.

use std::sync::LazyLock;

use regex::Regex;

use super::words;

const NAME: &str =
    r"[\w-]*(?:password|passwd|passphrase|secret|token|(?:api|access|private|secret)[_-]?key|credentials?)";
/// A value that starts with `$` or a backquote only says where the secret is.
const VALUE: &str = r#"(?:'(?<single>[^']+)'|"(?<double>[^"$`][^"]*)"|(?<bare>[^\s'"$`;&|<>()-][^\s'"`;&|<>()]*))"#;
/// A shorter value would be masked in the middle of other words.
const SHORTEST: usize = 4;

/// What each form is called. Its group `name` goes in the place of `{}`.
static FORMS: LazyLock<Vec<(&str, Regex)>> = LazyLock::new(|| {
    let forms = [
        ("the value of {}", format!(r"(?i)(?<name>{NAME}|\w*_PWD|\w*_PASS)={VALUE}")),
        ("the value of {}", format!(r"(?i)(?:^|\s)(?<name>--{NAME})\s+{VALUE}")),
        ("the value of the header {}", format!(r"(?i)(?<name>authorization):\s*\w+\s+{VALUE}")),
        ("the value of the header {}", format!(r"(?i)(?<name>cookie|x-{NAME}|private-token|api-?key):\s*{VALUE}")),
        ("the password after {}", format!(r"\b(?:mysql\w*|mariadb)\s(?:.*?\s)?(?<name>-p){VALUE}")),
        ("the password in a URL", r"://[^\s/:@]*:(?<bare>[^\s/@$][^\s/@]*)@".to_owned()),
        ("the password after {}", format!(r#"\bcurl\s.*?(?<name>-u|--user)\s+['"]?[^\s:]+:{VALUE}"#)),
        (
            "an access token",
            r"\b(?<bare>(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|npm_|AKIA|eyJ)[\w.-]{16,})".to_owned(),
        ),
    ];
    forms.into_iter().map(|(what, form)| (what, Regex::new(&form).expect("the forms are valid"))).collect()
});

#[derive(PartialEq, Eq)]
pub(crate) struct Credential {
    /// It does not hold the value.
    pub(crate) what: String,
    value: String,
}

pub(crate) fn find(words: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Credential> {
    let line = words.into_iter().fold(String::new(), |line, word| line + word.as_ref() + " ");
    let found = FORMS.iter().flat_map(|(what, form)| form.captures_iter(&line).map(move |found| (what, found)));
    let credentials = found.filter_map(|(what, found)| {
        let value = ["single", "double", "bare"].into_iter().find_map(|group| found.name(group))?.as_str();
        let what = what.replace("{}", found.name("name").map_or("", |name| name.as_str()));
        (value.len() >= SHORTEST).then(|| Credential { what, value: value.to_owned() })
    });
    // Each is looked for in every line that is printed.
    credentials.take(100).collect()
}

/// `text` without their values, whether those are bare or escaped as in a rule.
pub(crate) fn mask(text: &str, credentials: &[Credential]) -> String {
    credentials.iter().fold(text.to_owned(), |text, Credential { value, .. }| {
        let quoted = words::string(value);
        text.replace(&quoted[1..quoted.len() - 1], "[hidden]").replace(value, "[hidden]")
    })
}

/// Those that can be told from `text` alone. It may hold a command, or a pattern as a list.
pub(crate) fn find_in(text: &str) -> Vec<Credential> {
    find([text.replace("\", \"", " ").replace("\",\"", " ").replace("[\"", " ")])
}

pub(crate) fn hide(text: &str) -> String {
    mask(text, &find_in(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_found_and_masked() {
        for line in [
            "DB_PASSWORD=hunter2 migrate up",
            "env 'API_KEY=hunter2' x",
            "PGPASSWORD='a hunter2' psql",
            "login --password hunter2",
            "login --auth-token=hunter2",
            "curl -H 'Authorization: Bearer hunter2' x",
            "curl -H 'X-Api-Key: hunter2' x",
            "curl -s -u me:hunter2 x",
            "mysql -uroot -phunter2",
            "git clone https://me:hunter2@a.example/x",
            "echo ghp_hunter2hunter2hunter2",
        ] {
            let found = find([line]);
            assert!(!found.is_empty() && found.iter().all(|it| !it.what.contains("hunter2")), "{line}");
            assert!(!mask(line, &found).contains("hunter2"), "{line}");
        }
    }

    #[test]
    fn a_mention_or_a_reference_is_none() {
        for line in [
            "TOKEN=$GITHUB_TOKEN gh api",
            "curl -H \"Authorization: Bearer $TOKEN\" x",
            "login --token-file secrets.txt",
            "login --password --verbose",
            "gh auth token",
            "kubectl get secret name",
            "curl https://a.example:8443/x@y",
            "docker run -u 1000:1000 x",
        ] {
            assert!(find([line]).is_empty(), "{line}");
        }
    }
}
