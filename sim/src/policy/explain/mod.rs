//! Will this prompt, and why? The engine decides; the files here only put its answer into words.

mod command;
pub(crate) mod explanation;
mod host;
mod near_miss;

use permitsim_engine::command::{CommandRequest, Context};
use permitsim_engine::network::NetworkRequest;
use permitsim_engine::semantics::Semantics;

use self::explanation::{Explanation, OtherAnswer, Outcome};
pub(crate) use self::host::parse_url;
use super::setup::{LayerKind, Reviewer, Setup};

/// What is to be explained.
pub(crate) enum Question<'a> {
    Host(NetworkRequest),
    Command {
        request: CommandRequest,
        /// The configured shell, if the user named it.
        shell: Option<&'a str>,
    },
}

pub(crate) fn explain(question: &Question<'_>, setup: &Setup, semantics: Semantics) -> anyhow::Result<Explanation> {
    let rules = setup.rules(semantics)?;
    let honoured = if setup.distrusted_model.is_some() { rules.policy.without_allows() } else { rules.policy.clone() };
    let under = |semantics| {
        let mut context = Context::new(&honoured);
        (context.semantics, context.home) = (semantics, setup.directories.directories().home);
        (context.approval_policy, context.profile) = (setup.approval_policy.value, setup.permissions.value.profile);
        context.honours_prefix_rules = setup.distrusted_model.is_none();
        match question {
            Question::Host(request) => host::explain(request, &context, &setup.network),
            Question::Command { request, shell } => {
                context.shell = shell.or(request.argv.first().map(String::as_str));
                command::explain(request, &context, *shell)
            }
        }
    };
    let mut explanation = under(semantics);
    for (name, preset) in
        [("strict", Semantics::STRICT), ("codex", Semantics::CODEX)].into_iter().filter(|it| it.1 != semantics)
    {
        let Explanation { outcome, sandboxed, .. } = under(preset);
        let differs = (outcome, sandboxed) != (explanation.outcome, explanation.sandboxed);
        explanation.other_answers.extend(differs.then_some(OtherAnswer { semantics: name, outcome, sandboxed }));
    }

    explanation.warnings.extend(rules.warnings.into_iter().chain(setup.warnings.iter().cloned()));
    if setup.is_of_codex() {
        add_settings(&mut explanation, question, setup);
    } else {
        explanation.settings.clear();
        let links = setup.rule_files.iter().filter(|(kind, path)| *kind == LayerKind::User && path.is_symlink());
        explanation
            .warnings
            .extend(links.map(|(_, link)| format!("{} was followed, but Codex skips a symlink", link.display())));
        if rules.policy.prefix_rules().next().is_none() && rules.policy.network_rules().next().is_none() {
            explanation
                .notes
                .push("no rules were loaded; name a file with -r, a folder with --home, or pass --codex".to_owned());
        }
    }
    Ok(explanation)
}

fn add_settings(explanation: &mut Explanation, question: &Question<'_>, setup: &Setup) {
    let settings = &mut explanation.settings;
    match question {
        Question::Command { .. } => {
            settings.extend([setup.approval_policy.as_text(), setup.permissions.as_text()]);
            settings.extend(setup.hides.iter().chain(&setup.distrusted_model).cloned());
        }
        Question::Host(_) if host::reaches_the_gates(explanation) => {
            explanation.settings.push(setup.approval_policy.as_text())
        }
        Question::Host(_) => {}
    }
    if explanation.outcome == Outcome::Prompt && setup.reviewer.value != Reviewer::User {
        explanation.settings.push(setup.reviewer.as_text());
        explanation
            .notes
            .push("Guardian, a model, is asked in the user's place, unless a rule says prompt-user".to_owned());
    }
    explanation.layers.clone_from(&setup.layers);
}
