use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tokio::sync::OnceCell;

/// What Redis answered, or why it did not.
pub type Answer<V> = Result<Arc<V>, Arc<redis_dq::Error>>;

type Slot<V> = Arc<OnceCell<(Instant, Answer<V>)>>;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

/// Answers that are shared for a while. Those who ask while one is on its way wait for that one.
pub struct Cache<K, V> {
    lifetime: Duration,
    slots: Mutex<HashMap<K, Slot<V>>>,
}

impl<K: Eq + Hash, V> Cache<K, V> {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, slots: Mutex::default() }
    }

    pub async fn get(&self, key: K, read: impl Future<Output = redis_dq::Result<V>>) -> Answer<V> {
        let slot = {
            let mut slots = lock(&self.slots);
            slots.retain(|_, slot| match slot.get() {
                Some((time, answer)) => answer.is_ok() && time.elapsed() < self.lifetime,
                None => Arc::strong_count(slot) > 1,
            });
            slots.entry(key).or_default().clone()
        };
        let fill = async || {
            let answer = read.await.map(Arc::new).map_err(Arc::new);
            (Instant::now(), answer)
        };
        slot.get_or_init(fill).await.1.clone()
    }

    pub fn clear(&self) {
        lock(&self.slots).clear();
    }
}
