//! `comte compile`: a model as a program for the server, and the part of it that clients need.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use comte::{NewFile, Stored};

use crate::input::InputArgs;
use crate::links::LinkArgs;
use crate::model::ModelArgs;
use crate::{output, show};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    model: ModelArgs,
    /// Where to write the compiled model. The client part goes beside it, with the extension .client
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Print what was decided for each layer, with its share of the time, the memory and the error
    #[arg(long)]
    explain: bool,
    /// The numbers in the samples' file, or in a tensor of the model
    #[arg(long, value_name = "N", default_value_t = InputArgs::default().max_elements, help_heading = "Limits")]
    max_elements: usize,
    #[command(flatten)]
    links: LinkArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let paths = [args.output.clone(), args.output.with_extension("client")];
    let [model, client] = paths.each_ref().map(|path| path.display());
    ensure!(paths[0] != paths[1], "{client} is the name of the client part; give -o a name that ends in .comte");
    let sources: Vec<_> = args.model.files().into_iter().chain(args.links.files()).collect();
    paths.iter().try_for_each(|path| output::check_path(path, &sources))?;
    let mut loaded = args.model.load(&InputArgs { max_elements: args.max_elements, ..InputArgs::default() })?;
    loaded.options = args.links.add_to(loaded.options, &loaded.model)?;
    let program = loaded.compile(None)?.with_columns(loaded.columns)?;
    super::warn_if_insecure(&program.client_spec().parameters());
    let mut files = [NewFile::create(&paths[0], false, false)?, NewFile::create(&paths[1], false, false)?];
    program.write_to(&mut files[0])?;
    program.client_spec().write_to(&mut files[1])?;
    super::commit_together(files)?;
    let content = if program.report().shared().is_empty() { "has no weights" } else { "has what is shared above" };
    show::note(format!("wrote {model} for the server, and {client}, which {content}, for its clients"));
    if args.explain {
        show::line(program.explain())?;
    }
    Ok(())
}
