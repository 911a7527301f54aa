//! The supported operators, by name.

mod arithmetic;
mod classes;
mod constants;
mod indexing;
mod layers;
mod normalization;
mod reductions;
mod resize;
mod shapes;
mod upsampling;

use comte_graph::{Comparison, Function, Graph};

use self::arithmetic::{activation, smooth};
use self::constants::{fold, fold_pair};
use self::reductions::reduce;
use crate::call::Operator;

pub fn find(domain: &str, name: &str) -> Option<Operator> {
    match domain {
        "" => element_wise(name).or_else(|| structural(name)),
        "ai.onnx.ml" => classical(name),
        _ => None,
    }
}

fn element_wise(name: &str) -> Option<Operator> {
    Some(match name {
        "Add" | "Sum" => |c| arithmetic::chain(c, Graph::add),
        "Sub" => |c| arithmetic::chain(c, Graph::sub),
        "Mul" => |c| arithmetic::chain(c, Graph::mul),
        "Max" => |c| arithmetic::chain(c, Graph::maximum),
        "Min" => |c| arithmetic::chain(c, Graph::minimum),
        "Mean" => arithmetic::mean,
        "Div" => arithmetic::divide,
        "Pow" => arithmetic::power,
        "Neg" => |c| arithmetic::affine(c, -1.0, 0.0),
        "Not" => |c| arithmetic::affine(c, -1.0, 1.0),
        "And" => |c| arithmetic::chain(c, Graph::mul),
        "Where" => arithmetic::select,
        "Greater" => |c| arithmetic::compare(c, Comparison::Greater),
        "GreaterOrEqual" => |c| arithmetic::compare(c, Comparison::GreaterOrEqual),
        "Less" => |c| arithmetic::compare(c, Comparison::Less),
        "LessOrEqual" => |c| arithmetic::compare(c, Comparison::LessOrEqual),

        "Abs" => |c| activation(c, Function::Abs),
        "Erf" => |c| activation(c, Function::Erf),
        "Exp" => |c| activation(c, Function::Exp),
        "LeakyRelu" => |c| activation(c, Function::LeakyRelu(c.float("alpha", 0.01))),
        "Log" => |c| activation(c, Function::Log),
        "Reciprocal" => |c| activation(c, Function::Power(-1.0)),
        "Relu" => |c| activation(c, Function::Relu),
        "Sigmoid" => |c| activation(c, Function::Sigmoid),
        "Sign" => |c| activation(c, Function::Sign),
        "Sqrt" => |c| activation(c, Function::Power(0.5)),
        "Tanh" => |c| activation(c, Function::Tanh),
        "Clip" => arithmetic::clip,
        "Gelu" => arithmetic::gelu,
        "HardSigmoid" => arithmetic::hard_sigmoid,
        "PRelu" => arithmetic::parametric_relu,
        "Swish" => arithmetic::swish,
        "Celu" => |c| arithmetic::elu(c, 1.0, c.float("alpha", 1.0), c.float("alpha", 1.0)),
        "Elu" => |c| arithmetic::elu(c, 1.0, c.float("alpha", 1.0), 1.0),
        "Selu" => |c| arithmetic::elu(c, c.float("gamma", 1.050_701), c.float("alpha", 1.673_263_2), 1.0),
        "Atan" => |c| smooth(c, "atan", f64::atan),
        "Cos" => |c| smooth(c, "cos", f64::cos),
        "HardSwish" => |c| smooth(c, "hard_swish", |x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
        "Mish" => |c| smooth(c, "mish", |x| x * arithmetic::softplus(x).tanh()),
        "Sin" => |c| smooth(c, "sin", f64::sin),
        "Softplus" => |c| smooth(c, "softplus", arithmetic::softplus),
        "Softsign" => |c| smooth(c, "softsign", |x| x / (1.0 + x.abs())),

        "Ceil" => |c| fold(c, f64::ceil),
        "Floor" => |c| fold(c, f64::floor),
        "Round" => |c| fold(c, f64::round_ties_even),
        "Equal" => |c| constants::truth(fold_pair(c, |a, b| f64::from(a == b))?),
        "Or" => |c| constants::truth(fold_pair(c, f64::max)?),
        "Mod" => constants::remainder,
        _ => return None,
    })
}

fn structural(name: &str) -> Option<Operator> {
    Some(match name {
        "Conv" => layers::convolution,
        "Gemm" => layers::gemm,
        "MatMul" => layers::matrix_product,
        "AveragePool" => layers::average_pool,
        "MaxPool" => layers::max_pool,
        "ConvTranspose" => upsampling::transposed_convolution,
        "DepthToSpace" => upsampling::depth_to_space,
        "Resize" | "Upsample" => resize::resize,
        "GlobalAveragePool" => |c| reductions::global_pool(c, Graph::mean),
        "GlobalMaxPool" => |c| reductions::global_pool(c, Graph::max),

        "BatchNormalization" => normalization::batch,
        "GroupNormalization" => normalization::group,
        "InstanceNormalization" => normalization::instance,
        "LayerNormalization" => |c| normalization::layer(c, true),
        "RMSNormalization" => |c| normalization::layer(c, false),

        "ReduceSum" => |c| reduce(c, Graph::sum),
        "ReduceMean" => |c| reduce(c, Graph::mean),
        "ReduceMax" => |c| reduce(c, Graph::max),
        "ReduceMin" => |c| reduce(c, Graph::min),
        "ReduceProd" => |c| reduce(c, reductions::product),
        "ReduceL1" => |c| reduce(c, reductions::l1),
        "ReduceL2" => |c| reduce(c, reductions::l2),
        "ReduceSumSquare" => |c| reduce(c, reductions::sum_of_squares),
        "ReduceLogSum" => |c| reduce(c, reductions::log_sum),
        "ReduceLogSumExp" => |c| reduce(c, reductions::log_sum_exp),

        "Softmax" => |c| classes::softmax(c, false),
        "LogSoftmax" => |c| classes::softmax(c, true),
        "ArgMax" => |c| classes::pick(c, false),
        "ArgMin" => |c| classes::pick(c, true),

        "Identity" => |c| Ok(vec![c.tensor(0)?]),
        "Cast" => shapes::cast,
        "CastLike" => shapes::cast_like,
        "Dropout" => shapes::dropout,
        "Expand" => shapes::expand,
        "Flatten" => shapes::flatten,
        "Reshape" => shapes::reshape,
        "Squeeze" => shapes::squeeze,
        "Transpose" => shapes::transpose,
        "Unsqueeze" => shapes::unsqueeze,

        "Concat" => indexing::concat,
        "Gather" => indexing::gather,
        "Pad" => indexing::pad,
        "Slice" => indexing::slice,
        "Split" => indexing::split,
        "Tile" => indexing::tile,

        "Constant" => constants::constant,
        "ConstantOfShape" => constants::filled,
        "Range" => constants::range,
        "Shape" => constants::shape,
        "Size" => constants::size,
        _ => return None,
    })
}

/// The domain `ai.onnx.ml`, which skl2onnx writes.
fn classical(name: &str) -> Option<Operator> {
    Some(match name {
        "ArrayFeatureExtractor" => indexing::extract_features,
        "Imputer" => normalization::imputer,
        "LinearClassifier" => classes::linear_classifier,
        "LinearRegressor" => layers::linear_regressor,
        "Normalizer" => normalization::normalizer,
        "Scaler" => normalization::scaler,
        "ZipMap" => classes::zip_map,
        _ => return None,
    })
}
