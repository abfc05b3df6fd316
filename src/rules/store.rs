//! A session's rules in memory, kept in step with the file that it saves to.

use super::commit::Checked;
use super::{Amendment, LoadError, Policy, RulesFile, SaveError};
use crate::event::Event;
use crate::ports::Ports;
use crate::semantics::BrokenRules;
use crate::session::SessionConfig;
use crate::sync::{Arc, Swap};
use crate::wait::Queue;

/// Shared by a session and the children that inherit its rules.
pub(crate) struct RuleStore {
    policy: Swap<Policy>,
    /// One update at a time, so that memory takes rules in the file's order and no swap loses another's rule.
    updates: Queue<()>,
    checked: Checked,
}

impl RuleStore {
    pub(crate) async fn load(config: &SessionConfig, ports: &Ports) -> Result<Self, LoadError> {
        let broken = config.semantics.broken_rules;
        let policy = match (config.rules.load_under(broken, &*ports.fs, &*ports.evaluator).await, broken) {
            (Ok(policy), _) => policy,
            (Err(error @ LoadError::Parse(_)), BrokenRules::DropAll) => {
                ports.events.emit(Event::Warning(format!("Error parsing rules; custom rules not applied. {error}")));
                config.rules.managed.policy()
            }
            (Err(error), _) => return Err(error),
        };
        Ok(Self { policy: Swap::new(policy), updates: Queue::new(), checked: Checked::default() })
    }

    pub(crate) fn policy(&self) -> Arc<Policy> {
        self.policy.load()
    }

    /// Memory takes the rule only once the file has.
    pub(crate) async fn save(&self, rule: &Amendment, config: &SessionConfig, ports: &Ports) -> Result<(), SaveError> {
        let ticket = self.updates.join(());
        ticket.first().await;
        let path = config.rules.default_file();
        let file = RulesFile::new(&path, ports).lock_deadline(config.lock_deadline).remembering(&self.checked);
        file.add(rule, config.semantics.append).await?;
        self.policy.store(self.policy().with_amendment(rule));
        Ok(())
    }

    pub(crate) fn updates_in_line(&self) -> usize {
        self.updates.len()
    }
}
