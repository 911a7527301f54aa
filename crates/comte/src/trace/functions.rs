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

macro_rules! comparisons {
    ($($(#[$doc:meta])* $name:ident $comparison:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(&self, other: impl Into<Operand>) -> Self {
            self.binary(other, |graph, a, b| graph.compare(Comparison::$comparison, a, b))
        }
    )*};
}

impl Tensor {
    functions! {
        /// max(x, 0).
        relu Function::Relu;
        /// |x|.
        abs Function::Abs;
        /// -1, 0 or 1. It takes two comparisons.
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

    comparisons! {
        /// 1 where this is the greater, and 0 elsewhere.
        ///
        /// It is exact for operands with a [step](crate::Domain::step). Otherwise equal ones are right, and a difference
        /// within the [gap](crate::Report::gaps) gives something in between, with a [warning](crate::with_warnings).
        greater Greater;
        /// As [`Self::greater`], but 1 for equal elements.
        greater_equal GreaterOrEqual;
        /// The reverse of [`Self::greater`].
        less Less;
        /// As [`Self::less`], but 1 for equal elements.
        less_equal LessOrEqual;
        /// 1 where the elements are equal, and 0 elsewhere. The operands must have a [step](crate::Domain::step).
        equal Equal;
        /// The opposite of [`Self::equal`].
        not_equal NotEqual;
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
