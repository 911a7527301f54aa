//! The supported operators, by name.

mod arithmetic;
mod categories;
mod classes;
mod constants;
mod indexing;
mod layers;
mod normalization;
mod picking;
mod recurrent;
mod reductions;
mod resize;
mod scattering;
mod shapes;
mod svm;
mod trees;
mod upsampling;

use comte_graph::{Comparison, Function, Graph};

use self::arithmetic::{activation, smooth};
pub use self::classes::opposed;
use self::constants::fold;
use self::recurrent::{Cell, recurrent};
use self::reductions::{reduce, reduce_to_fractions};
use crate::call::Operator;
use crate::{OWN_DOMAIN, proto};

pub fn find(domain: &str, name: &str) -> Option<Operator> {
    match domain {
        "" => element_wise(name).or_else(|| structural(name)),
        "ai.onnx.ml" => classical(name),
        OWN_DOMAIN => own(name),
        _ => None,
    }
}

/// Whether a node's reals have the precision of its inputs. Most of the classical operators always give floats.
pub fn keeps_type(node: &proto::Node) -> bool {
    match node.domain.as_str() {
        "" => !matches!(node.operator.as_str(), "Cast" | "CastLike"),
        _ => matches!(node.operator.as_str(), "ArrayFeatureExtractor" | "Binarizer" | "Imputer"),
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
        "And" => arithmetic::both,
        "Or" => |c| arithmetic::either(c, 1.0),
        "Xor" => |c| arithmetic::either(c, 2.0),
        "IsNaN" => constants::is_nan,
        "Where" => arithmetic::select,
        "Equal" => |c| arithmetic::compare(c, Comparison::Equal),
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
        "Acos" => |c| smooth(c, "acos", f64::acos),
        "Asin" => |c| smooth(c, "asin", f64::asin),
        "Atan" => |c| smooth(c, "atan", f64::atan),
        "Cos" => |c| smooth(c, "cos", f64::cos),
        "HardSwish" => |c| smooth(c, "hard_swish", |x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
        "Mish" => |c| smooth(c, "mish", |x| x * arithmetic::softplus(x).tanh()),
        "Sin" => |c| smooth(c, "sin", f64::sin),
        "Tan" => |c| smooth(c, "tan", f64::tan),
        "Softplus" => |c| smooth(c, "softplus", arithmetic::softplus),
        "Softsign" => |c| smooth(c, "softsign", |x| x / (1.0 + x.abs())),

        "Ceil" => |c| fold(c, f64::ceil),
        "Floor" => |c| fold(c, f64::floor),
        "Round" => |c| fold(c, f64::round_ties_even),
        "Mod" => constants::remainder,
        _ => return None,
    })
}

fn structural(name: &str) -> Option<Operator> {
    Some(match name {
        "Conv" => layers::convolution,
        "Gemm" => layers::gemm,
        "MatMul" => layers::matrix_product,
        "Einsum" => layers::einsum,
        "RNN" => |c| recurrent(c, Cell::Plain),
        "GRU" => |c| recurrent(c, Cell::Gru),
        "LSTM" => |c| recurrent(c, Cell::Lstm),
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
        "ReduceMean" => |c| reduce_to_fractions(c, Graph::mean),
        "ReduceMax" => |c| reduce(c, Graph::max),
        "ReduceMin" => |c| reduce(c, Graph::min),
        "ReduceProd" => |c| reduce(c, reductions::product),
        "ReduceL1" => |c| reduce(c, reductions::l1),
        "ReduceL2" => |c| reduce_to_fractions(c, reductions::l2),
        "ReduceSumSquare" => |c| reduce(c, reductions::sum_of_squares),
        "ReduceLogSum" => |c| reduce_to_fractions(c, reductions::log_sum),
        "ReduceLogSumExp" => |c| reduce_to_fractions(c, reductions::log_sum_exp),
        "CumSum" => reductions::running_total,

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
        "GatherElements" => |c| scattering::gather(c, scattering::of_elements(c)?),
        "GatherND" => scattering::gather_slices,
        "Scatter" | "ScatterElements" => |c| scattering::scatter(c, scattering::of_elements(c)?),
        "ScatterND" => |c| scattering::scatter(c, scattering::of_slices(c)?),
        "Trilu" => scattering::triangle,
        "OneHot" => categories::one_hot,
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

/// The domain `ai.onnx.ml`, which skl2onnx and onnxmltools write.
fn classical(name: &str) -> Option<Operator> {
    Some(match name {
        "ArrayFeatureExtractor" => indexing::extract_features,
        "Binarizer" => arithmetic::binarize,
        "CategoryMapper" => categories::category_mapper,
        "Imputer" => categories::imputer,
        "LabelEncoder" => |c| categories::label_encoder(c, false),
        "LinearClassifier" => classes::linear_classifier,
        "LinearRegressor" => layers::linear_regressor,
        "Normalizer" => normalization::normalizer,
        "OneHotEncoder" => categories::one_hot_encoder,
        "SVMClassifier" => svm::classifier,
        "SVMRegressor" => svm::regressor,
        "TreeEnsembleClassifier" => trees::classifier,
        "TreeEnsembleRegressor" => trees::regressor,
        "Scaler" => normalization::scaler,
        "ZipMap" => classes::zip_map,
        _ => return None,
    })
}

fn own(name: &str) -> Option<Operator> {
    Some(match name {
        "Categories" => |c| categories::label_encoder(c, true),
        "Decisions" => svm::decisions,
        "Digits" => trees::digits,
        "IsMissing" => |c| c.constant(0).and_then(|_| constants::is_nan(c)),
        "Places" => picking::places,
        // `Steps::run` refuses a missing value here, where a tree would take it.
        "Required" => |c| Ok(vec![c.tensor(0)?]),
        _ => return None,
    })
}
