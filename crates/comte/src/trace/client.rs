//! Last operations, which the client does after decryption. It then sees the values that they start from.

use comte_graph::Finish;

use super::Tensor;

impl Tensor {
    /// The index of the largest element along an axis, which is removed. The result must be an output.
    ///
    /// The client decrypts the elements and finds it. Those that are closer than the program's error may change places.
    pub fn argmax(&self, axis: usize) -> Self {
        self.pick(axis, false)
    }

    /// As [`Self::argmax`], for the smallest element.
    pub fn argmin(&self, axis: usize) -> Self {
        self.pick(axis, true)
    }

    /// As [`Self::argmax`], for the indices that sort each row along an axis, smallest first.
    pub fn argsort(&self, axis: usize) -> Self {
        self.finished(Finish::Order(axis))
    }

    fn pick(&self, axis: usize, smallest: bool) -> Self {
        let picked = self.finished(Finish::Pick { axis, smallest, last: false });
        let Ok(mut shape) = picked.shape() else { return picked };
        shape.remove(axis);
        picked.finished(Finish::Reshape(shape))
    }

    pub(super) fn finished(&self, step: Finish) -> Self {
        let mut tensor = self.clone();
        tensor.finish.push(step);
        Self { value: tensor.shape().and(self.value.clone()), ..tensor }
    }

    pub(super) fn on_the_server(&self) -> Self {
        Self { finish: Vec::new(), ..self.clone() }
    }
}
