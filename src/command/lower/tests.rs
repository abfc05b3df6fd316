use super::*;
use crate::command::testing;

fn lowered(script: Script<'_>) -> Result<Vec<Vec<String>>, Construct> {
    match script {
        Script::Plain(commands) => Ok(commands),
        Script::Opaque(opaque) => Err(opaque.obstacle.construct),
    }
}

#[test]
fn plain_scripts_give_their_argvs() {
    let cases: &[(&str, &[&[&str]])] = &[
        (r#"a "x y" 'z' """#, &[&["a", "x y", "z", ""]]),
        (r#"a -g"*.py" b'c'"d" '$X'"#, &[&["a", "-g*.py", "bcd", "$X"]]),
        (r#"a "b\nc""#, &[&["a", r"b\nc"]]),
        ("a X=1 --k=v 12 !x %x a,b é", &[&["a", "X=1", "--k=v", "12", "!x", "%x", "a,b", "é"]]),
        ("a \" \" \"\r\n\"", &[&["a", " ", "\r\n"]]),
        ("a;", &[&["a"]]),
        ("\n a &&\n b\n\nc | d || e\n", &[&["a"], &["b"], &["c"], &["d"], &["e"]]),
        ("a \\\n b", &[&["a", "b"]]),
        ("time a; test -f x", &[&["time", "a"], &["test", "-f", "x"]]),
        ("time -p -- a X=1 'b' !", &[&["time", "-p", "--", "a", "X=1", "b", "!"]]),
        ("a || time b", &[&["a"], &["time", "b"]]),
        ("bash -c 'a b'", &[&["bash", "-c", "a b"]]),
    ];
    for (script, argvs) in cases {
        assert_eq!(lowered(Script::new(script, &Fuel::full())).expect(script), *argvs);
    }
}

#[test]
fn opaque_scripts_name_their_obstacle() {
    use Construct::*;
    let cases: &[(Construct, &[&str])] = &[
        (Redirection, &["a > f", "a 2>&1", "> f a", "a && b < f", "a |& b"]),
        (Heredoc, &["a <<E\nx\nE", "a <<< x"]),
        (Assignment, &["X=1 a", "X=1", "export X", "unset X", "local x"]),
        (Expansion, &["a $X", "a \"$X\"", "a \"x$\"", "a ${X}", "$X a"]),
        (Substitution, &["a $(b)", "a `b`", "a \"$(b)\"", "a <(b)"]),
        (Subshell, &["(a)"]),
        (ControlFlow, &["! a", "{ a; }", "[ -f x ]", "if a; then b; fi", "f() { a; }", "coproc a", "a; done"]),
        (Background, &["a & b"]),
        (Comment, &["a # b"]),
        (SpecialCharacter, &["a *.rs", "a {}", "a ~", "a HEAD~1", "a HEAD^", "a x#y", "a == b", "a \"b\"=c"]),
        (Quoting, &["a $'x'", "a b\\ c", "a \"b\\\"c\"", "a ''\"\""]),
        (ProgramName, &["\"a\" b", "a\"b\" c", "12 a", "%1"]),
        (Whitespace, &["a b\r\n", "a b\\\nc", "a\x0bb", "a \\\r\nb", "\\\na", "a \\ b", "\u{feff}a"]),
        (SyntaxError, &["a 'b", "a &&", "a ;; b", "a\n; b", "a\n| b", "a\0b"]),
        (Empty, &["", " \n"]),
        (Assignment, &["time X=1 a", "time -p time X=1"]),
        (ControlFlow, &["time ! a", "time -p coproc a", "time && a", "time -p", "a |\n\ntime b"]),
        (ProgramName, &["time 'X=1' a", "time '-p' a", "time %1"]),
    ];
    for (construct, scripts) in cases {
        for script in *scripts {
            assert_eq!(lowered(Script::new(script, &Fuel::full())), Err(*construct), "{script:?}");
        }
    }
    for script in ["a%b", "a@b"] {
        assert!(lowered(Script::new(script, &Fuel::full())).is_err(), "{script}");
    }
}

#[test]
fn the_fast_path_agrees_with_the_parser() {
    let pieces = [
        "a", "git", "Z", "x", "e", "0", "12", "0x", "-", "--", "_", ".", "/", "=", ":", ",", "+", "@", " ", " ", " ",
        " ", "&&", "||", "|", ";", "&", "if", "in", "esac", "export", "time", "-f", "-eq",
    ];
    let in_quotes =
        ["a", " ", "'", "\"", " '", " \"", "' ", "\" ", "#", "=", "(", ")", "{", "[", "]", "<", ";", "|", "$", "\\"];
    let quoting = testing::scripts(5, 40_000, 6, &in_quotes).into_iter().map(|rest| format!("a {rest}"));
    let mut taken = 0;
    for script in testing::scripts(1, 60_000, 9, &pieces).into_iter().chain(quoting) {
        if let Some(commands) = simple::split(&script) {
            assert_eq!(lowered(Script::parse(&script, &Fuel::full())), Ok(commands), "{script:?}");
            taken += 1;
        }
    }
    assert!(taken > 3000, "only {taken} scripts took the fast path");
}

#[test]
fn plain_segments_are_what_bash_and_zsh_run() {
    let pieces = [
        "qq", "qq", "zz", "zz ", "qq ", "1", "-", "=", "+", "!", "%", "é", " ", " ", " ", "\t", "\n", "\r", "\x0b",
        "\x0c", "\u{a0}", "\u{3000}", "\u{feff}", "\\\n", " \\\n", "\\\r\n", "\\", "\\ ", "'", "\"", "''", "' '",
        "\"\\z\"", "\"\n\"", ";", "&&", "|", "#",
    ];
    let (scripts, mut ours): (Vec<_>, Vec<_>) = testing::scripts(2, 6000, 8, &pieces)
        .into_iter()
        // Every stand-in succeeds, so what follows `||` would not run.
        .filter(|script| !script.contains("||"))
        .filter_map(|script| lowered(Script::new(&script, &Fuel::full())).ok().map(|commands| (script, commands)))
        .unzip();
    assert!(scripts.len() > 400, "only {} scripts were plain", scripts.len());
    for shell in [testing::Shell::Bash, testing::Shell::Zsh] {
        for ((script, ours), real) in
            scripts.iter().zip(&mut ours).zip(testing::run_by(shell, &scripts).into_iter().flatten())
        {
            ours.sort();
            // zsh's own precommand and assignments. They come in as the first word, where restrictions look past them.
            let is_own = |argv: &Vec<String>| argv[0] == "-" || argv[0].contains('=');
            if matches!(shell, testing::Shell::Zsh) && ours.iter().any(is_own) {
                continue;
            }
            assert_eq!(*ours, real, "{shell}: {script:?}");
        }
    }
}

#[test]
fn the_parser_works_again_after_giving_up() {
    let costly = "a|".repeat(100_000);
    assert_eq!(lowered(Script::new(&costly, &Fuel::full())), Err(Construct::OverLimit));
    assert_eq!(lowered(Script::new("a 'b'", &Fuel::full())).unwrap(), [["a", "b"]]);
}

#[test]
fn pipes_in_text_cost_nothing() {
    let table = format!("a <<'E'\n{}E", "| a | b |\n".repeat(5000));
    assert_eq!(lowered(Script::new(&table, &Fuel::full())), Err(Construct::Heredoc));
}

#[test]
fn a_long_run_of_errors_is_not_parsed_to_its_end() {
    let broken = format!("[[ a =~ {}", "a <<E\n".repeat(4000));
    let Script::Opaque(opaque) = Script::new(&broken, &Fuel::full()) else { panic!("it was split") };
    // Only a parse that ran to its end knows where the error is.
    assert_eq!(opaque.obstacle, Construct::SyntaxError.at(0..0));
}

#[test]
fn any_character_may_follow_a_brace() {
    for text in ["{\u{10ffff}", "{12\u{10ffff}}", "{1..\u{10ffff}}", "{中{1..2\u{10fffe}"] {
        let lower = |script: String| lowered(Script::parse(&script, &Fuel::full()));
        assert_eq!(lower(format!("a {text}")), Err(Construct::SpecialCharacter), "{text}");
        assert_eq!(lower(format!("a '{text}' \"{text}\"")).unwrap(), [["a", text, text]]);
    }
}

#[test]
fn open_heredocs_use_up_the_fuel_and_shifts_in_text_do_not() {
    let nested = format!("{}a{}", "a <<E\n$(".repeat(20_000), ")\nE\n".repeat(20_000));
    assert_eq!(lowered(Script::new(&nested, &Fuel::full())), Err(Construct::OverLimit));
    let source = format!("a <<'E'\n{}E\n{}", "out << a << b;\n".repeat(10_000), "a b\n".repeat(5000));
    assert_eq!(lowered(Script::new(&source, &Fuel::full())), Err(Construct::Heredoc));
    assert_eq!(lowered(Script::new(&"a <<E\nb\nE\n".repeat(500), &Fuel::full())), Err(Construct::Heredoc));
}
