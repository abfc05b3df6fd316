use super::*;
use crate::command::testing::{self, Random, Shell};

fn found_in(script: &str) -> (Vec<Vec<String>>, Option<Construct>) {
    let mut found = Vec::new();
    let unread = search(&["bash", "-c", script].map(str::to_owned), false, &mut |argv| found.push(argv.to_vec()));
    (found, unread)
}

/// Whether `script` is seen to run `ff x`, and why part of it was not read.
fn sees(script: &str) -> (bool, Option<Construct>) {
    let (found, unread) = found_in(script);
    (found.iter().any(|argv| basename(&argv[0]) == "ff" && argv.get(1).is_some_and(|word| word == "x")), unread)
}

fn check(table: &str, expected: (bool, Option<Construct>)) {
    let scripts = table.lines().map(|line| line.trim().replace('⏎', "\n").replace('⇥', "\t"));
    let wrong: Vec<_> = scripts.filter(|script| !script.is_empty() && sees(script) != expected).collect();
    assert!(wrong.is_empty(), "{:#?}", wrong.iter().map(|script| (script, found_in(script))).collect::<Vec<_>>());
}

#[test]
fn commands_are_found_however_they_are_spelled() {
    check(include_str!("spellings/run.txt"), (true, None));
}

#[test]
fn mentions_are_not_commands() {
    check(include_str!("spellings/mention.txt"), (false, None));
}

#[test]
fn a_subcommand_is_found_after_its_tools_own_options_and_nowhere_else() {
    let finds = |script: &str, words: &str| found_in(script).0.iter().any(|argv| argv.join(" ").starts_with(words));
    for (script, words) in [
        ("git -C ../lib tag v2", "git tag v2"),
        ("sudo git --no-pager -c a=b --git-dir=c tag", "git tag"),
        ("git --newer a tag", "git tag"),
        ("docker -H a compose -f b down", "docker compose down"),
        ("docker compose -f b down", "docker compose down"),
        ("kubectl -n a --context b delete pod", "kubectl delete pod"),
        ("npm --prefix a publish", "npm publish"),
        ("npm -p publish", "npm publish"),
        ("gh pr -R a/b merge 1", "gh pr merge 1"),
        ("gcloud compute instances --project a delete b", "gcloud compute instances delete"),
        ("cargo +nightly -q publish", "cargo publish"),
        ("terraform -chdir=a destroy", "terraform destroy"),
        ("uv run git -C a tag", "git tag"),
    ] {
        assert!(finds(script, words), "{script}");
        assert!(may_run_others(&shlex::split(script).unwrap()), "{script}");
    }
    for script in ["git show tag", "git -C a show tag", "git --no-pager show tag", "git -C tag show", "git --help tag"]
    {
        assert!(!finds(script, "git tag"), "{script}");
    }
}

#[test]
fn many_unknown_options_cost_no_more_than_their_length() {
    for program in ["sudo", "bash", "git", "npx", "uv run", "xargs", "flock", "eval"] {
        let words = ["--newer"; 10_000].join(" ");
        assert!(sees(&format!("{program} {words} a; ff x")).0, "{program}");
        assert_ne!(sees(&format!("{program} {}; ff x", "--newer a ".repeat(10_000))), (false, None), "{program}");
    }
}

#[test]
fn what_does_not_parse_is_reported() {
    let broken =
        "a 'b \n a \"b \n a $(b \n a `b \n a ${b \n (a \n a) \n a && \n | a \n a ;; b \n if a; then b \n { a; \n a >
        fi \n case a in b \n [[ a \n a b (c) \n a <<$E⏎$E \n bash -c 'if a' \n env -S \"'\"";
    check("a *(e:'ff x':) \n a *(+ff)", (false, Some(Construct::SyntaxError)));
    check(broken, (false, Some(Construct::SyntaxError)));
    check("ff x⏎a 'b \n a ) ⏎ ff x", (true, Some(Construct::SyntaxError)));
    check("pwsh -nop -c 'a; ff x'", (true, Some(Construct::PowerShell)));
    check("pwsh --command ff x \n pwsh -cwa 'ff x' \n echo ff x | pwsh", (true, Some(Construct::PowerShell)));
    check("pwsh -EncodedCommand YQA= \n pwsh -nop -e YQA= \n pwsh -ec YQA=", (false, Some(Construct::PowerShell)));
    check("pwsh -File ff x \n pwsh -ExecutionPolicy Bypass f.ps1", (false, None));
}

#[test]
fn nesting_is_followed_up_to_the_limit_and_reported_past_it() {
    for (open, close) in
        [("( ", " )"), ("a $(", ")"), ("a \"${b:-$(", ")}\""), ("env ", ""), ("eval ", ""), ("{ ", "; }")]
    {
        let nest = |depth: usize| format!("{}ff x{}", open.repeat(depth), close.repeat(depth));
        assert_eq!(sees(&nest(20)), (true, None), "{open}");
        assert_eq!(sees(&nest(MAX_NESTING + 1)).1, Some(Construct::OverLimit), "{open}");
        assert_eq!(sees(&nest(10_000)).1, Some(Construct::OverLimit), "{open}");
    }
    assert_eq!(sees(&format!("echo a {}", "| (cat; cat)".repeat(60))).1, Some(Construct::OverLimit));
    assert_eq!(sees(&format!("{}a{} | sh", "( ".repeat(50_000), " )".repeat(50_000))).1, Some(Construct::OverLimit));
    assert_eq!(sees(&"{a,b}".repeat(40)).1, Some(Construct::OverLimit));
}

#[test]
fn no_text_makes_the_scanner_panic() {
    let pieces = [
        "a",
        "é",
        " ",
        "\n",
        "\\",
        "'",
        "\"",
        "`",
        "$",
        "$'",
        "(",
        ")",
        "{",
        "}",
        "[",
        "]",
        ",",
        "..",
        "=",
        "<",
        ">",
        "<<",
        "&",
        "|",
        ";",
        "#",
        "!",
        "-",
        "-é",
        "\\x",
        "\\x{",
        "\\u",
        "\\c",
        "7",
        "case ",
        " in ",
        "for ",
        "[[ ",
        "sh ",
        "env ",
        "-S",
        "xargs ",
        "eval ",
        "echo ",
        "su ",
        "-c",
        "find -exec ",
        "function ",
        "time ",
    ];
    let read = testing::scripts(3, 20_000, 12, &pieces).iter().filter(|script| found_in(script).1.is_none()).count();
    assert!((1000..19_000).contains(&read), "{read} scripts were read to the end");
}

/// Constructs around a command, some of which run it and some of which only mention it.
const FRAMES: &[&str] = &[
    "zz; §",
    "§ | zz",
    "zz & §",
    "( § )",
    "{ §\n}",
    "! §",
    "zz; time §",
    "V=1 §",
    ">o §",
    "§ 2>&1",
    "zz $( § )",
    "zz \"$( § )\"",
    "zz `§`",
    "zz <( § )",
    "V=$( § )",
    "V=(zz $( § ))",
    "zz ${U:-$( § )}",
    "zz ${PWD#$( § )}",
    "zz \"${U:-'$( § )'}\"",
    "zz ${U:-'$( § )'}",
    "zz $(( 1 $( § ) ))",
    "[[ zz == $( § ) ]]",
    "if §\nthen zz; fi",
    "for v in 1; do §\ndone",
    "case 1 in (1|2) §\n;; esac",
    "zz <<E\n$( § )\nE\n zz",
    "zz <<E\n`§`\nE\n zz",
    "zz <<'E'\n$( § )\nE\n zz",
    "zz <<E\n§\nE\n zz",
    "zz <<-F\n\tF\n§",
    "zz <<< '§'",
    "eval '§'",
    "eval \"§\"",
    "zz '§'",
    "zz \"§\"",
    "zz §",
    "zz # §",
    "zz \\\n§",
    "zz a#; §",
    "command §",
    "trap '§' EXIT; zz",
];
const CORES: &[&str] = &["ff x", "\\ff x", "f\"f\" 'x'", "f\\\nf x", "$'\\x66f' x", "{ff,x}", "ff >o x"];

/// For each of many nestings that can be read: the script, whether `ff x` is seen in it, and whether the shell runs that.
fn nestings(shell: Shell, frames: &[&str]) -> Option<Vec<(String, bool, bool)>> {
    let mut random = Random(4);
    let scripts: Vec<String> = (0..400)
        .map(|_| {
            let core = random.pick(CORES).to_owned();
            (0..=random.below(3)).fold(core, |inner, _| random.pick(frames).replace('§', &inner))
        })
        .collect();
    let judged = testing::run_by(shell, &scripts)?.into_iter().zip(scripts).filter_map(|(ran, script)| {
        let (seen, None) = sees(&script) else { return None };
        Some((script, seen, ran.iter().any(|argv| argv.starts_with(&["ff".into(), "x".into()]))))
    });
    let judged: Vec<_> = judged.collect();
    assert!([true, false].iter().all(|runs| judged.iter().filter(|it| it.2 == *runs).count() > 50));
    Some(judged)
}

#[test]
fn a_command_is_found_exactly_when_bash_runs_it() {
    for (script, seen, runs) in nestings(Shell::Bash, FRAMES).into_iter().flatten() {
        assert_eq!(seen, runs, "{script:?}");
    }
}

/// The scanner reads for both shells at once, so it also finds what only bash would run.
#[test]
fn a_command_is_found_whenever_zsh_runs_it() {
    let own = [
        "repeat 1 §",
        "repeat 1 { § }",
        "repeat 1 { §; }",
        "repeat 1 ( § )",
        "é=1 §",
        "1=a §",
        ">! o §",
        ">>!o §",
        "&>! o §",
        "{§}",
        "{ § }",
        "emulate sh -c '§'",
        "noglob §",
        "nocorrect §",
        "zz; - §",
        "zz =( § )",
        "() { § }",
        "if [[ a ]] §",
        "for v (1) §",
        "{ zz } always { § }",
        "§ &!",
        "zz *(Ne:'§':)",
        "print '§'",
        "builtin eval '§'",
    ];
    for (script, seen, runs) in nestings(Shell::Zsh, &[FRAMES, &own, &own].concat()).into_iter().flatten() {
        assert!(seen || !runs, "{script:?}");
    }
}
