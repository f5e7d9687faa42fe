//! What a reload changes besides rules, which all change in one swap.

use std::fmt;
use std::sync::Arc;

use crate::config::{Config, UpstreamConfig};

#[derive(Debug, Default, PartialEq)]
pub struct Diff {
    added: Vec<Arc<str>>,
    /// The upstreams that get a new process or connection.
    replaced: Vec<Arc<str>>,
    removed: Vec<Arc<str>>,
    pub needs_restart: Vec<&'static str>,
}

impl Diff {
    pub fn between(old: &Config, new: &Config) -> Self {
        fn namesake<'a>(upstream: &UpstreamConfig, config: &'a Config) -> Option<&'a UpstreamConfig> {
            config.upstreams.iter().find(|other| other.name == upstream.name)
        }
        let mut diff = Self::default();
        for upstream in &new.upstreams {
            match namesake(upstream, old) {
                None => diff.added.push(upstream.name.clone()),
                Some(before) if before.launch != upstream.launch => diff.replaced.push(upstream.name.clone()),
                Some(_) => {}
            }
        }
        let removed = old.upstreams.iter().filter(|upstream| namesake(upstream, new).is_none());
        diff.removed.extend(removed.map(|upstream| upstream.name.clone()));
        diff.needs_restart.extend((old.store != new.store).then_some("[store]"));
        diff.needs_restart.extend((old.server.listen != new.server.listen).then_some("server.listen"));
        diff
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let changes = [("starting", &self.added), ("replacing", &self.replaced), ("stopping", &self.removed)];
        let mut changes = changes.into_iter().filter(|(_, names)| !names.is_empty());
        changes.try_for_each(|(verb, names)| write!(out, "; {verb} `{}`", names.join("`, `")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{Needs, Source};

    #[test]
    fn only_a_changed_launch_replaces_an_upstream() {
        let [old, new] = [
            "[upstreams]\nkept.command = 'a'\nchanged.command = 'b'\ngone.command = 'c'",
            "store.path = 'x'\n[upstreams]\nkept = { command = 'a', prefix = 'p', max_concurrent = 1 }\n\
             changed = { command = 'b', env.K = 'v' }\nnew.command = 'd'\ngone = { command = 'c', enabled = false }",
        ]
        .map(|text| Source::default().resolve(Some(text), Needs::Nothing).unwrap());
        let diff = Diff::between(&old, &new);
        assert_eq!(diff.to_string(), "; starting `new`; replacing `changed`; stopping `gone`");
        assert_eq!(diff.needs_restart, ["[store]"]);
        assert_eq!(Diff::between(&old, &old), Diff::default());
    }
}
