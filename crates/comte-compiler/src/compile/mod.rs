//! The search that makes a program of a graph.
//!
//! Ranges come first, and a list of goals. For each goal in turn, polynomials are chosen, by simulating without noise, to
//! use most of the target error. Then the scale and the bootstrap's precision rise from their cheapest until a simulation
//! with noise meets it. Last, if the program is above the memory limit, time is traded for memory.

mod advice;
mod alarms;
mod allowance;
mod assemble;
mod cases;
mod edges;
mod fragility;
mod goal;
mod links;
mod masks;
mod memory;
mod parameters;
mod polynomials;
mod precision;
mod samples;
mod study;
mod target;
mod trial;
mod unusual;

use comte_graph::{Error, Graph, Result, invalid};

use self::allowance::Allowance;
use self::assemble::Assembly;
use self::goal::Goal;
use self::parameters::Chooser;
use self::polynomials::Approximated;
use self::study::Study;
use self::target::Profile;
use self::trial::Trial;
use crate::lower::Gain;
use crate::options::Options;
use crate::pack::Memory;
use crate::program::Program;

/// The slots of a ciphertext at N = 2^13. A part of a tensor this small takes no fewer ciphertexts than the whole.
const SMALL_TENSOR: usize = 1 << 12;

/// Compiles a graph, or says why it cannot give the accuracy wanted.
pub fn compile(graph: &Graph, options: &Options) -> Result<Program> {
    compile_watched(graph, options, &|| ())
}

/// The same, calling `watch` before each trial run.
pub fn compile_watched(graph: &Graph, options: &Options, watch: &(dyn Fn() + Sync)) -> Result<Program> {
    options.validate()?;
    if graph.inputs().is_empty() || graph.outputs().is_empty() {
        return Err(invalid!("the model has no input or no output; give it at least one of each"));
    }
    let pruned = graph.pruned(SMALL_TENSOR)?;
    let graph = pruned.as_ref().unwrap_or(graph);
    let mut study = Study::new(graph, options)?;
    let met = meet_best_goal(&study, watch)?;
    // A network's comparison is as uncertain as its scores, which the report's gap says.
    if !study.is_network() && study.widen_passable_gaps(&met.errors[graph.outputs().len()..]) {
        return Ok(meet_best_goal(&study, watch)?.program);
    }
    Ok(met.program)
}

/// A program, and the error of each [watched](Study::watched) tensor in it.
struct Met {
    program: Program,
    errors: Vec<f64>,
}

fn meet_best_goal(study: &Study, watch: &(dyn Fn() + Sync)) -> Result<Met> {
    let profiles = Profile::all(study)?;
    let allowance = Allowance::new(study, &profiles);
    let assembly = Assembly { study, profiles: &profiles, allowance: &allowance };
    let mut goals = Goal::all(study, &profiles, &allowance);
    let last = goals.pop().expect("there is a goal");
    let pursue = |goal: &Goal| {
        tracing::debug!(?goal, "pursuing a goal");
        meet(&Trial::new(study, goal, watch), &assembly)
    };
    let mut earlier = goals
        .iter()
        .filter_map(|goal| pursue(goal).ok().filter(|met| goal.is_worth(&met.program.report, study.options)));
    earlier.next().map_or_else(|| pursue(&last), Ok)
}

/// The cheapest program that meets a trial's goal.
fn meet(trial: &Trial, assembly: &Assembly) -> Result<Met> {
    let study = trial.study;
    let approximated = polynomials::approximate(trial)?;
    let with_memory = |memory| {
        let decide = |approximated: &Approximated| {
            let lowered = &approximated.subject.lowering.lowered;
            precision::decide(trial, approximated, Chooser::new(lowered, study.options, memory))
        };
        let (decided, errors) = decide(&approximated)?;
        if study.calibration.is_none() || trial.goal.gain == Gain::None || !decided.may_wrap() {
            return Ok(Met { program: assembly.program(&approximated, decided, &errors)?, errors });
        }
        let smaller = approximated.without_gain(study);
        let (decided, errors) = decide(&smaller)?;
        Ok(Met { program: assembly.program(&smaller, decided, &errors)?, errors })
    };
    with_memory(Memory::Ample)
        .or_else(|error| if matches!(error, Error::TooLarge(_)) { with_memory(Memory::Short) } else { Err(error) })
}
