//! lapin. A publish waits for its write, so many are kept under way at once.

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::options::{BasicPublishOptions, QueueDeclareOptions};
use lapin::{BasicProperties, Confirmation, Connection};

use crate::{BODY, CONTENT_TYPE, IN_FLIGHT, QUEUE, block_on};

async fn connect(port: u16) -> Result<Connection> {
    Ok(Connection::connect(&format!("amqp://127.0.0.1:{port}/%2f"), Default::default()).await?)
}

pub fn publish(port: u16, messages: u32) -> Result<()> {
    block_on(async {
        let connection = connect(port).await?;
        let channel = &connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        let options = BasicPublishOptions { mandatory: true, immediate: false };
        let properties = &BasicProperties::default().with_delivery_mode(2).with_content_type(CONTENT_TYPE.into());
        let one = |_| async move {
            let confirm = channel.basic_publish("".into(), QUEUE.into(), options, &BODY, properties.clone()).await?;
            ensure!(matches!(confirm.await?, Confirmation::Ack(None)), "a message was not confirmed");
            Ok(())
        };
        stream::iter(0..messages).map(one).buffer_unordered(IN_FLIGHT.into()).try_collect::<()>().await?;
        Ok(connection.close(200, "".into()).await?)
    })
}

/// Makes sure of the queue, and gives the number of messages that it held.
pub fn empty_queue(port: u16) -> Result<u32> {
    block_on(async {
        let connection = connect(port).await?;
        let channel = connection.create_channel().await?;
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        channel.queue_declare(QUEUE.into(), durable, Default::default()).await?;
        let purged = channel.queue_purge(QUEUE.into(), Default::default()).await?;
        connection.close(200, "".into()).await?;
        Ok(purged)
    })
}
