//! A client of the library's, with its keys on a server.

use comte::{Client, Encrypted, KeyId, Remote};

use super::{assert_close, expected, sample};

pub struct Visitor {
    pub remote: Remote,
    pub client: Client,
    pub keys: KeyId,
}

impl Visitor {
    pub fn join(remote: Remote) -> Self {
        let client = Client::new(remote.client_spec()).unwrap();
        let keys = remote.upload_keys(&client.evaluation_keys().unwrap()).unwrap();
        Self { remote, client, keys }
    }

    /// The sample of a seed.
    pub fn encrypt(&self, seed: u64) -> Encrypted {
        self.client.encrypt(&sample(values(seed))).unwrap()
    }

    /// They are what the model of this weight gives for the sample of this seed.
    #[track_caller]
    pub fn assert_results(&self, results: &Encrypted, weight: f64, seed: u64) {
        assert_close(self.client.decrypt(results).unwrap()[0].data(), &expected(weight, values(seed)), 1e-3);
    }

    #[track_caller]
    pub fn check(&self, weight: f64, seed: u64) {
        self.assert_results(&self.remote.run(&self.keys, &self.encrypt(seed)).unwrap(), weight, seed);
    }
}

fn values(seed: u64) -> [f64; 4] {
    let mut random = fastrand::Rng::with_seed(seed);
    std::array::from_fn(|_| 2.0 * random.f64() - 1.0)
}

/// It failed, with an error of this kind that holds these words.
#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(outcome: comte::Result<T>, kind: comte::ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
