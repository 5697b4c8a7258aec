//! amqprs. It leaves confirms to the caller, who here only counts them.

use std::sync::Arc;

use amqprs::callbacks::ChannelCallback;
use amqprs::channel::{BasicPublishArguments, Channel, ConfirmSelectArguments};
use amqprs::connection::{Connection, OpenConnectionArguments};
use amqprs::error::Error;
use amqprs::{Ack, BasicProperties, Cancel, CloseChannel, Nack, Return};
use anyhow::Result;
use async_trait::async_trait;
use tokio::sync::Semaphore;

use crate::{BODY, CONTENT_TYPE, IN_FLIGHT, QUEUE, block_on};

pub fn publish(port: u16, messages: u32) -> Result<()> {
    block_on(async {
        let connection = Connection::open(&OpenConnectionArguments::new("127.0.0.1", port, "guest", "guest")).await?;
        let channel = connection.open_channel(None).await?;
        let window = Arc::new(Semaphore::new(IN_FLIGHT.into()));
        channel.register_callback(Confirms { window: window.clone(), last_tag: 0 }).await?;
        channel.confirm_select(ConfirmSelectArguments::new(false)).await?;
        let arguments = BasicPublishArguments::new("", QUEUE).mandatory(true).finish();
        let properties = BasicProperties::default().with_persistence(true).with_content_type(CONTENT_TYPE).finish();
        for _ in 0..messages {
            window.acquire().await?.forget();
            channel.basic_publish(properties.clone(), BODY.to_vec(), arguments.clone()).await?;
        }
        window.acquire_many(IN_FLIGHT.into()).await?.forget();
        channel.close().await?;
        Ok(connection.close().await?)
    })
}

/// Any failure closes the window, which fails the run.
struct Confirms {
    window: Arc<Semaphore>,
    last_tag: u64,
}

#[async_trait]
impl ChannelCallback for Confirms {
    /// One queue confirms in order.
    async fn publish_ack(&mut self, _: &Channel, ack: Ack) {
        self.window.add_permits(ack.delivery_tag().saturating_sub(self.last_tag) as usize);
        self.last_tag = self.last_tag.max(ack.delivery_tag());
    }

    async fn publish_nack(&mut self, _: &Channel, _: Nack) {
        self.window.close();
    }

    async fn publish_return(&mut self, _: &Channel, _: Return, _: BasicProperties, _: Vec<u8>) {
        self.window.close();
    }

    async fn close(&mut self, _: &Channel, _: CloseChannel) -> Result<(), Error> {
        self.window.close();
        Ok(())
    }

    async fn cancel(&mut self, _: &Channel, _: Cancel) -> Result<(), Error> {
        Ok(())
    }

    async fn flow(&mut self, _: &Channel, active: bool) -> Result<bool, Error> {
        Ok(active)
    }
}
