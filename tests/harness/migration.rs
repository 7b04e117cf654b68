use crate::Server;

/// One slot on its way between two nodes, key by key.
pub struct Migration<'a> {
    from: &'a Server,
    to: &'a Server,
    slot: u16,
}

fn id(node: &Server) -> String {
    node.conn().get("CLUSTER MYID")
}

impl<'a> Migration<'a> {
    /// Starts to move the slot of `key`.
    pub fn begin(from: &'a Server, to: &'a Server, key: &str) -> Self {
        let slot = from.conn().get(format!("CLUSTER KEYSLOT {key}"));
        to.conn().run(format!("CLUSTER SETSLOT {slot} IMPORTING {}", id(from)));
        from.conn().run(format!("CLUSTER SETSLOT {slot} MIGRATING {}", id(to)));
        Self { from, to, slot }
    }

    pub fn migrate(&self, key: &str) {
        self.from.conn().expect(format!("MIGRATE 127.0.0.1 {} {key} 0 9000", self.to.port()), "OK");
    }

    /// Moves whatever keys the slot has.
    pub fn migrate_all(&self) {
        let mut conn = self.from.conn();
        while let keys @ [_, ..] =
            &conn.get::<Vec<String>>(format!("CLUSTER GETKEYSINSLOT {} 10", self.slot))[..]
        {
            conn.run(format!(
                "MIGRATE 127.0.0.1 {} '' 0 9000 KEYS {}",
                self.to.port(),
                keys.join(" ")
            ));
        }
    }

    pub fn end(self) {
        for node in [self.to, self.from] {
            node.conn().run(format!("CLUSTER SETSLOT {} NODE {}", self.slot, id(self.to)));
        }
    }
}
