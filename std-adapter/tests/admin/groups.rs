use batchling_std::admin::{Reset, ResetTo};
use batchling_std::consumer::{Consumer, GroupProtocol, Subscription};

use crate::*;

impl Site {
    fn reset(&self, reset: Reset) -> Result<[Option<i64>; 2], AdminError> {
        self.admin.apply_reset(&self.admin.plan_reset(&reset, LIMIT)?, LIMIT)?;
        Ok([0, 1].map(|partition| self.cluster.committed("g", "t", partition)))
    }

    fn join(&self, protocol: GroupProtocol) -> Consumer {
        let subscription = Subscription::new("t").group("g").group_protocol(protocol).commit_interval(Duration::MAX);
        let mut member = Consumer::new(&self.producer, subscription).unwrap();
        member.next().unwrap();
        member
    }
}

fn to(to: ResetTo) -> Reset {
    Reset::new("g", to).topic("t")
}

#[test]
fn a_reset_stays_within_the_log_and_the_partitions_that_it_names() {
    let site = Site::new();
    site.cluster.delete_records_before("t", 0, 2);
    assert_eq!(site.reset(to(ResetTo::Shift(1))), Err(AdminError::NoOffsets("g".into())));
    assert_eq!(site.reset(Reset::new("g", ResetTo::Offset(5)).partition("t", 0)), Ok([Some(5), None]));
    assert_eq!(site.reset(to(ResetTo::Shift(-1))), Ok([Some(4), None]));
    assert_eq!(site.reset(Reset::new("g", ResetTo::Latest).all_topics()), Ok([Some(10), Some(4)]));
    assert_eq!(site.reset(to(ResetTo::Shift(i64::MIN))), Ok([Some(2), Some(0)]));
    assert_eq!(site.reset(to(ResetTo::Offset(u64::MAX))), Ok([Some(10), Some(4)]));
    assert_eq!(site.reset(to(ResetTo::Earliest)), Ok([Some(2), Some(0)]));
    assert_eq!(site.reset(to(ResetTo::Latest).topic("none")), Err(AdminError::UnknownTopic("none".into())));
    assert!(site.reset(to(ResetTo::Latest).partition("t", 2)).unwrap_err().to_string().contains("no partition 2"));
    assert!(site.reset(Reset::new("g", ResetTo::Latest)).unwrap_err().to_string().contains("at least one topic"));
}

#[test]
fn a_shift_whose_reply_is_lost_moves_the_offsets_once() {
    let site = Site::new();
    site.reset(to(ResetTo::Earliest)).unwrap();
    site.cluster.inject(Fault::disconnect().after_append().on(ApiKey::OffsetCommit));
    site.after(2, ApiKey::OffsetCommit, |cluster| cluster.set_coordinator(2));
    assert_eq!(site.reset(to(ResetTo::Shift(1))), Ok([Some(1), Some(1)]));
}

#[test]
fn a_plan_is_refused_once_the_group_has_members_or_has_moved() {
    for protocol in [GroupProtocol::Classic, GroupProtocol::Consumer] {
        let site = Site::new();
        let plan = site.admin.plan_reset(&to(ResetTo::Latest), LIMIT).unwrap();
        let mut member = site.join(protocol);
        assert_eq!(site.admin.apply_reset(&plan, LIMIT), Err(AdminError::GroupHasMembers("g".into())));
        assert_eq!(site.admin.plan_reset(&to(ResetTo::Latest), LIMIT), Err(AdminError::GroupHasMembers("g".into())));
        let group = site.admin.group("g", LIMIT).unwrap();
        assert_eq!((group.protocol, group.members.len(), group.lag()), (protocol, 1, None));
        assert_eq!(Vec::from_iter(group.partitions.iter().map(|it| it.member)), [Some(0), Some(0)]);
        member.commit(LIMIT).and_then(|()| member.close(LIMIT)).unwrap();
        assert_eq!(site.admin.apply_reset(&plan, LIMIT), Err(AdminError::PlanOutdated("g".into())));
    }
}

#[test]
fn a_partition_without_a_leader_has_no_lag_and_holds_up_a_reset() {
    let site = Site::new();
    assert_eq!(site.admin.group("g", LIMIT), Err(AdminError::UnknownGroup("g".into())));
    site.reset(to(ResetTo::Offset(3))).unwrap();
    site.cluster.inject(Fault::error(ResponseError::NotLeaderOrFollower).on(ApiKey::ListOffsets).times(3));
    assert_eq!(site.admin.group("g", LIMIT).unwrap().lag(), Some(8));
    site.cluster.set_leader("t", 1, None);
    let group = site.admin.group("g", LIMIT).unwrap();
    assert_eq!(Vec::from_iter(group.partitions.iter().map(|it| it.lag())), [Some(7), None]);
    assert!(site.reset(to(ResetTo::Latest)).unwrap_err().to_string().contains("no leader"));
}

#[test]
fn the_list_of_groups_is_whole_or_fails() {
    let site = Site::new();
    site.cluster.set_coordinator(3);
    site.reset(to(ResetTo::Latest)).unwrap();
    site.cluster.inject(Fault::error(ResponseError::CoordinatorLoadInProgress).on(ApiKey::ListGroups).broker(3));
    assert_eq!(site.admin.groups(LIMIT).unwrap(), ["g"]);
    site.cluster.stop_broker(3);
    assert!(site.admin.groups(LIMIT).unwrap_err().to_string().contains("kafka-3.test"));
}
