//! The consumer's settings that a producer carries from its properties.

use std::time::Duration;

use super::Subscription;
use crate::Error;

/// The subscriptions for which a property cannot be honoured, and why.
pub(crate) type Refusal = (fn(&Subscription) -> bool, &'static str);

/// What each consumer of a producer gets, unless its subscription says otherwise.
#[derive(Clone, Debug)]
pub(crate) struct Defaults {
    /// The settings, or why a property cannot be honoured. That fails a consumer, and never the producer.
    pub settings: Result<Subscription, &'static str>,
    /// The properties leave commits to the application.
    pub commits_on_request: bool,
    /// The properties leave it to the application which records may be committed.
    pub stores_on_request: bool,
    pub has_group_id: bool,
    pub refusals: Vec<Refusal>,
}

impl Default for Defaults {
    fn default() -> Self {
        Self {
            settings: Ok(Subscription::new("")),
            commits_on_request: false,
            stores_on_request: false,
            has_group_id: false,
            refusals: Vec::new(),
        }
    }
}

impl Defaults {
    pub fn for_consumer(&self, subscription: Subscription) -> Result<Subscription, Error> {
        let settings = self.settings_for(&subscription)?;
        let settings = if self.commits_on_request { settings.commit_interval(Duration::MAX) } else { settings };
        let subscription = if self.stores_on_request { subscription.store_on_request() } else { subscription };
        Ok(subscription.with_defaults(&settings))
    }

    /// A listener commits even under `enable.auto.commit=false`, as Spring's container does.
    pub fn for_listener(&self, subscription: Subscription) -> Result<Subscription, Error> {
        let settings = self.settings_for(&subscription)?;
        Ok(subscription.with_defaults(&settings))
    }

    fn settings_for(&self, subscription: &Subscription) -> Result<Subscription, Error> {
        // The properties may belong to a service. Joining its group unasked would take records away from it.
        if self.has_group_id && !subscription.has_group() {
            return Err(Error::Config(
                "the properties have a group.id, but the subscription has no group; give it one, or empty group.id",
            ));
        }
        if let Some((_, reason)) = self.refusals.iter().find(|(applies, _)| applies(subscription)) {
            return Err(Error::Config(reason));
        }
        self.settings.clone().map_err(Error::Config)
    }
}
