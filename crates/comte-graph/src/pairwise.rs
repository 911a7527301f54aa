//! From a score for each pair of classes to one for each class, as support vector machines need.
//!
//! Pairs come in the order (0, 1), (0, 2) ... (1, 2) ..., and a positive score favours the first of its pair.

/// No class is quite certain to win its pair. This and the two limits below are LIBSVM's, so the results are too.
const LEAST_PROBABILITY: f64 = 1e-7;
const MOST_ROUNDS: usize = 100;
/// Shared among the classes.
const TOLERANCE: f64 = 0.005;

/// What is made of the scores of pairs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairwise {
    /// The pairs that each class wins.
    Votes,
    /// The votes, plus up to a third of one for the sum of the class's scores: scikit-learn's `decision_function`.
    Decisions,
    /// Each class's probability, where the scores are the log-odds within each pair.
    Probabilities,
}

impl Pairwise {
    /// The number of classes that have so many pairs.
    pub(crate) fn classes(pairs: usize) -> Option<usize> {
        let classes = (2 * pairs).isqrt() + 1;
        (pairs > 0 && classes * (classes - 1) == 2 * pairs).then_some(classes)
    }

    pub(crate) fn apply(self, scores: &[f64], classes: usize) -> Vec<f64> {
        let pairs = (0..classes).flat_map(|first| (first + 1..classes).map(move |second| (first, second)));
        let mut votes = vec![0.0; classes];
        let mut totals = vec![0.0; classes];
        let mut chances = vec![vec![0.0; classes]; classes];
        for ((first, second), &score) in pairs.zip(scores) {
            votes[if score > 0.0 { first } else { second }] += 1.0;
            totals[first] += score;
            totals[second] -= score;
            let chance = (1.0 / (1.0 + (-score).exp())).clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY);
            chances[first][second] = chance;
            chances[second][first] = 1.0 - chance;
        }
        match self {
            Self::Votes => votes,
            Self::Decisions => {
                votes.iter().zip(totals).map(|(v, total)| v + total / (3.0 * (total.abs() + 1.0))).collect()
            }
            Self::Probabilities => couple(&chances),
        }
    }
}

/// The probabilities that agree best with the chance that each class beats each other one. This is the second method
/// of Wu, Lin and Weng (2004): it minimises p'Qp over the simplex, one coordinate at a time.
fn couple(chances: &[Vec<f64>]) -> Vec<f64> {
    let classes = chances.len();
    let entry = |i: usize, j: usize| match i == j {
        true => chances.iter().map(|row| row[i] * row[i]).sum(),
        false => -chances[i][j] * chances[j][i],
    };
    let q: Vec<Vec<f64>> = (0..classes).map(|i| (0..classes).map(|j| entry(i, j)).collect()).collect();
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut p = vec![1.0 / classes as f64; classes];
    for _ in 0..MOST_ROUNDS {
        let mut gradient: Vec<f64> = q.iter().map(|row| dot(row, &p)).collect();
        let value = dot(&p, &gradient);
        if gradient.iter().all(|slope| (slope - value).abs() < TOLERANCE / classes as f64) {
            break;
        }
        for class in 0..classes {
            let change = (dot(&p, &gradient) - gradient[class]) / q[class][class];
            p[class] += change;
            gradient.iter_mut().zip(&q[class]).for_each(|(slope, entry)| *slope += change * entry);
            p.iter_mut().chain(&mut gradient).for_each(|x| *x /= 1.0 + change);
        }
    }
    p
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consistent_odds_give_back_the_probabilities_behind_them() {
        let log_odds = [0.5f64 / 0.3, 0.5 / 0.2, 0.3 / 0.2].map(f64::ln);
        let found = Pairwise::Probabilities.apply(&log_odds, 3);
        assert!(found.iter().zip([0.5, 0.3, 0.2]).all(|(a, b)| (a - b).abs() < 2e-3), "{found:?}");
        assert_eq!(Pairwise::Votes.apply(&log_odds, 3), [2.0, 1.0, 0.0]);
        assert_eq!([1, 2, 3, 6].map(Pairwise::classes), [Some(2), None, Some(3), Some(4)]);
    }
}
