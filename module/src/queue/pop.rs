//! What a consumer asks for, and when it can have it.

use super::{Millis, Timestamp};

/// What one POP asks for.
#[derive(Clone, Copy)]
pub struct PopRequest {
    /// The jobs that the consumer can start at once.
    pub count: usize,
    /// The jobs after those, which it may have to release unstarted.
    pub prefetch: usize,
    pub ack_mode: AckMode,
    pub format: ReplyFormat,
}

impl PopRequest {
    pub fn get_wait_kind(&self) -> WaitKind {
        match self.ack_mode {
            _ if self.count == 0 => WaitKind::Watch,
            AckMode::Lease(_) => WaitKind::Lease,
            AckMode::NoAck => WaitKind::NoAck,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum ReplyFormat {
    Array,
    ArrayWithInfo,
    Map,
}

/// What a blocked POP does once a job can be delivered.
#[derive(Clone, Copy)]
pub enum WaitKind {
    Lease,
    NoAck,
    /// It only replies, for COUNT 0.
    Watch,
}

#[derive(Clone, Copy, PartialEq)]
pub enum AckMode {
    /// For this long, or else the queue's `lease`.
    Lease(Option<Millis>),
    NoAck,
}

/// When a queue next has something for a waiter.
#[derive(Clone, Copy, Default)]
pub struct NextWake {
    /// When a waiting job can be delivered, `concurrency` aside.
    pub due: Option<Timestamp>,
    pub lease_end: Option<Timestamp>,
    pub is_at_concurrency: bool,
}
