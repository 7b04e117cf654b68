//! Seeded workloads without a queue behave the same with and without the module.

use std::fmt::Write;

use fastrand::Rng;
use harness::{Conn, Server, command, wait_until};

use crate::support::*;

/// `$` is a random key, and `#` a random number. Every reply is deterministic.
const COMMANDS: [&str; 26] = [
    "SET $ #",
    "SET $ # EX 9999",
    "GET $",
    "ZADD $ # m# # m#",
    "ZADD $ # m#",
    "ZINCRBY $ # m#",
    "ZREM $ m# m#",
    "ZPOPMIN $ 2",
    "ZREMRANGEBYRANK $ 0 1",
    "ZUNIONSTORE $ 2 $ $",
    "ZRANGE $ 0 -1 WITHSCORES",
    "HSET $ m# #",
    "HDEL $ m#",
    "HLEN $",
    "DEL $ $",
    "UNLINK $",
    "RENAME $ $",
    "RENAMENX $ $",
    "COPY $ $ REPLACE",
    "COPY $ $ DB 1",
    "MOVE $ 1",
    "EXPIRE $ 9999",
    "PEXPIREAT $ 1",
    "TYPE $",
    "SWAPDB 0 1",
    "DBSIZE",
];

fn generate_command(random: &mut Rng) -> String {
    let mut line = String::new();
    for character in random.choice(COMMANDS).unwrap().chars() {
        match character {
            // Half of the keys have the name that the hash of another would have in a queue.
            '$' => write!(line, "{{t}}{}{}", random.u8(..20), ["", ":dq"][random.usize(..2)]),
            '#' => write!(line, "{}", random.u8(..6)),
            other => line.write_char(other),
        }
        .unwrap();
    }
    line
}

/// One command, a transaction or a script.
fn generate_batch(random: &mut Rng) -> Vec<String> {
    let lines: Vec<_> = (0..random.usize(1..8)).map(|_| generate_command(random)).collect();
    match random.u8(..4) {
        0 => [vec!["MULTI".into()], lines, vec!["EXEC".into()]].concat(),
        1 => {
            let call = |line: &String| format!("redis.pcall('{}')", line.replace(' ', "', '"));
            let calls: Vec<_> = lines.iter().map(call).collect();
            vec![format!("EVAL \"return {{{}}}\" 0", calls.join(", "))]
        }
        _ => lines,
    }
}

fn start_pair() -> [Server; 2] {
    [Server::builder().without_module(), Server::builder()]
        .map(|server| server.config("slowlog-max-len 0").config("latency-tracking no").start())
}

#[test]
fn replies_and_data_are_the_same() {
    let servers = start_pair();
    let mut connections = servers.each_ref().map(Server::conn);
    for seed in 0..4 {
        let mut random = Rng::with_seed(seed);
        for line in (0..1000).flat_map(|_| generate_batch(&mut random)) {
            let [expected, reply] = connections.each_mut().map(|c| {
                c.send(&line);
                c.receive()
            });
            assert_eq!(reply, expected, "seed {seed}: {line}");
        }
        wait_for_maintenance(&servers[1]);
        assert_eq!(connections[1].digest(), connections[0].digest(), "seed {seed}");
    }
}

/// Creates 60,000 keys, and removes each by `removal`. Returns the growth of `used_memory`.
fn measure_growth(server: &Server, removal: &str, is_atomic: bool) -> i64 {
    let get_used_memory = |c: &mut Conn| c.info::<i64>("used_memory");
    let (mut c, mut pipeline) = (server.conn(), redis::pipe());
    let before = get_used_memory(&mut c);
    for index in 0..60_000 {
        pipeline.zadd(index, "m", 1);
        pipeline.add_command(command(&removal.replace('$', &index.to_string())));
    }
    if is_atomic {
        pipeline.atomic();
    }
    pipeline.exec(&mut server.conn().0).unwrap();
    wait_until("all keys are gone", || c.get::<u64>("DBSIZE") <= 1 && server.clients() == 1);
    c.run("FLUSHALL");
    get_used_memory(&mut c) - before
}

#[test]
fn memory_is_about_the_same() {
    let _guard = heavy();
    let servers = start_pair();
    for removal in ["DEL $", "ZREM $ m", "PEXPIRE $ 1", "RENAME $ last"] {
        for is_atomic in [false, true] {
            let [expected, growth] =
                servers.each_ref().map(|server| measure_growth(server, removal, is_atomic));
            assert!(growth < expected + 300_000, "{removal}: {growth} bytes, not {expected}");
        }
    }
}

#[test]
fn eviction_removes_the_same_number_of_keys() {
    let _guard = heavy();
    let [expected, key_count] = start_pair().map(|server| {
        let (mut c, mut random) = (server.conn(), Rng::with_seed(1));
        let limit = c.info::<u64>("used_memory") + (4 << 20);
        c.run(format!("CONFIG SET maxmemory-policy allkeys-random maxmemory {limit}"));
        for _ in 0..1500 {
            let mut pipeline = redis::pipe();
            for _ in 0..100 {
                let key = random.u32(..);
                match random.u8(..3) {
                    0 => pipeline.set(key, 1),
                    1 => pipeline.zadd(key, "m", 1),
                    _ => pipeline.hset(key, "m", 1),
                };
            }
            pipeline.exec(&mut c.0).unwrap();
        }
        c.get::<u64>("DBSIZE")
    });
    assert!(key_count > expected * 9 / 10, "{key_count} keys, and {expected} without the module");
}
