//! How clearly class scores pick their class. A row's *lead* is its highest score less its second highest.

/// The lead of each row of one sample. There are none unless the shape is that of class scores.
pub(crate) fn leads(shape: &[usize], scores: impl Iterator<Item = f64>) -> Vec<f64> {
    let classes = match *shape {
        [classes @ (2..)] | [_, classes @ (2..)] | [_, classes @ (2..), 1, 1] => classes,
        // A batched model keeps each sample's own first axis of length 1.
        [(2..), 1, classes @ (2..)] | [(2..), 1, classes @ (2..), 1, 1] => classes,
        _ => return Vec::new(),
    };
    scores.collect::<Vec<f64>>().chunks(classes).map(lead).collect()
}

fn lead(scores: &[f64]) -> f64 {
    let (best, second) = scores
        .iter()
        .fold((f64::MIN, f64::MIN), |(best, second), &score| (best.max(score), second.max(best.min(score))));
    best - second
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_row_of_class_scores_has_a_lead() {
        let scores = [-1.0, 3.0, 0.5, 2.0, 2.0, 0.0];
        assert_eq!(leads(&[2, 3], scores.into_iter()), [2.5, 0.0]);
        assert_eq!(leads(&[2, 1, 3, 1, 1], scores.into_iter()), [2.5, 0.0]);
        assert_eq!(leads(&[6], scores.into_iter()), [1.0]);
        assert_eq!(leads(&[1, 1, 6], scores.into_iter()), []);
        assert_eq!(leads(&[1, 2, 3], scores.into_iter()), []);
    }
}
