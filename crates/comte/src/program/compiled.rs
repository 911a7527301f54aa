//! A compiled program.

use std::fmt;
use std::sync::Arc;

use super::{Array, ClientSpec, ClientSteps, Report};
use crate::warnings::warn;
use crate::{Result, files};

/// The samples that are simulated between two reports of progress.
const SIMULATED_AT_ONCE: usize = 256;

/// A compiled model: everything that a [`Server`](super::Server) needs but the keys. It displays as its [`Report`].
#[derive(Clone)]
pub struct Program {
    pub(crate) inner: Arc<comte_compiler::Program>,
    pub(crate) spec: ClientSpec,
    report: Report,
}

/// One of a program's operations on a tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation(comte_compiler::Operation);

impl Program {
    /// Parameters that were loaded stay known as such, since someone else may have chosen them.
    pub(crate) fn new(inner: comte_compiler::Program, has_loaded_parameters: bool) -> Result<Self> {
        let make = if has_loaded_parameters { ClientSpec::new } else { ClientSpec::compiled };
        let spec = make(inner.spec.clone(), files::model_id(&inner))?;
        let program = Self::from_parts(inner, spec);
        debug_assert_eq!(program.validate(), Ok(()), "a compiled program could not be loaded from its file");
        Ok(program)
    }

    pub(crate) fn from_parts(inner: comte_compiler::Program, spec: ClientSpec) -> Self {
        let shared = spec.steps.as_ref().map(ClientSteps::shared).unwrap_or_default();
        Self { report: Report(inner.report.clone(), spec.master_key_bytes(), shared), spec, inner: Arc::new(inner) }
    }

    /// Not part of the public interface: the same program, whose client knows the columns of its calibration table.
    #[doc(hidden)]
    pub fn with_columns(self, columns: Vec<String>) -> Result<Self> {
        let mut inner = Arc::unwrap_or_clone(self.inner);
        inner.spec.columns = columns;
        Self::new(inner, self.spec.parameters.is_loaded())
    }

    /// Its parameters, costs and expected error.
    pub fn report(&self) -> &Report {
        &self.report
    }

    /// The client's part, which holds no weights other than those that [`Report::shared`] lists.
    pub fn client_spec(&self) -> &ClientSpec {
        &self.spec
    }

    /// Its operations, in order.
    pub fn operations(&self) -> Vec<Operation> {
        self.inner.operations(&self.spec.parameters).into_iter().map(Operation).collect()
    }

    /// A table with a row for each layer: its methods, layout, degrees and bootstraps, and its shares of the estimated
    /// time, of the memory for weights, and of the error. It is for reading, and its form may change.
    pub fn explain(&self) -> String {
        super::explanation::table(&self.inner.operations(&self.spec.parameters))
    }

    /// Runs it on plain numbers, with the same polynomials as under encryption and a model of the noise. It fails where
    /// encryption would, or else names the first operation that leaves its range. It also gives the
    /// [warnings](crate::with_warnings) of encryption and decryption.
    pub fn simulate(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        self.simulate_many(&[inputs.to_vec()]).swap_remove(0)
    }

    /// The same for each of many samples, in parallel and in batches.
    pub fn simulate_many(&self, samples: &[Vec<Array>]) -> Vec<Result<Vec<Array>>> {
        self.simulate_watched(samples, &|_| ())
    }

    /// Not part of the public interface: tells `watch` now and then how many samples are done.
    #[doc(hidden)]
    pub fn simulate_watched(&self, samples: &[Vec<Array>], watch: &dyn Fn(usize)) -> Vec<Result<Vec<Array>>> {
        let mut answers: Vec<Result<comte_compiler::Answer>> = Vec::new();
        for some in samples.chunks(SIMULATED_AT_ONCE) {
            watch(answers.len());
            let some: Vec<_> = some.iter().map(|sample| self.spec.prepared(sample)).collect();
            let accepted: Vec<_> = some.iter().flatten().cloned().collect();
            let mut simulated = self.inner.simulate(&self.spec.parameters, &accepted).into_iter();
            let mut next = || Ok(simulated.next().expect("each sample has a result")?);
            answers.extend(some.into_iter().map(|sample| sample.and_then(|_| next())));
        }
        let warnings = answers.iter().map(|answer| answer.as_ref().map_or(&[][..], |answer| &answer.warnings));
        warn(summary(&warnings.collect::<Vec<_>>()));
        answers.into_iter().map(|answer| Array::wrap_all(Ok(answer?.outputs))).collect()
    }
}

/// The warnings of the first sample that has any, with the number of others that do.
fn summary(warnings: &[&[String]]) -> Vec<String> {
    let mut warned = warnings.iter().enumerate().filter(|(_, own)| !own.is_empty());
    let Some((first, own)) = warned.next() else { return Vec::new() };
    let prefix = match warned.count() {
        _ if warnings.len() == 1 => String::new(),
        0 => format!("sample {first}: "),
        more => format!("sample {first}, and {more} more: "),
    };
    own.iter().map(|warning| format!("{prefix}{warning}")).collect()
}

impl fmt::Display for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report.fmt(formatter)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Program").field("report", &self.report.0).finish_non_exhaustive()
    }
}

impl Operation {
    /// `input`, `linear`, `multiply`, `polynomial`, `mask` or `bootstrap`. More kinds may be added.
    pub fn kind(&self) -> &str {
        self.0.kind
    }

    /// The part of the model that it computes.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The level of its result.
    pub fn level(&self) -> usize {
        self.0.level
    }

    /// The ciphertexts of its result.
    pub fn ciphertexts(&self) -> usize {
        self.0.ciphertexts
    }

    /// Its degree, if it is a polynomial.
    pub fn degree(&self) -> Option<usize> {
        self.0.degree
    }
}
