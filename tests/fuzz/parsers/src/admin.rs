//! The scenario of an operator.

use std::hint::black_box;

use batchling::admin::{Admin, AdminError, NewTopic, Reset, ResetTo};
use batchling::{Config, Producer, Timestamp};

use crate::producer::BOOTSTRAP;
use crate::rig::PATIENCE;
use crate::{Rig, Server};

/// Makes the call that the low four bits of the variant choose.
pub fn ask(rig: &Rig, server: &mut dyn Server) {
    rig.with_producer(server, Config::new(BOOTSTRAP), async |producer| _ = call(rig.variant % 16, &producer).await);
}

async fn call(choice: u8, producer: &Producer) -> Result<(), AdminError> {
    let (admin, time) = (Admin::new(producer), Timestamp::from_unix_secs(1_700_000_000));
    match choice {
        0 => admin.create_topic(&NewTopic::new("new").partitions(2), PATIENCE).await?,
        1 => admin.grow_topic("t", 3, PATIENCE).await?,
        2 => admin.delete_topic("t", PATIENCE).await?,
        3 => _ = admin.watermarks("t", PATIENCE).await?,
        4 => _ = admin.offsets_at("t", time, PATIENCE).await?,
        5 => _ = admin.groups(PATIENCE).await?,
        6..=9 => _ = black_box(admin.group("g", PATIENCE).await?.lag()),
        10..=12 => {
            let to = [ResetTo::Earliest, ResetTo::Time(time), ResetTo::Shift(-1)][usize::from(choice - 10)];
            let plan = admin.plan_reset(&Reset::new("g", to).topic("t"), PATIENCE).await?;
            admin.apply_reset(&plan, PATIENCE).await?;
        }
        13 => _ = black_box(admin.plan_replay("t", "g", PATIENCE).await?.offsets()),
        _ => _ = producer.metadata((choice == 14).then_some("t"), PATIENCE).await,
    }
    Ok(())
}
