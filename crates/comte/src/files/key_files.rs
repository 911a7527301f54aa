//! A program's keys between a client, a file and a device, never all on the host at once.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use comte_ckks::jobs::in_parallel;
use comte_ckks::keys::{DeviceKeys, KeySetId, KeySpec, SwitchingKey, check_memory};

use super::keys::{KeyList, are_master_keys, read_key, stored_bytes, write_key};
use super::stream::unreadable;
use super::{KeyId, NewFile, Reader, Writer, disk};
use crate::ckks::EvaluationKeys;
use crate::program::no_room;
use crate::{Client, ClientSpec, Device, Encrypted, Error, ErrorKind, Result};

impl Client {
    /// Makes the evaluation keys and writes them to a file, holding one key at a time.
    pub fn save_evaluation_keys(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_keys(&self.spec.inner.keys, path.as_ref())
    }

    /// The same to a stream, telling `progress` the keys written and their total.
    pub fn write_evaluation_keys(&self, mut sink: impl Write, progress: &mut dyn FnMut(usize, usize)) -> Result<()> {
        self.write_keys(&self.spec.inner.keys, &mut sink, progress)
    }

    /// Makes [master keys](Self::master_keys) and writes them to a file, holding one key at a time.
    pub fn save_master_keys(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_keys(&self.spec.master_key_specs()?, path.as_ref())
    }

    /// The same to a stream, telling `progress` the keys written and their total.
    pub fn write_master_keys(&self, mut sink: impl Write, progress: &mut dyn FnMut(usize, usize)) -> Result<()> {
        self.write_keys(&self.spec.master_key_specs()?, &mut sink, progress)
    }

    fn save_keys(&self, specs: &[KeySpec], path: &Path) -> Result<()> {
        let mut file = NewFile::create(path, false, false)?;
        self.write_keys(specs, &mut file, &mut |_, _| ())?;
        file.commit()
    }

    fn write_keys(
        &self,
        specs: &[KeySpec],
        sink: &mut dyn Write,
        progress: &mut dyn FnMut(usize, usize),
    ) -> Result<()> {
        self.spec.parameters().warn_if_insecure();
        let list = KeyList { key_set: self.key.0.key_set(), ..self.spec.key_list(specs) };
        let maker = self.key.0.key_maker()?;
        let mut writer = Writer::start(sink, &list.preamble())?;
        for (index, spec) in specs.iter().enumerate() {
            write_key(&mut writer, &maker.make(spec)?)?;
            progress(index + 1, specs.len());
        }
        writer.finish().map(drop)
    }
}

impl ClientSpec {
    /// Some keys under its parameters, of no set in particular.
    pub(super) fn key_list(&self, specs: &[KeySpec]) -> KeyList {
        KeyList { parameters: self.parameters.clone(), key_set: KeySetId([0; 16]), specs: specs.to_vec() }
    }

    /// Refuses keys that neither hold all that the program needs nor can give it.
    pub(crate) fn check_keys(&self, parameters: &comte_ckks::Parameters, specs: &[KeySpec]) -> Result<()> {
        let message = match (are_master_keys(specs), *parameters == *self.parameters) {
            (true, true) => return if self.can_derive_under(parameters) { Ok(()) } else { Err(no_room()) },
            (false, true) if self.inner.keys.iter().all(|spec| specs.contains(spec)) => return Ok(()),
            (false, _) => "the evaluation keys were made for another model; make them from this one's client part",
            (true, false) => {
                "the master keys were made for other parameters; make them from this model's client part, or compile \
                 it under their parameters"
            }
        };
        Err(Error::new(ErrorKind::Keys, message))
    }

    /// Reads as far as the first key.
    pub(super) fn read_key_list(&self, reader: &mut Reader) -> Result<KeyList> {
        let list = KeyList::read(reader)?;
        self.check_keys(&list.parameters, &list.specs).map(|()| list)
    }

    /// Checks that a file lists the keys that the program needs, and that `inputs` were encrypted for them. Only its
    /// start is read.
    pub fn check_key_file(&self, path: &Path, inputs: Option<&Encrypted>) -> Result<()> {
        let list =
            disk::open(path).and_then(|mut reader| self.read_key_list(&mut reader)).map_err(|e| e.about(path))?;
        if inputs.is_some_and(|inputs| inputs.ciphertexts[0].key_set() != list.key_set) {
            return Err(Error::from(comte_ckks::Error::KeySet("the input")).about(path));
        }
        Ok(())
    }

    /// Expands or derives the program's keys on a device.
    pub(crate) fn upload_keys(&self, keys: &EvaluationKeys, device: &Device) -> Result<Arc<DeviceKeys>> {
        self.check_keys(&keys.0.parameters, &keys.specs())?;
        let uploaded = keys.0.upload(&*device.backend)?;
        if keys.is_master() {
            return device.derive_keys(keys.identify()?.0, &uploaded, &self.inner.keys);
        }
        Ok(Arc::new(uploaded))
    }

    /// The same from a file, of which the host holds a few keys at a time.
    pub(crate) fn stream_keys(&self, path: &Path, device: &Device) -> Result<Arc<DeviceKeys>> {
        self.read_keys(&File::open(path).map_err(unreadable).map_err(|error| error.about(path))?, device)
            .map_err(|error| error.about(path))
    }

    /// Every key comes through one handle, so a file that is replaced meanwhile cannot mix two sets of keys.
    fn read_keys(&self, file: &File, device: &Device) -> Result<Arc<DeviceKeys>> {
        let length = disk::length(file)?;
        let mut reader = Reader::start(file, length)?;
        let list = self.read_key_list(&mut reader)?;
        let is_master = are_master_keys(&list.specs);
        let wanted = if is_master { &list.specs } else { &self.inner.keys };
        check_memory(&*device.backend, 2 * stored_bytes(&list.parameters, wanted))?;

        let upload = |key: SwitchingKey| {
            wanted.contains(key.spec()).then(|| key.upload(&list.parameters, &*device.backend)).transpose()
        };
        let read = |reader: &mut Reader, spec| {
            let buffer = upload(read_key(reader, &list.parameters, spec)?)?;
            Ok::<_, Error>((buffer, KeyId::of(reader)))
        };
        let header = reader.header;
        let outcomes = match length {
            Some(_) => in_parallel(list.specs.len(), |index| {
                let start = stored_bytes(&list.parameters, &list.specs[..index]);
                read(&mut Reader::within_data(file, header, start)?, &list.specs[index])
            }),
            // A pipe can only be read in order.
            None => list.specs.iter().map(|spec| read(&mut reader, spec)).collect(),
        }?;

        let mut keys = DeviceKeys::new(list.parameters.clone(), list.key_set);
        for (spec, (buffer, _)) in list.specs.iter().zip(&outcomes) {
            buffer.iter().for_each(|buffer| keys.insert(spec.clone(), buffer.clone()));
        }
        match outcomes.last() {
            Some(&(_, id)) if is_master => device.derive_keys(id, &keys, &self.inner.keys),
            _ => Ok(Arc::new(keys)),
        }
    }
}
