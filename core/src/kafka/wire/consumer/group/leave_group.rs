//! LeaveGroup, version 1. The reply holds only what [`read_status`](super::read_status) reads.

use crate::common::codec::Writer;
use crate::kafka::wire::Api;

pub const API: Api = Api::classic(13, 1);

pub struct Request<'a> {
    pub group_id: &'a str,
    pub member_id: &'a str,
}

impl Request<'_> {
    pub fn write(&self, out: &mut Writer<'_>) {
        out.string(self.group_id);
        out.string(self.member_id);
    }
}
