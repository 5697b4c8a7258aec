//! CreateTopics, versions 2 and 4.

use alloc::string::String;

use super::fields::{Status, TIMEOUT_MS, enter_only_item, read_status};
use crate::common::codec::Writer;
use crate::kafka::wire::{Api, Decoder};

pub const V2: Api = Api::classic(19, 2);
/// This version can leave the counts to the cluster. Kafka has it from 2.4 on.
pub const V4: Api = Api::classic(19, 4);

pub struct Request<'a> {
    pub name: &'a str,
    pub partitions: Option<i32>,
    pub replicas: Option<i16>,
    pub settings: &'a [(String, String)],
    pub validate_only: bool,
}

impl Request<'_> {
    pub fn write(&self, out: &mut Writer<'_>) {
        out.i32(1); // topics
        out.string(self.name);
        out.i32(self.partitions.unwrap_or(-1));
        out.i16(self.replicas.unwrap_or(-1));
        out.i32(0); // assignments
        out.i32(self.settings.len() as i32);
        for (name, value) in self.settings {
            out.string(name);
            out.string(value);
        }
        out.i32(TIMEOUT_MS);
        out.i8(self.validate_only.into());
    }
}

pub fn read(reply: &mut Decoder<'_>) -> Option<Status> {
    enter_only_item(reply)?;
    let _name = reply.string();
    read_status(reply)
}
