//! Warnings that a result may be less accurate than it seems.

use std::cell::RefCell;

use crate::text::inert;

thread_local! {
    /// Those of the innermost [`with_warnings`] on this thread, if it is in one.
    static COLLECTED: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

/// Does some work, and returns its result with the warnings about accuracy that Comte's calls gave on this thread.
///
/// Anywhere else, they are logged through the `log` crate. Each is one line that names the cause and the remedy.
///
/// | call | warns that |
/// | --- | --- |
/// | compiling | the error would swamp the results |
/// | encrypting, simulating | a value is off the grid that a comparison expects |
/// | running | an input is the result of another program than the one that was declared |
/// | decrypting, simulating | comparisons fell in their gaps, and may have moved a result beyond its stated error |
///
/// ```
/// use comte::{Options, Trace, with_warnings};
///
/// let trace = Trace::new();
/// let x = trace.input("x", &[2], 0.0..=1000.0);
/// let program = trace.finish(&[("y", &x.greater(500.0))])?.compile(&Options::new())?;
///
/// let (result, warnings) = with_warnings(|| program.simulate(&[[3.0, 500.2].into()]));
/// assert!(result.is_ok() && warnings[0].contains("too close"));
/// # Ok::<(), comte::Error>(())
/// ```
pub fn with_warnings<T>(work: impl FnOnce() -> T) -> (T, Vec<String>) {
    let _outer = Outer(COLLECTED.replace(Some(Vec::new())));
    let result = work();
    (result, COLLECTED.take().unwrap_or_default())
}

/// Puts back what an enclosing call had collected, even after a panic.
struct Outer(Option<Vec<String>>);

impl Drop for Outer {
    fn drop(&mut self) {
        COLLECTED.set(self.0.take());
    }
}

pub(crate) fn warn(warnings: impl IntoIterator<Item = impl AsRef<str>>) {
    for warning in warnings {
        let warning = inert(warning.as_ref());
        let uncollected = COLLECTED.with_borrow_mut(|collected| match collected {
            Some(collected) => {
                collected.push(warning);
                None
            }
            None => Some(warning),
        });
        uncollected.into_iter().for_each(|warning| log::warn!("{warning}"));
    }
}
