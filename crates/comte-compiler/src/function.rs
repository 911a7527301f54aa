//! Element-wise non-linear functions, with what range analysis and fitting must know about each.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};
use std::fmt;
use std::sync::Arc;

/// A function of one real number.
#[derive(Clone)]
pub enum Function {
    /// max(x, 0).
    Relu,
    /// x above zero, and this slope times x below.
    LeakyRelu(f64),
    /// |x|.
    Abs,
    /// x, limited to a lower and an upper bound. Either may be infinite.
    Clip(f64, f64),
    /// -1, 0 or 1.
    Sign,
    /// 1 / (1 + exp(-x)).
    Sigmoid,
    /// The hyperbolic tangent.
    Tanh,
    /// x times the normal distribution function.
    Gelu,
    /// GELU in its tanh form.
    GeluTanh,
    /// x sigmoid(x).
    Silu,
    /// The error function.
    Erf,
    /// The exponential.
    Exp,
    /// The natural logarithm.
    Log,
    /// x to a power: -1 is the inverse, 0.5 the square root.
    Power(f64),
    /// Any smooth function, with a name for messages.
    Custom(Arc<str>, Arc<dyn Fn(f64) -> f64 + Send + Sync>),
}

/// A function of the form `slope x + offset + sum of weight |x - position|`.
pub(crate) struct Kinks {
    pub slope: f64,
    pub offset: f64,
    /// Position and weight.
    pub kinks: Vec<(f64, f64)>,
}

impl Function {
    /// The exact value.
    #[inline]
    pub fn at(&self, x: f64) -> f64 {
        match *self {
            Self::Relu => x.max(0.0),
            Self::LeakyRelu(slope) => x.max(0.0) + slope * x.min(0.0),
            Self::Abs => x.abs(),
            Self::Clip(low, high) => x.max(low).min(high),
            Self::Sign => f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)),
            Self::Sigmoid => 1.0 / (1.0 + (-x).exp()),
            Self::Tanh => x.tanh(),
            Self::Gelu => 0.5 * x * (1.0 + libm::erf(x * FRAC_1_SQRT_2)),
            Self::GeluTanh => 0.5 * x * (1.0 + (FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x)).tanh()),
            Self::Silu => x / (1.0 + (-x).exp()),
            Self::Erf => libm::erf(x),
            Self::Exp => x.exp(),
            Self::Log => x.ln(),
            Self::Power(exponent) => x.powf(exponent),
            Self::Custom(_, ref f) => f(x),
        }
    }

    /// The function as a sum of absolute values, if it is piecewise linear.
    pub(crate) fn kinks(&self) -> Option<Kinks> {
        let at_zero =
            |left: f64| Kinks { slope: (1.0 + left) / 2.0, offset: 0.0, kinks: vec![(0.0, (1.0 - left) / 2.0)] };
        match *self {
            Self::Relu => Some(at_zero(0.0)),
            Self::LeakyRelu(slope) => Some(at_zero(slope)),
            Self::Abs => Some(at_zero(-1.0)),
            Self::Clip(low, high) => {
                let mut kinks = vec![(low, 0.5), (high, -0.5)];
                kinks.retain(|kink| kink.0.is_finite());
                let offset = kinks.iter().map(|kink| kink.0 / 2.0).sum();
                Some(Kinks { slope: 1.0 - kinks.len() as f64 / 2.0, offset, kinks })
            }
            _ => None,
        }
    }

    /// Whether the function is unbounded at zero.
    pub(crate) fn has_pole(&self) -> bool {
        matches!(*self, Self::Log) || matches!(*self, Self::Power(exponent) if exponent < 0.0)
    }

    /// Whether the function is undefined below zero.
    pub(crate) fn needs_positive(&self) -> bool {
        matches!(*self, Self::Log) || matches!(*self, Self::Power(exponent) if exponent.fract() != 0.0)
    }

    /// The smallest and largest values over an interval; infinite if the function is undefined somewhere in it.
    pub(crate) fn image(&self, low: f64, high: f64) -> (f64, f64) {
        if (self.has_pole() && low <= 0.0 && high >= 0.0) || (self.needs_positive() && low < 0.0) {
            return (f64::NEG_INFINITY, f64::INFINITY);
        }
        // Between these points the function is monotonic; a closure is sampled on a grid.
        let turns: Vec<f64> = match self {
            Self::Gelu => vec![-0.751_791_524_7],
            Self::GeluTanh => vec![-0.752_461_422_1],
            Self::Silu => vec![-1.278_464_542_8],
            Self::Custom(..) => (1..4096).map(|i| low + (high - low) * f64::from(i) / 4096.0).collect(),
            _ => vec![0.0],
        };
        let points = turns.into_iter().filter(|&x| low < x && x < high).chain([low, high]);
        points.map(|x| self.at(x)).fold((f64::INFINITY, f64::NEG_INFINITY), |(least, most), y| {
            if y.is_nan() { (f64::NEG_INFINITY, f64::INFINITY) } else { (least.min(y), most.max(y)) }
        })
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Relu => "relu",
            Self::LeakyRelu(_) => "leaky_relu",
            Self::Abs => "abs",
            Self::Clip(..) => "clip",
            Self::Sign => "sign",
            Self::Sigmoid => "sigmoid",
            Self::Tanh => "tanh",
            Self::Gelu | Self::GeluTanh => "gelu",
            Self::Silu => "silu",
            Self::Erf => "erf",
            Self::Exp => "exp",
            Self::Log => "log",
            Self::Power(-1.0) => "inverse",
            Self::Power(0.5) => "sqrt",
            Self::Power(-0.5) => "inverse_sqrt",
            Self::Power(_) => "pow",
            Self::Custom(name, _) => name,
        })
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
