//! Which waiting request goes to which device next.
//!
//! Clients share the devices' time by start-time fair queueing (Goyal, Vin and Cheng, 1996). Each request is given a
//! start on a virtual clock: now, or when its client's previous request ends, if that is later. The earliest start goes
//! first, so a client with a long backlog delays a newcomer by no more than the requests that are already running.

use std::collections::HashMap;

/// While one request of a device is evaluated, the other's keys and inputs are moved there.
const REQUESTS_A_DEVICE: usize = 2;
/// Moving keys to a device takes as long as several evaluations. A request that needs it starts this many of its own
/// evaluations later, so that those whose keys are in place go first, but not for ever.
const COLD_DELAY: f64 = 8.0;

/// What the schedule needs to know of a request.
pub trait Task {
    /// Requests with equal keys can run together.
    type Keys: Clone + PartialEq;

    fn keys(&self) -> &Self::Keys;
    fn client(&self) -> Option<&str>;
    /// Its time on a device, in any unit.
    fn cost(&self) -> f64;
}

/// How a device would do for a request that it can run.
#[derive(Clone, Copy)]
pub struct Fit {
    pub has_keys: bool,
    /// How many such requests it runs together: this many, or one.
    pub batch: usize,
}

/// Work that a device has been given, until it is passed to [`Schedule::finish`].
#[derive(Clone, PartialEq)]
pub struct Assignment<K> {
    pub device: usize,
    keys: K,
    loads_keys: bool,
    is_batch: bool,
}

struct Waiting<T> {
    start: f64,
    task: T,
}

pub struct Schedule<T: Task> {
    /// In the order of arrival.
    waiting: Vec<Waiting<T>>,
    running: Vec<Assignment<T::Keys>>,
    /// How often each device has been sent keys.
    loads: Vec<u64>,
    now: f64,
    /// When each client's last request ends.
    ends: HashMap<Option<String>, f64>,
}

impl<T: Task> Schedule<T> {
    pub fn new(devices: usize) -> Self {
        Self { waiting: Vec::new(), running: Vec::new(), loads: vec![0; devices], now: 0.0, ends: HashMap::new() }
    }

    pub fn add(&mut self, task: T) {
        let end = self.ends.entry(task.client().map(str::to_owned)).or_default();
        let start = end.max(self.now);
        *end = start + task.cost();
        self.waiting.push(Waiting { start, task });
    }

    /// Takes out the waiting requests that meet a condition.
    pub fn remove_if(&mut self, condition: impl Fn(&T) -> bool) -> Vec<T> {
        self.waiting.extract_if(.., |waiting| condition(&waiting.task)).map(|waiting| waiting.task).collect()
    }

    pub fn is_idle(&self, device: usize) -> bool {
        self.assignments(device).next().is_none()
    }

    /// The next work for a device that has room, if there is any. `fit` is `None` where a device cannot run a request.
    pub fn next(&mut self, fit: impl Fn(&T, usize) -> Option<Fit>) -> Option<(Assignment<T::Keys>, Vec<T>)> {
        let devices = (0..self.loads.len()).filter(|&device| self.assignments(device).count() < REQUESTS_A_DEVICE);
        let pairs = devices.flat_map(|device| self.waiting.iter().map(move |waiting| (waiting, device)));
        let options = pairs.filter_map(|(waiting, device)| {
            let fit = fit(&waiting.task, device)?;
            let assignment = self.assignment(&waiting.task, device, fit)?;
            let delay = if assignment.loads_keys { COLD_DELAY * waiting.task.cost() } else { 0.0 };
            let rank = (waiting.start + delay, self.assignments(device).count(), self.loads[device]);
            Some((rank, assignment, fit.batch))
        });
        let (_, assignment, batch) = options.reduce(|best, other| if other.0 < best.0 { other } else { best })?;

        // The requests of one key set are of one client, so they wait in the order of their starts.
        let chosen = self.waiting.extract_if(.., |waiting| *waiting.task.keys() == assignment.keys);
        let chosen: Vec<_> = chosen.take(if assignment.is_batch { batch } else { 1 }).collect();
        self.now = self.now.max(chosen[0].start);
        self.loads[assignment.device] += u64::from(assignment.loads_keys);
        self.running.push(assignment.clone());
        Some((assignment, chosen.into_iter().map(|waiting| waiting.task).collect()))
    }

    pub fn finish(&mut self, assignment: &Assignment<T::Keys>) {
        if let Some(index) = self.running.iter().position(|running| running == assignment) {
            self.running.swap_remove(index);
        }
    }

    /// How a request would run on a device, unless it had better wait.
    fn assignment(&self, task: &T, device: usize, fit: Fit) -> Option<Assignment<T::Keys>> {
        let alike = self.waiting.iter().filter(|waiting| waiting.task.keys() == task.keys());
        let is_batch = fit.batch > 1 && alike.count() >= fit.batch;
        // A device loads one key set at a time, which leaves its other place to the requests that can run at once.
        let waits_for_load = !fit.has_keys && self.assignments(device).any(|running| running.loads_keys);
        // Behind a batch of the same keys there is time for the next one to fill.
        let waits_for_batch =
            !is_batch && self.assignments(device).any(|running| running.is_batch && running.keys == *task.keys());
        let assignment = || Assignment { device, keys: task.keys().clone(), loads_keys: !fit.has_keys, is_batch };
        (!waits_for_load && !waits_for_batch).then(assignment)
    }

    fn assignments(&self, device: usize) -> impl Iterator<Item = &Assignment<T::Keys>> {
        self.running.iter().filter(move |assignment| assignment.device == device)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Its client, which has one key set, and its cost.
    struct Request(&'static str, f64);

    impl Task for Request {
        type Keys = &'static str;

        fn keys(&self) -> &Self::Keys {
            &self.0
        }

        fn client(&self) -> Option<&str> {
            Some(self.0)
        }

        fn cost(&self) -> f64 {
            self.1
        }
    }

    const READY: Fit = Fit { has_keys: true, batch: 1 };

    fn with(devices: usize, requests: &[(&'static str, f64, usize)]) -> Schedule<Request> {
        let mut schedule = Schedule::new(devices);
        for &(client, cost, count) in requests {
            (0..count).for_each(|_| schedule.add(Request(client, cost)));
        }
        schedule
    }

    /// The clients in the order in which they run, when each assignment ends before the next starts.
    fn order(mut schedule: Schedule<Request>, fit: impl Fn(&Request, usize) -> Option<Fit>) -> String {
        let mut order = String::new();
        while let Some((assignment, requests)) = schedule.next(&fit) {
            order.extend(requests.iter().map(|request| request.0));
            schedule.finish(&assignment);
        }
        order
    }

    #[test]
    fn clients_get_equal_time_whatever_their_backlogs() {
        assert_eq!(order(with(1, &[("a", 1.0, 5), ("b", 1.0, 2)]), |_, _| Some(READY)), "ababaaa");
        assert_eq!(order(with(1, &[("a", 3.0, 3), ("b", 1.0, 6)]), |_, _| Some(READY)), "abbbabbba");
    }

    #[test]
    fn a_request_without_its_keys_in_place_lets_only_a_few_others_pass() {
        let fit = |request: &Request, _| Some(Fit { has_keys: request.0 == "a", ..READY });
        assert_eq!(order(with(1, &[("b", 1.0, 1), ("a", 1.0, 12)]), fit), "aaaaaaaabaaaa");
    }

    #[test]
    fn requests_go_to_their_keys_and_spill_over_to_the_other_devices() {
        let mut schedule = with(3, &[("a", 1.0, 6)]);
        let fit = |_: &Request, device| (device != 0).then_some(Fit { has_keys: device == 2, ..READY });
        let devices: Vec<usize> = std::iter::from_fn(|| schedule.next(fit)).map(|next| next.0.device).collect();
        assert_eq!(devices, [2, 2, 1]);
    }

    #[test]
    fn requests_run_in_full_batches_or_alone_and_gather_behind_a_batch() {
        let mut schedule = with(1, &[("a", 1.0, 7)]);
        let fit = |_: &Request, _| Some(Fit { batch: 4, ..READY });
        let (first, requests) = schedule.next(fit).unwrap();
        assert_eq!(requests.len(), 4);
        assert!(schedule.next(fit).is_none());
        schedule.finish(&first);
        assert_eq!(schedule.next(fit).unwrap().1.len(), 1);
    }
}
