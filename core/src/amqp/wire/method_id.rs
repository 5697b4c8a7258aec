//! The ids of AMQP's methods.

/// A method's class in the high half, and its number within the class in the low half.
pub type MethodId = u32;

const fn id(class: u32, number: u32) -> MethodId {
    class << 16 | number
}

pub const CONNECTION_START: MethodId = id(10, 10);
pub const CONNECTION_START_OK: MethodId = id(10, 11);
pub const CONNECTION_TUNE: MethodId = id(10, 30);
pub const CONNECTION_TUNE_OK: MethodId = id(10, 31);
pub const CONNECTION_OPEN: MethodId = id(10, 40);
pub const CONNECTION_OPEN_OK: MethodId = id(10, 41);
pub const CONNECTION_CLOSE: MethodId = id(10, 50);
pub const CONNECTION_CLOSE_OK: MethodId = id(10, 51);
pub const CONNECTION_BLOCKED: MethodId = id(10, 60);
pub const CONNECTION_UNBLOCKED: MethodId = id(10, 61);

pub const CHANNEL_OPEN: MethodId = id(20, 10);
pub const CHANNEL_CLOSE: MethodId = id(20, 40);
pub const CHANNEL_CLOSE_OK: MethodId = id(20, 41);

pub const EXCHANGE_DECLARE: MethodId = id(40, 10);
pub const EXCHANGE_DECLARE_OK: MethodId = id(40, 11);

pub const QUEUE_DECLARE: MethodId = id(50, 10);
pub const QUEUE_DECLARE_OK: MethodId = id(50, 11);
pub const QUEUE_BIND: MethodId = id(50, 20);
pub const QUEUE_BIND_OK: MethodId = id(50, 21);

pub const BASIC_PUBLISH: MethodId = id(60, 40);
pub const BASIC_RETURN: MethodId = id(60, 50);
pub const BASIC_ACK: MethodId = id(60, 80);
pub const BASIC_NACK: MethodId = id(60, 120);

pub const CONFIRM_SELECT: MethodId = id(85, 10);
pub const CONFIRM_SELECT_OK: MethodId = id(85, 11);

pub const TX_SELECT: MethodId = id(90, 10);
pub const TX_SELECT_OK: MethodId = id(90, 11);
pub const TX_COMMIT: MethodId = id(90, 20);
pub const TX_COMMIT_OK: MethodId = id(90, 21);
pub const TX_ROLLBACK: MethodId = id(90, 30);
pub const TX_ROLLBACK_OK: MethodId = id(90, 31);
