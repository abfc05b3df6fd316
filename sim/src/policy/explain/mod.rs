//! Will this prompt, and why? The engine decides; the files here only put its answer into words.

mod command;
pub(crate) mod explanation;
mod host;
mod near_miss;

use permitsim_engine::command::{CommandRequest, Context};
use permitsim_engine::network::NetworkRequest;

use self::explanation::Explanation;
pub(crate) use self::host::parse_url;

/// What is to be explained.
pub(crate) enum Question<'a> {
    Host(NetworkRequest),
    Command {
        request: CommandRequest,
        /// The configured shell, if the user named it.
        shell: Option<&'a str>,
    },
}

pub(crate) fn explain(question: &Question<'_>, context: &Context<'_>) -> Explanation {
    let mut explanation = match question {
        Question::Host(request) => host::explain(request, context),
        Question::Command { request, shell } => command::explain(request, context, *shell),
    };
    if context.policy.prefix_rules().next().is_none() && context.policy.network_rules().next().is_none() {
        explanation.notes.push("no rules were loaded; name a file with -r, or a folder with --home".to_owned());
    }
    explanation
}
