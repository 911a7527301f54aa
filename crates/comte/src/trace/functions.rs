//! Non-linear functions. The compiler fits each to its argument's range and to the target error.

use std::sync::Arc;

use comte_graph::{Comparison, Function, Graph};

use super::{Operand, Tensor};

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident $function:expr;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self) -> Self {
            self.apply($function)
        }
    )*};
}

impl Tensor {
    functions! {
        /// max(x, 0).
        relu Function::Relu;
        /// |x|.
        abs Function::Abs;
        /// -1 or 1; in between within the [resolution](crate::Options::resolution) of zero.
        sign Function::Sign;
        /// 1 / (1 + exp(-x)).
        sigmoid Function::Sigmoid;
        /// The hyperbolic tangent.
        tanh Function::Tanh;
        /// x times the normal distribution function.
        gelu Function::Gelu;
        /// x sigmoid(x).
        silu Function::Silu;
        /// The error function.
        erf Function::Erf;
        /// The exponential.
        exp Function::Exp;
        /// The natural logarithm. The range must be above zero.
        log Function::Log;
        /// 1 / x. The range must exclude zero, as a divisor's must.
        inverse Function::Power(-1.0);
        /// The square root. The range must not be below zero.
        sqrt Function::Power(0.5);
        /// 1 / sqrt(x). The range must be above zero.
        inverse_sqrt Function::Power(-0.5);
    }

    /// x above zero, and `slope` times x below.
    #[track_caller]
    pub fn leaky_relu(&self, slope: f64) -> Self {
        self.apply(Function::LeakyRelu(slope))
    }

    /// x, limited to `[low, high]`. Either may be infinite.
    #[track_caller]
    pub fn clip(&self, low: f64, high: f64) -> Self {
        self.apply(Function::Clip(low, high))
    }

    /// x to a power. Whole positive powers are exact products.
    #[track_caller]
    pub fn pow(&self, exponent: f64) -> Self {
        self.unary(|graph, x| graph.pow(x, exponent))
    }

    /// Any smooth function of each element. Messages call it `name`.
    #[track_caller]
    pub fn map(&self, name: &str, function: impl Fn(f64) -> f64 + Send + Sync + 'static) -> Self {
        self.apply(Function::Custom(name.into(), Arc::new(function)))
    }

    /// The larger of each pair of elements.
    #[track_caller]
    pub fn maximum(&self, other: impl Into<Operand>) -> Self {
        self.binary(other, Graph::maximum)
    }

    /// The smaller of each pair of elements.
    #[track_caller]
    pub fn minimum(&self, other: impl Into<Operand>) -> Self {
        self.binary(other, Graph::minimum)
    }

    /// 1 where this is the greater and 0 where `other` is. Equal elements give 1/2, and those closer than the
    /// [resolution](crate::Options::resolution) something in between.
    #[track_caller]
    pub fn greater(&self, other: impl Into<Operand>) -> Self {
        self.binary(other, |graph, a, b| graph.compare(Comparison::Greater, a, b))
    }

    /// The reverse of [`Self::greater`].
    #[track_caller]
    pub fn less(&self, other: impl Into<Operand>) -> Self {
        self.binary(other, |graph, a, b| graph.compare(Comparison::Less, a, b))
    }

    /// `then` where this is 1, and `otherwise` where it is 0.
    #[track_caller]
    pub fn select(&self, then: impl Into<Operand>, otherwise: impl Into<Operand>) -> Self {
        self.trace.combine(vec![self.into(), then.into(), otherwise.into()], |graph, x| graph.select(x[0], x[1], x[2]))
    }

    /// Softmax along an axis.
    #[track_caller]
    pub fn softmax(&self, axis: usize) -> Self {
        self.unary(|graph, x| graph.softmax(x, axis))
    }

    /// Sorts along an axis, smallest first.
    #[track_caller]
    pub fn sort(&self, axis: usize) -> Self {
        self.unary(|graph, x| graph.sort(x, axis))
    }

    #[track_caller]
    fn apply(&self, function: Function) -> Self {
        self.unary(|graph, x| graph.apply(function, x))
    }
}
