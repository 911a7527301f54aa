//! The options of `comte query` that name data on the server.

use anyhow::{Result, ensure};

#[derive(clap::Args)]
#[command(next_help_heading = "Stored data")]
pub struct StoredArgs {
    /// Run on the inputs or results that are stored under this name, followed by INPUT. It may be repeated
    #[arg(long, value_name = "NAME")]
    pub stored: Vec<String>,
    /// Store the results under this name, and do not fetch them. It may be one of --stored, as for a running total
    #[arg(long, value_name = "NAME", group = "action", conflicts_with = "output")]
    into: Option<String>,
    /// Store INPUT's one sample under this name, and run nothing
    #[arg(long, value_name = "NAME", group = "action", conflicts_with_all = ["stored", "output"])]
    upload: Option<String>,
    /// Fetch and decrypt the results that are stored under this name
    #[arg(long, value_name = "NAME", group = "action", conflicts_with_all = ["input", "stored"])]
    download: Option<String>,
    /// Delete what is stored under this name
    #[arg(long, value_name = "NAME", group = "action", conflicts_with_all = ["input", "stored", "output"])]
    delete: Option<String>,
    /// List the names of all that is stored under these keys
    #[arg(long, group = "action", conflicts_with_all = ["input", "stored", "output"])]
    list: bool,
}

/// What a query does.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    Run,
    RunInto(&'a str),
    Upload(&'a str),
    Download(&'a str),
    Delete(&'a str),
    List,
}

impl StoredArgs {
    pub fn action(&self) -> Action<'_> {
        let given = [
            self.into.as_deref().map(Action::RunInto),
            self.upload.as_deref().map(Action::Upload),
            self.download.as_deref().map(Action::Download),
            self.delete.as_deref().map(Action::Delete),
            self.list.then_some(Action::List),
        ];
        given.into_iter().flatten().next().unwrap_or(Action::Run)
    }

    /// Whether it is about data that is stored already, which new keys would not find.
    pub fn needs_earlier_keys(&self) -> bool {
        !self.stored.is_empty() || matches!(self.action(), Action::Download(_) | Action::Delete(_) | Action::List)
    }

    /// Refuses samples that would replace one another under one name.
    pub fn check_samples(&self, count: usize) -> Result<()> {
        let (Action::RunInto(name) | Action::Upload(name)) = self.action() else { return Ok(()) };
        ensure!(
            count <= 1 || self.stored.iter().any(|stored| stored == name),
            "the input has {count} samples, and each would replace the last under {name:?}; give one, or --limit 1"
        );
        Ok(())
    }
}
