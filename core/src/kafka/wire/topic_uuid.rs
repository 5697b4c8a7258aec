//! A topic's id in the cluster.

/// What Kafka calls a topic id. A topic that is deleted and made again under the same name gets another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TopicUuid(pub [u8; 16]);

impl TopicUuid {
    /// What stands for no id, as from a broker that has none.
    pub const NONE: Self = Self([0; 16]);

    pub fn known(self) -> Option<Self> {
        (self != Self::NONE).then_some(self)
    }
}
