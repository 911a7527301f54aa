//! The CKKS scheme, one operation at a time. Plain vectors cross as complex doubles.

use comte::ckks::{self, KeyRequest, ParametersBuilder};
use pyo3::prelude::*;

use crate::arrays::{Returned, complexes, give, reals};
use crate::calls::{raise, released};
use crate::classes;
use crate::sessions::{Device, FloodingFacts, flooding};

classes!(Parameters(ckks::Parameters), Ciphertext(ckks::Ciphertext), Evaluator(ckks::Evaluator));
classes!(SecretKey(ckks::SecretKey), PublicKey(ckks::PublicKey), EvaluationKeys(ckks::EvaluationKeys));
classes!(Matrix(ckks::Matrix), Polynomial(ckks::Polynomial));

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Needs {
    depth: usize,
    scale_bits: u32,
    slots: usize,
    security_bits: u32,
    bootstrap_bits: Option<u32>,
    log_degree: Option<u32>,
    insecure_ring: Option<u32>,
}

#[pymethods]
impl Parameters {
    #[new]
    fn new(py: Python<'_>, needs: Needs) -> PyResult<Self> {
        let mut builder = ckks::Parameters::builder().depth(needs.depth).scale_bits(needs.scale_bits);
        builder = builder.slots(needs.slots).security_bits(needs.security_bits);
        builder = needs.bootstrap_bits.into_iter().fold(builder, ParametersBuilder::bootstrap);
        builder = needs.log_degree.into_iter().fold(builder, ParametersBuilder::log_degree);
        builder = needs.insecure_ring.into_iter().fold(builder, ParametersBuilder::insecure_ring);
        released(py, || builder.build()).map(Self)
    }

    #[staticmethod]
    fn from_cheddar_json(py: Python<'_>, json: &str, insecure: bool) -> PyResult<Self> {
        let read =
            if insecure { ckks::Parameters::insecure_from_cheddar_json } else { ckks::Parameters::from_cheddar_json };
        released(py, || read(json)).map(Self)
    }

    fn facts(&self) -> (u32, u32, usize, Option<usize>, Option<u32>) {
        let of = &self.0;
        (of.log_degree(), of.scale_bits(), of.top_level(), of.bootstrap_level(), of.security_bits())
    }

    fn is_secure(&self) -> bool {
        self.0.security_bits().is_some()
    }

    fn require_secure(&self) -> PyResult<()> {
        self.0.clone().require_secure().map(drop).map_err(raise)
    }

    fn insecurity_warning(&self) -> Option<&'static str> {
        self.0.insecurity_warning()
    }

    fn equals(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// The methods that both keys have, and then a key's own.
macro_rules! key_methods {
    ($key:ident { $($own:tt)* }) => {
        #[pymethods]
        impl $key {
            fn parameters(&self) -> Parameters {
                Parameters(self.0.parameters())
            }

            fn encrypt(&self, py: Python<'_>, values: &[u8], bounds: (f64, f64), real: bool) -> PyResult<Ciphertext> {
                let (key, values, range) = (&self.0, complexes(values), bounds.0..=bounds.1);
                released(py, || if real { key.encrypt(values, range) } else { key.encrypt_complex(values, range) })
                    .map(Ciphertext)
            }

            $($own)*
        }
    };
}

key_methods!(PublicKey {});
key_methods!(SecretKey {
    #[new]
    fn new(py: Python<'_>, parameters: &Parameters, insecure_seed: Option<u64>) -> PyResult<Self> {
        let generate = || match insecure_seed {
            Some(seed) => Ok(ckks::SecretKey::insecure_from_seed(&parameters.0, seed)),
            None => ckks::SecretKey::generate(&parameters.0),
        };
        released(py, generate).map(Self)
    }

    fn public_key(&self, py: Python<'_>) -> PyResult<PublicKey> {
        released(py, || self.0.public_key()).map(PublicKey)
    }

    fn evaluation_keys(
        &self,
        py: Python<'_>,
        rotations: Vec<i64>,
        conjugation: bool,
        matrices: Vec<Py<Matrix>>,
        bootstraps: Vec<usize>,
    ) -> PyResult<EvaluationKeys> {
        let mut request = bootstraps.into_iter().fold(KeyRequest::new().rotations(rotations), KeyRequest::bootstrap);
        request = matrices.iter().fold(request, |request, matrix| request.matrix(&matrix.get().0));
        if conjugation {
            request = request.conjugation();
        }
        released(py, || self.0.evaluation_keys(&request)).map(EvaluationKeys)
    }

    /// Real values, or the two parts of each complex one in turn.
    fn decrypt(&self, py: Python<'_>, ciphertext: &Ciphertext, noise: Option<FloodingFacts>) -> PyResult<Returned> {
        let (key, ciphertext) = (&self.0, &ciphertext.0);
        let parts = |values: Vec<ckks::Complex>| values.iter().flat_map(|value| [value.re, value.im]).collect();
        let values: Vec<f64> = released(py, || match (ciphertext.is_real(), noise.map(flooding)) {
            (true, None) => key.decrypt(ciphertext),
            (true, Some(noise)) => key.decrypt_for_sharing(ciphertext, &noise),
            (false, None) => key.decrypt_complex(ciphertext).map(parts),
            (false, Some(noise)) => key.decrypt_complex_for_sharing(ciphertext, &noise).map(parts),
        })?;
        Ok(give(py, &[values.len()], &values))
    }
});

#[pymethods]
impl EvaluationKeys {
    fn parameters(&self) -> Parameters {
        Parameters(self.0.parameters())
    }

    fn stored_bytes(&self) -> u64 {
        self.0.stored_bytes()
    }

    fn is_master(&self) -> bool {
        self.0.is_master()
    }

    fn log_pq(&self) -> f64 {
        self.0.log_pq()
    }
}

#[pymethods]
impl Ciphertext {
    fn facts(&self) -> (usize, usize, (f64, f64), bool) {
        (self.0.length(), self.0.level(), self.0.range().into_inner(), self.0.is_real())
    }

    fn assume_bounds(&self, low: f64, high: f64) -> PyResult<Self> {
        self.0.assume_bounds(low..=high).map(Self).map_err(raise)
    }
}

#[pymethods]
impl Matrix {
    #[new]
    fn new(py: Python<'_>, shape: (usize, usize), places: Vec<(usize, usize)>, values: &[u8]) -> PyResult<Self> {
        let entries = places.into_iter().zip(complexes(values)).map(|((row, column), value)| (row, column, value));
        released(py, || ckks::Matrix::from_entries(shape.0, shape.1, entries)).map(Self)
    }

    fn shape(&self) -> (usize, usize) {
        self.0.shape()
    }
}

#[pymethods]
impl Polynomial {
    #[new]
    fn new(coefficients: &[u8], low: f64, high: f64) -> PyResult<Self> {
        ckks::Polynomial::chebyshev(&reals(coefficients), low..=high).map(Self).map_err(raise)
    }

    #[staticmethod]
    fn approximate(function: &Bound<'_, PyAny>, low: f64, high: f64, degree: usize) -> PyResult<Self> {
        let failure = std::cell::OnceCell::new();
        let call = |x: f64| match function.call1((x,)).and_then(|y| y.extract()) {
            Ok(y) => y,
            Err(error) => {
                failure.get_or_init(|| error);
                f64::NAN
            }
        };
        let polynomial = ckks::Polynomial::approximate(call, low..=high, degree);
        failure.into_inner().map_or_else(|| polynomial.map(Self).map_err(raise), Err)
    }

    fn evaluate(&self, points: &[u8]) -> Vec<f64> {
        reals(points).into_iter().map(|x| self.0.evaluate(x)).collect()
    }

    fn depth(&self) -> usize {
        self.0.depth()
    }
}

#[pymethods]
impl Evaluator {
    #[new]
    fn new(py: Python<'_>, keys: &EvaluationKeys, device: &Device) -> PyResult<Self> {
        released(py, || ckks::Evaluator::new(&keys.0, &device.0)).map(Self)
    }

    fn add(&self, py: Python<'_>, a: &Ciphertext, b: &Ciphertext) -> PyResult<Ciphertext> {
        released(py, || self.0.add(&a.0, &b.0)).map(Ciphertext)
    }

    fn subtract(&self, py: Python<'_>, a: &Ciphertext, b: &Ciphertext) -> PyResult<Ciphertext> {
        released(py, || self.0.subtract(&a.0, &b.0)).map(Ciphertext)
    }

    fn multiply(&self, py: Python<'_>, a: &Ciphertext, b: &Ciphertext) -> PyResult<Ciphertext> {
        released(py, || self.0.multiply(&a.0, &b.0)).map(Ciphertext)
    }

    fn add_plain(&self, py: Python<'_>, a: &Ciphertext, values: &[u8]) -> PyResult<Ciphertext> {
        released(py, || self.0.add_plain(&a.0, complexes(values))).map(Ciphertext)
    }

    fn multiply_plain(&self, py: Python<'_>, a: &Ciphertext, values: &[u8]) -> PyResult<Ciphertext> {
        released(py, || self.0.multiply_plain(&a.0, complexes(values))).map(Ciphertext)
    }

    fn negate(&self, py: Python<'_>, a: &Ciphertext) -> PyResult<Ciphertext> {
        released(py, || self.0.negate(&a.0)).map(Ciphertext)
    }

    fn conjugate(&self, py: Python<'_>, a: &Ciphertext) -> PyResult<Ciphertext> {
        released(py, || self.0.conjugate(&a.0)).map(Ciphertext)
    }

    fn bootstrap(&self, py: Python<'_>, a: &Ciphertext) -> PyResult<Ciphertext> {
        released(py, || self.0.bootstrap(&a.0)).map(Ciphertext)
    }

    fn rotate(&self, py: Python<'_>, a: &Ciphertext, steps: i64) -> PyResult<Ciphertext> {
        released(py, || self.0.rotate(&a.0, steps)).map(Ciphertext)
    }

    fn lower(&self, py: Python<'_>, a: &Ciphertext, level: usize) -> PyResult<Ciphertext> {
        released(py, || self.0.lower(&a.0, level)).map(Ciphertext)
    }

    fn transform(&self, py: Python<'_>, matrix: &Matrix, a: &Ciphertext) -> PyResult<Ciphertext> {
        released(py, || self.0.transform(&matrix.0, &a.0)).map(Ciphertext)
    }

    fn polynomial(&self, py: Python<'_>, a: &Ciphertext, polynomial: &Polynomial) -> PyResult<Ciphertext> {
        released(py, || self.0.polynomial(&a.0, &polynomial.0)).map(Ciphertext)
    }
}
