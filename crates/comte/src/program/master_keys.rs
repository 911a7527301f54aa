//! Master keys: how a client makes them, and how a device keeps what it derives from them.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use comte_ckks::keys::{DeviceKeys, KeySpec};

use super::{Client, ClientSpec};
use crate::ckks::EvaluationKeys;
use crate::files::{self, KeyId};
use crate::{Device, Error, ErrorKind, Result};

impl Client {
    /// Makes a few keys from which a server derives those of any program under the same
    /// [parameters](super::Options::parameters). A server takes them wherever it takes evaluation keys.
    ///
    /// It fails if the program was compiled without [room for them](super::Options::master_keys).
    pub fn master_keys(&self) -> Result<EvaluationKeys> {
        self.spec.parameters().warn_if_insecure();
        let mut keys = self.key.0.evaluation_keys(&self.spec.master_key_specs()?)?;
        // A secret key's own copy of the parameters may not know of the room.
        keys.parameters = self.spec.parameters.clone();
        Ok(EvaluationKeys(keys))
    }
}

impl ClientSpec {
    /// The size of one client's master keys as stored, if the program leaves room for them.
    pub fn master_key_bytes(&self) -> Option<u64> {
        self.master_key_specs().ok().map(|specs| files::stored_bytes(&self.parameters, &specs))
    }

    pub(crate) fn master_key_specs(&self) -> Result<Vec<KeySpec>> {
        self.parameters.master_keys().filter(|_| self.can_derive_under(&self.parameters)).ok_or_else(no_room)
    }

    /// Whether master keys that were made under these parameters give all of its keys.
    pub(crate) fn can_derive_under(&self, parameters: &comte_ckks::Parameters) -> bool {
        self.inner.keys.iter().all(|key| parameters.can_derive(key))
    }
}

pub(crate) fn no_room() -> Error {
    let message = "the program was compiled without room for master keys; make its evaluation keys, or compile it with \
                   the option master_keys";
    Error::new(ErrorKind::Keys, message)
}

/// The keys that one device has derived, for as long as any server holds them.
///
/// They are found by the checksum of their master keys, and not by their key set. Master keys that were made at another
/// time have another sparse secret, and bootstrapping keys from the two would give garbage together.
#[derive(Default)]
pub(crate) struct DerivedKeys(Mutex<Vec<(KeyId, Weak<DeviceKeys>)>>);

impl Device {
    /// The keys `wanted`, from master keys on this device. Those that other servers hold are shared.
    pub(crate) fn derive_keys(&self, id: KeyId, masters: &DeviceKeys, wanted: &[KeySpec]) -> Result<Arc<DeviceKeys>> {
        let known = || self.derived.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut keys = DeviceKeys::new(masters.parameters().clone(), masters.key_set());
        for other in known().iter().filter(|(other, _)| *other == id).filter_map(|(_, keys)| keys.upgrade()) {
            keys.share(&other, wanted);
        }
        keys.derive(masters, wanted, &*self.backend)?;
        let keys = Arc::new(keys);
        let mut known = known();
        known.retain(|(_, keys)| keys.strong_count() > 0);
        known.push((id, Arc::downgrade(&keys)));
        Ok(keys)
    }
}
