//! A limited number of places, of which no client can keep another from its share.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};

use axum::http::StatusCode;

use crate::refusal::{Answer, Refusal};
use crate::{Client, lock};

/// The places that each client holds, by its name. One that holds none is not listed.
type Held = Arc<Mutex<HashMap<Option<String>, usize>>>;

pub struct Places {
    capacity: usize,
    held: Held,
}

/// It is given up when dropped.
pub struct Place {
    held: Held,
    client: Option<String>,
}

impl Places {
    pub fn new(capacity: NonZeroUsize) -> Self {
        Self { capacity: capacity.get(), held: Held::default() }
    }

    pub fn taken(&self) -> usize {
        lock(&self.held).values().sum()
    }

    /// Anyone may take a free place. When none is free, a client with less than an equal share still gets one, and
    /// those with more are refused until the total is back within the capacity.
    pub fn take(&self, client: &Client) -> Answer<Place> {
        let mut held = lock(&self.held);
        let own = held.get(&client.name).copied().unwrap_or(0);
        let clients = held.len() + usize::from(own == 0);
        let share = (self.capacity / clients).max(1);
        if held.values().sum::<usize>() >= self.capacity && own >= share {
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, "the server's queue is full; try again shortly"));
        }
        held.insert(client.name.clone(), own + 1);
        Ok(Place { held: self.held.clone(), client: client.name.clone() })
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut held = lock(&self.held);
        if let Some(count @ 2..) = held.remove(&self.client) {
            held.insert(self.client.take(), count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(places: &Places, name: &str) -> Vec<Place> {
        let client = Client { name: Some(name.into()), quota: None };
        std::iter::from_fn(|| places.take(&client).ok()).collect()
    }

    #[test]
    fn a_client_that_has_filled_the_queue_keeps_nobody_out_and_then_shrinks_to_its_share() {
        let places = Places::new(NonZeroUsize::new(6).unwrap());
        let mut first = take_all(&places, "first");
        let second = take_all(&places, "second");
        assert_eq!([first.len(), second.len()], [6, 3]);
        first.truncate(3);
        assert!(take_all(&places, "first").is_empty());
        drop(second);
        assert_eq!(take_all(&places, "first").len(), 3);
        drop(first);
        assert_eq!(places.taken(), 0);
    }
}
