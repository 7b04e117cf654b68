//! A connection whose reads outlast EINTR. With a read timeout the kernel restarts no read, and the
//! exit of another test's process can interrupt one.

use std::io;

use redis::{Connection, ConnectionLike, RedisError, RedisResult, Value};

pub struct Uninterrupted(pub Connection);

fn is_interruption(error: &RedisError) -> bool {
    error.to_string() == io::Error::from(rustix::io::Errno::INTR).to_string()
}

impl Uninterrupted {
    pub fn recv_response(&mut self) -> RedisResult<Value> {
        loop {
            match self.0.recv_response() {
                Err(error) if is_interruption(&error) => {}
                Ok(Value::Push { .. }) => {}
                result => return result,
            }
        }
    }
}

impl ConnectionLike for Uninterrupted {
    fn req_packed_command(&mut self, command: &[u8]) -> RedisResult<Value> {
        self.0.send_packed_command(command)?;
        self.recv_response()
    }

    fn req_packed_commands(
        &mut self,
        commands: &[u8],
        offset: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        self.0.send_packed_command(commands)?;
        let mut replies =
            (0..offset + count).map(|_| self.recv_response()).collect::<RedisResult<Vec<_>>>()?;
        // Those before `offset` are a transaction's `QUEUED`, or why it is aborted.
        replies.drain(..offset).try_for_each(|reply| reply.extract_error().map(drop))?;
        Ok(replies)
    }

    fn get_db(&self) -> i64 {
        self.0.get_db()
    }

    fn check_connection(&mut self) -> bool {
        self.0.check_connection()
    }

    fn is_open(&self) -> bool {
        self.0.is_open()
    }
}
