//! Small ONNX models, written field by field.

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

pub fn number(tag: u64, value: i64) -> Vec<u8> {
    [varint(tag << 3), varint(value as u64)].concat()
}

pub fn field(tag: u64, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(tag << 3 | 2), &varint(bytes.as_ref().len() as u64), bytes.as_ref()].concat()
}

/// A node of the form `"output = Operator input input"`, under field `tag` of a graph (1) or function (7).
pub fn node_in(tag: u64, text: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    let (outputs, call) = text.split_once(" = ").unwrap();
    let mut words = call.split(' ');
    let operator = words.next().unwrap();
    let (domain, operator) = operator.rsplit_once('.').unwrap_or(("", operator));
    let lists = words.map(|input| field(1, input)).chain(outputs.split(' ').map(|output| field(2, output)));
    let attributes = attributes.iter().map(|attribute| field(5, attribute));
    field(tag, lists.chain(attributes).chain([field(4, operator), field(7, domain)]).flatten().collect::<Vec<_>>())
}

pub fn node(text: &str) -> Vec<u8> {
    node_in(1, text, &[])
}

pub fn attribute(name: &str, value: Vec<u8>) -> Vec<u8> {
    [field(1, name), value].concat()
}

pub fn stored(name: &str, shape: &[i64], data_type: i64, data: Vec<u8>) -> Vec<u8> {
    let dims: Vec<u8> = shape.iter().flat_map(|&length| number(1, length)).collect();
    field(5, [dims, number(2, data_type), field(8, name), data].concat())
}

pub fn reals(name: &str, shape: &[i64], values: &[f32]) -> Vec<u8> {
    stored(name, shape, 1, field(9, values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>()))
}

pub fn integers(name: &str, shape: &[i64], values: &[i64]) -> Vec<u8> {
    stored(name, shape, 7, values.iter().flat_map(|&value| number(7, value)).collect())
}

/// A model from input `x` to output `y`. A length of 0 is symbolic.
pub fn model(shape: &[i64], parts: &[Vec<u8>]) -> Vec<u8> {
    let dim = |&length: &i64| field(1, if length == 0 { field(2, "N") } else { number(1, length) });
    let kind = field(1, [number(1, 1), field(2, shape.iter().flat_map(dim).collect::<Vec<_>>())].concat());
    let ports = [field(11, [field(1, "x"), field(2, kind)].concat()), field(12, field(1, "y"))];
    [field(7, [parts.concat(), ports.concat()].concat()), field(8, number(2, 17))].concat()
}
