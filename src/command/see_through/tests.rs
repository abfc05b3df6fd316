use super::*;
use crate::command::testing::{self, Random};

fn found_in(script: &str) -> (Vec<Vec<String>>, Option<Construct>) {
    let mut found = Vec::new();
    let unread = search(&["bash", "-c", script].map(str::to_owned), &mut |argv| found.push(argv.to_vec()));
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
fn what_does_not_parse_is_reported() {
    let broken =
        "a 'b \n a \"b \n a $(b \n a `b \n a ${b \n (a \n a) \n a && \n | a \n a ;; b \n if a; then b \n { a; \n a >
        fi \n case a in b \n [[ a \n a b (c) \n a <<$E⏎$E \n bash -c 'if a' \n env -S \"'\"";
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

/// Nests constructs around `ff x`, some of which run it and some of which only mention it.
#[test]
#[cfg(target_os = "linux")]
fn a_command_is_found_exactly_when_bash_runs_it() {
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
    let mut random = Random(4);
    let scripts: Vec<String> = (0..400)
        .map(|_| {
            let core = random.pick(CORES).to_owned();
            (0..=random.below(3)).fold(core, |inner, _| random.pick(FRAMES).replace('§', &inner))
        })
        .collect();
    let mut verdicts = [0, 0];
    for (script, ran) in scripts.iter().zip(testing::run_by_bash(&scripts)) {
        let runs = ran.iter().any(|argv| argv.starts_with(&["ff".into(), "x".into()]));
        if let (seen, None) = sees(script) {
            assert_eq!(seen, runs, "{script:?}");
            verdicts[usize::from(runs)] += 1;
        }
    }
    assert!(verdicts.iter().all(|count| *count > 50), "{verdicts:?}");
}
