//! `comte keygen`, and the folder of keys that it fills.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use comte::ckks::SecretKey;
use comte::{Client, ClientSpec, ErrorKind, NewFile, Stored};

use super::LimitArgs;
use crate::show;

#[derive(clap::Args)]
pub struct Args {
    /// The model's client part
    client_part: PathBuf,
    /// The folder for secret.key, public.key and eval.keys
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Write master.keys in place of eval.keys. They serve every model that is compiled under the same parameters
    #[arg(long)]
    master: bool,
    /// Keep the secret key that is there, and add the server's keys for this model. No file is replaced
    #[arg(long, conflicts_with = "force")]
    keep_secret: bool,
    /// Replace a secret key that is there. Whatever it encrypts can then never be decrypted
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    limits: LimitArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let spec = super::client_part(&args.client_part, &args.limits)?;
    let folder = KeyFolder::new(&args.output);
    let kind = if args.master { ServerKeys::Master } else { ServerKeys::Evaluation };
    ensure!(
        kind.bytes(&spec).is_some(),
        "the model was compiled without room for master keys; leave --master out, or compile it with --master-keys"
    );
    if args.keep_secret {
        return folder.add(&client(&spec, &folder.secret)?, kind).map(drop);
    }
    ensure!(
        args.force || folder.secret.symlink_metadata().is_err(),
        "{} exists; use another folder, --keep-secret to make new keys from it, or --force to lose that key for good",
        folder.secret.display()
    );
    folder.generate(&spec, kind, args.force).map(drop)
}

/// What a client gives a server.
#[derive(Clone, Copy, PartialEq)]
enum ServerKeys {
    Evaluation,
    Master,
}

impl ServerKeys {
    const ALL: [Self; 2] = [Self::Master, Self::Evaluation];

    fn smaller(spec: &ClientSpec) -> Self {
        if spec.master_key_bytes().is_some_and(|bytes| bytes < spec.key_bytes()) {
            Self::Master
        } else {
            Self::Evaluation
        }
    }

    fn file_name(self) -> &'static str {
        match self {
            Self::Evaluation => "eval.keys",
            Self::Master => "master.keys",
        }
    }

    fn bytes(self, spec: &ClientSpec) -> Option<u64> {
        match self {
            Self::Evaluation => Some(spec.key_bytes()),
            Self::Master => spec.master_key_bytes(),
        }
    }

    fn describe(self, spec: &ClientSpec, file: &Path) -> String {
        let name = file.file_name().unwrap_or_default().display();
        format!("{name} ({}, for the server)", show::bytes(self.bytes(spec).unwrap_or(0)))
    }
}

/// One client's key files.
pub struct KeyFolder {
    folder: PathBuf,
    secret: PathBuf,
    public: PathBuf,
}

impl KeyFolder {
    pub fn new(folder: &Path) -> Self {
        let [secret, public] = ["secret.key", "public.key"].map(|name| folder.join(name));
        Self { folder: folder.to_owned(), secret, public }
    }

    /// The client whose keys are here. If there are none, they are made.
    pub fn open_or_generate(&self, spec: &ClientSpec) -> Result<Client> {
        if self.secret.symlink_metadata().is_ok() {
            return client(spec, &self.secret);
        }
        ensure!(
            self.server_files().is_empty(),
            "{} holds evaluation keys without their secret key; restore it, or use another folder",
            self.folder.display()
        );
        self.generate(spec, ServerKeys::smaller(spec), false)
    }

    /// The files here whose keys serve a model, master keys first.
    pub fn files_for(&self, spec: &ClientSpec) -> Result<Vec<PathBuf>> {
        let serving = self.server_files().into_iter().filter_map(|path| match spec.check_key_file(&path, None) {
            Err(error) if error.kind() == ErrorKind::Keys => None,
            checked => Some(checked.map(|()| path)),
        });
        Ok(serving.collect::<comte::Result<_>>()?)
    }

    /// Makes the smaller kind of keys for a server, and returns their file.
    pub fn add_smaller(&self, client: &Client) -> Result<PathBuf> {
        let has_master = self.path(ServerKeys::Master).exists();
        self.add(client, if has_master { ServerKeys::Evaluation } else { ServerKeys::smaller(client.spec()) })
    }

    fn path(&self, kind: ServerKeys) -> PathBuf {
        self.folder.join(kind.file_name())
    }

    /// Evaluation keys for models that `eval.keys` does not serve are in `eval-2.keys`, `eval-3.keys` and so on.
    fn further_file(&self, index: usize) -> PathBuf {
        self.folder.join(format!("eval-{}.keys", index + 2))
    }

    fn further_files(&self) -> impl Iterator<Item = PathBuf> {
        (0..).map(|index| self.further_file(index)).take_while(|path| path.exists())
    }

    /// All that it holds for servers, master keys first.
    fn server_files(&self) -> Vec<PathBuf> {
        let first = ServerKeys::ALL.into_iter().map(|kind| self.path(kind)).filter(|path| path.exists());
        first.chain(self.further_files()).collect()
    }

    /// No file is replaced, since a server may hold data under its keys.
    fn add(&self, client: &Client, kind: ServerKeys) -> Result<PathBuf> {
        let mut path = self.path(kind);
        if path.exists() {
            ensure!(
                kind == ServerKeys::Evaluation,
                "{} exists, and serves every model under its parameters; use it. If you remove it, data that a server \
                 stores under it can no longer be named",
                path.display()
            );
            path = self.further_file(self.further_files().count());
        }
        server_file(client, kind, &path)?.commit()?;
        show::note(format!("wrote to {}: {}", self.folder.display(), kind.describe(client.spec(), &path)));
        Ok(path)
    }

    fn generate(&self, spec: &ClientSpec, kind: ServerKeys, force: bool) -> Result<Client> {
        let unmade = |error| anyhow!("cannot make {}: {error}; give another folder", self.folder.display());
        let is_new = !self.folder.exists();
        fs::create_dir_all(&self.folder).map_err(unmade)?;
        let client = Client::new(spec)?;
        self.write(&client, kind, force).inspect_err(|_| _ = is_new && fs::remove_dir(&self.folder).is_ok())?;
        let folder = self.folder.display();
        let server_keys = kind.describe(spec, &self.path(kind));
        show::note(format!("wrote to {folder}: secret.key (keep it private), public.key, {server_keys}"));
        Ok(client)
    }

    fn write(&self, client: &Client, kind: ServerKeys, force: bool) -> Result<()> {
        let mut secret = NewFile::create(&self.secret, true, force)?;
        let mut public = NewFile::create(&self.public, false, false)?;
        client.secret_key().write_to(&mut secret)?;
        client.secret_key().public_key()?.write_to(&mut public)?;
        super::commit_together([secret, public, server_file(client, kind, &self.path(kind))?])?;
        // The other files belong to the secret key that has just been replaced.
        self.server_files().into_iter().filter(|path| force && *path != self.path(kind)).try_for_each(|path| {
            fs::remove_file(&path).map_err(|error| anyhow!("cannot remove {}: {error}; remove it", path.display()))
        })
    }
}

fn server_file(client: &Client, kind: ServerKeys, path: &Path) -> Result<NewFile> {
    let mut file = NewFile::create(path, false, false)?;
    let bar = show::progress("making keys", Some(1));
    let mut progress = |done, total| {
        bar.set_length(total as u64);
        bar.set_position(done as u64);
    };
    match kind {
        ServerKeys::Evaluation => client.write_evaluation_keys(&mut file, &mut progress),
        ServerKeys::Master => client.write_master_keys(&mut file, &mut progress),
    }?;
    Ok(file)
}

/// The client with the secret key in a file.
pub fn client(spec: &ClientSpec, secret: &Path) -> Result<Client> {
    Client::with_key(spec, SecretKey::load(secret)?).with_context(|| secret.display().to_string())
}
