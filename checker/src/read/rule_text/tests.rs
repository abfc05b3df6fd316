use super::Health::{Program, Sound, Unparsable, Unreadable};
use super::*;
use crate::read::Host;

const SAVED_PREFIX: &str = r#"prefix_rule(pattern=["é", "a\"b\\", "\u0001"], decision="allow")"#;
const SAVED_HOST: &str = r#"network_rule(host="h", protocol="https", decision="deny", justification="Deny h")"#;

/// The health of a file, and its rules in one line.
fn read(bytes: impl AsRef<[u8]>) -> (Health, String) {
    let RuleText { health, rules, .. } = read_rules(bytes.as_ref());
    (health, rules.iter().map(|rule| rule.to_string().replace('`', "")).collect::<Vec<_>>().join("; "))
}

#[track_caller]
fn assert_reads(text: &str, health: Health, rules: &str) {
    assert_eq!(read(text), (health, rules.to_owned()), "{text:?}");
}

#[track_caller]
fn assert_all(health: Health, texts: &[&str]) {
    for text in texts {
        assert_eq!(read(text).0, health, "{text:?}");
    }
}

#[test]
fn literal_calls_give_their_rules_in_order() {
    let text = "# Team rules\n\t\nprefix_rule(\n  [['git', 'hg'], ['push', 'pull'], ['-f'],],  # why\n  'prompt',\n)\n  # more\n\
        network_rule('A.com', decision='deny', protocol='http-connect'); prefix_rule(pattern = ['make']);";
    let rules = "prompt for git push|pull -f; prompt for hg push|pull -f; deny https://a.com; allow make";
    assert_reads(text, Sound, rules);
    assert_reads(&text.replace('\n', "\r\n"), Sound, rules);
    assert_reads("", Sound, "");
}

#[test]
fn strings_are_decoded() {
    for (literal, word) in [
        (r#""\n\r\t\a\b\f\v\\\"\'""#, "\n\r\t\x07\x08\x0c\x0b\\\"'"),
        (r"'\1011\x41\u00e9\U0001F600\xff\0'", "A1Aé😀ÿ\0"),
        (r"'\/\8'", r"\/\8"),
        ("'a\\\nb\\\r\nc\rd'", "abcd"),
        (r"r'\n\''", r"\n'"),
        ("'''a'b''\r\n#'''", "a'b''\n#"),
        ("''", ""),
        ("'\0\u{feff}\t'", "\0\u{feff}\t"),
    ] {
        let RuleText { health, rules, .. } = read_rules(format!("prefix_rule([{literal}])").as_bytes());
        let [Rule::Prefix(prefix, _)] = rules.as_slice() else { panic!("{literal:?} gave {rules:?}") };
        assert_eq!((health, prefix.positions[0][0].as_str()), (Sound, word));
    }
    for literal in [r"'\ud83d'", r"'\u12'", r"'\x4'", r"'\UFFFFFFFF'", "'a\nb'", "'''a"] {
        assert_reads(&format!("prefix_rule([{literal}])"), Unparsable, "");
    }
}

#[test]
fn the_host_of_a_rule_is_checked_and_normalized() {
    let read = |host| read_rules(format!("network_rule('{host}', 'http', 'allow')").as_bytes());
    for (host, normal) in [
        (" Api.GitHub.com.:443 ", "api.github.com"),
        ("[::1]:80", "::1"),
        ("::1", "::1"),
        ("a.com:http", "a.com"),
        (":80", ""),
        ("{a,b}.com", "{a,b}.com"),
    ] {
        assert!(
            matches!(read(host).rules.as_slice(), [Rule::Host(found, ..)] if *found == Host::new(normal)),
            "{host}"
        );
    }
    for host in ["", " ", ".", "[]", "https://a", "a?", "a#", "[::1", "[::1]x", "[::1]:", "*.a", "a b"] {
        assert_eq!(read(host).health, Unparsable, "{host:?}");
    }
}

#[test]
fn invalid_arguments_fail_the_file() {
    assert_all(
        Unparsable,
        &[
            "prefix_rule()",
            "prefix_rule([])",
            "prefix_rule('a')",
            "prefix_rule([[]])",
            "prefix_rule(['a', 1])",
            "prefix_rule([[['a']]])",
            "prefix_rule(['a'], 'deny')",
            "prefix_rule(['a'], 'Allow')",
            "prefix_rule(['a'], 'prompt-user')",
            "prefix_rule(['a'], None)",
            "prefix_rule(['a'], allow)",
            "prefix_rule(['a'], reason='x')",
            "prefix_rule(['a'], pattern=['a'])",
            "prefix_rule(pattern=['a'], 'allow')",
            "prefix_rule(['a'], justification=' ')",
            "prefix_rule(['a'], canonical_matching=1)",
            "prefix_rule(['a'], 'allow', [], [], 'why', True, True)",
            "network_rule('h', 'https')",
            "network_rule('h', 'socks5-tcp', 'allow')",
            "network_rule('h', 'http', 'allow', '')",
            "host_executable('', [])",
            "host_executable('a/b', [])",
            "host_executable('a', ['bin/a'])",
            "host_executable('a', ['/a/b'])",
            "x = 1\nprefix_rule([])",
        ],
    );
}

#[test]
fn a_host_executable_is_sound_and_no_rule() {
    let text = read_rules(b"host_executable('git', ['/usr/bin/git', '/git/x/../'])");
    let paths = ["/usr/bin/git", "/git/x/../"].map(str::to_owned).into();
    let executables = vec![Executable { name: "git".to_owned(), paths }];
    assert_eq!(
        text,
        RuleText {
            health: Sound,
            rules: vec![],
            justifications: vec![],
            executables,
            has_code: false,
            size: text.size
        }
    );
}

#[test]
fn an_example_with_a_path_is_judged_only_by_an_entry_of_its_own_file() {
    let health = |rest: &str| read_rules(format!("prefix_rule(['git'], match=['/bin/git'])\n{rest}").as_bytes()).health;
    assert_eq!(health("host_executable('git', ['/bin/./git'])"), Sound);
    assert_eq!(health("host_executable('git', ['/bin/git'])\nhost_executable('git', [])"), Health::Unparsable);
    assert_eq!(health("host_executable('hg', [])"), Health::Program);
}

#[test]
fn justifications_stand_with_their_rules() {
    let text = read_rules(b"prefix_rule(['a'])\nprefix_rule([['b', 'c']], justification='j')");
    assert_eq!(text.justifications, [None, Some("j".to_owned()), Some("j".to_owned())]);
}

#[test]
fn examples_are_judged_where_that_is_certain() {
    for (examples, health) in [
        (r#"match=["git 'a b' c", ["hg", "a b"]], not_match=["git a b", "git", "GIT 'a b'", "/bin/ls 'a b'"]"#, Sound),
        ("match=[['GIT', 'A b']], not_match=['git c'], canonical_matching=True", Sound),
        ("match=['git c']", Unparsable),
        ("not_match=[['hg', 'a b', 'c']]", Unparsable),
        ("not_match=['']", Unparsable),
        ("not_match=[[]]", Unparsable),
        (r#"not_match=["'"]"#, Unparsable),
        ("not_match='ls'", Unparsable),
        ("match=[['/bin/git', 'a b']]", Program),
        ("not_match=[['./git/', 'a b']]", Program),
        ("not_match=[['.', 'a b']]", Program),
        ("not_match=[['git', 'ß']], canonical_matching=True", Program),
    ] {
        assert_eq!(read(format!("prefix_rule([['git', 'hg'], 'a b'], {examples})")).0, health, "{examples}");
    }
}

#[test]
fn every_cut_of_a_saved_line_is_damage_and_spares_the_other_lines() {
    for line in [SAVED_PREFIX, SAVED_HOST] {
        for cut in (1..line.len()).map(|length| &line.as_bytes()[..length]) {
            let health = match str::from_utf8(cut) {
                Ok("prefix_rule" | "network_rule") => Sound,
                Ok(_) => Unparsable,
                Err(_) => Unreadable,
            };
            let torn = [b"prefix_rule(\n['above'])\n", cut].concat();
            assert_eq!(read(&torn), (health, "allow above".into()), "{}", cut.escape_ascii());
            let longer = [&torn, &b"\n"[..], SAVED_HOST.as_bytes(), b"\n"].concat();
            assert_eq!(read(longer), (health, "allow above; deny https://h".into()), "{}", cut.escape_ascii());
        }
    }
}

#[test]
fn stray_characters_are_damage() {
    assert_reads("\u{feff}prefix_rule(['a'])\r\nprefix_rule(['b'])", Unparsable, "allow a; allow b");
    assert_reads("prefix_rule(['a'])\0\n\0\0prefix_rule(['b'])\n", Unparsable, "allow a; allow b");
    assert_reads("prefix_rule(['a'])\n prefix_rule(['b'])\nprefix_rule(['c'])", Unparsable, "allow a; allow c");
    assert_reads("prefix_ruprefix_rule(['a'])\nprefix_rule(['b'])", Unparsable, "allow b");
    assert_all(
        Unparsable,
        &["prefix_rule(['a')]", ")", "if True:\n\tpass", "prefix_rule([“a”])", "x = 1\rx = 2", "x = [1"],
    );
    assert_eq!(read(b"# \xe9\nprefix_rule(['a'])"), (Unreadable, "allow a".into()));
}

#[test]
fn what_needs_starlark_is_a_program() {
    assert_all(
        Program,
        &[
            "pass",
            "len",
            "fail('x')",
            "x = 1\nx",
            "prefix_rule(['a'] + ['b'])",
            "prefix_rule([f'{1}'])",
            "x = f\"{\"(\"}\"",
            "def f(a):\n  prefix_rule([a])\nf('a')",
            "# a\rb",
            "# a\r",
        ],
    );
}

#[test]
fn a_program_gives_only_its_top_level_calls() {
    let text = "x = '''\nprefix_rule(['string'])\n'''\ny = [\nprefix_rule(['bracket'])\nfor _ in []]\n\
        if False:\n  prefix_rule(['block'])\nif False: pass; prefix_rule(['inline'])\n\
        z = False and \\\nprefix_rule(['continued'])\nprefix_rule(\n['top'])\n";
    assert_reads(text, Program, "allow top");
    assert_reads("def prefix_rule(a):\n  pass\nprefix_rule(['a'])\nprefix_rule([])", Program, "");
    assert_reads("prefix_rule = len\nprefix_rule(['a'])", Program, "");
}

#[test]
fn a_file_that_would_take_too_much_is_left_to_an_evaluator() {
    let words = "'a',".repeat(3000);
    assert_reads(&format!("prefix_rule([[{words}], [{words}]])"), Program, "");
    for depth in [100, 100_000] {
        assert_reads(&format!("prefix_rule({}{})", "[".repeat(depth), "]".repeat(depth)), Program, "");
    }
}

#[test]
fn no_mix_of_awkward_pieces_panics_or_makes_up_a_rule() {
    let pieces = ["prefix_rule(", "[", "])", "'", "'''", "\\", "\n", "\r", "é", "#", "r", "f", "{", "\\u", "0", ";"];
    for number in 0..1 << 16 {
        let text = [0, 4, 8, 12].map(|shift| pieces[number >> shift & 15]).concat();
        assert_eq!(read_rules(text.as_bytes()).rules, [], "{text:?}");
    }
}
