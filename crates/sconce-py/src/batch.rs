//! Steps for a whole batch, without the GIL.

use crate::{
    array::{Array, Kind, Number, no_such_row},
    error::{refusal, with},
    matcher::Matcher,
    pool,
};
use pyo3::{exceptions::PyValueError, prelude::*};
use sconce::Token;

/// The bits of minus infinity in the two kinds of half-precision float.
const NEVER_F16: u16 = 0xFC00;
const NEVER_BF16: u16 = 0xFF80;

/// For a small batch, allocating would be a good part of the call.
type Few<T> = smallvec::SmallVec<[T; 4]>;

type Row<'py> = Option<Bound<'py, Matcher>>;

fn borrowed<'py>(matchers: &[Row<'py>]) -> PyResult<Few<Option<PyRefMut<'py, Matcher>>>> {
    let busy = |_| PyValueError::new_err("a matcher is in the list twice, or another thread is using it");
    matchers.iter().map(|matcher| matcher.as_ref().map(Bound::try_borrow_mut).transpose().map_err(busy)).collect()
}

fn check_count(matchers: usize, count: usize, what: &str) -> PyResult<()> {
    let fault = || PyValueError::new_err(format!("there are {matchers} matchers and {count} {what}"));
    (matchers == count).then_some(()).ok_or_else(fault)
}

#[pyfunction]
#[pyo3(signature = (matchers, bitmask, rows = None))]
pub fn fill_masks(matchers: Vec<Row>, bitmask: &Bound<PyAny>, rows: Option<Vec<usize>>) -> PyResult<()> {
    let (py, mut matchers, mut bitmask) = (bitmask.py(), borrowed(&matchers)?, Array::of_masks(bitmask)?);
    matchers.iter().flatten().try_for_each(|matcher| bitmask.check_width(matcher.0.vocabulary()))?;
    check_count(matchers.len(), rows.as_ref().map_or(bitmask.rows, Vec::len), "rows")?;
    let (count, mut masks) = (bitmask.rows, Few::from_iter(bitmask.rows::<u32>().map(Some)));
    let work = matchers.iter_mut().enumerate().map(|(index, matcher)| {
        let row = rows.as_ref().map_or(index, |rows| rows[index]);
        let mask = masks.get_mut(row).and_then(Option::take).ok_or_else(|| no_such_row(row, count))?;
        Ok((matcher.as_mut().map(|matcher| &mut matcher.0), mask))
    });
    let mut work = work.collect::<PyResult<Few<_>>>()?;
    py.detach(|| {
        pool::each(&mut work, |(matcher, mask)| match matcher {
            Some(matcher) => matcher.fill_mask(mask),
            None => mask.fill(u32::MAX),
        })
    });
    Ok(())
}

#[pyfunction]
pub fn accept_tokens(matchers: Vec<Row>, tokens: Vec<Token>) -> PyResult<()> {
    check_count(matchers.len(), tokens.len(), "tokens")?;
    let mut matchers = borrowed(&matchers)?;
    let refused = matchers
        .iter_mut()
        .zip(tokens)
        .enumerate()
        .find_map(|(row, (matcher, token))| Some((row, matcher.as_mut()?.0.accept(token).err()?)));
    let Some((row, cause)) = refused else { return Ok(()) };
    matchers[..row].iter_mut().flatten().try_for_each(|matcher| matcher.0.rollback(1)).map_err(refusal)?;
    Err(with(refusal(cause), "row", row))
}

fn apply<T: Number + Send>(
    py: Python,
    logits: &mut Array,
    bitmask: &mut Array,
    apply: impl Fn(&mut [T], &[u32]) + Sync,
) {
    let mut work = Vec::from_iter(logits.rows().zip(bitmask.rows::<u32>()));
    py.detach(|| pool::each(&mut work, |(logits, mask)| apply(logits, mask)));
}

#[pyfunction]
pub fn apply_masks(py: Python, logits: &Bound<PyAny>, bitmask: &Bound<PyAny>) -> PyResult<()> {
    let mut logits = Array::new(logits, "the logits", &[Kind::Float32, Kind::Float16, Kind::BFloat16])?;
    let mut bitmask = Array::of_masks(bitmask)?;
    bitmask.check_rows(logits.rows).and_then(|()| bitmask.check_apart(&logits))?;
    match logits.kind {
        Kind::Float32 => apply(py, &mut logits, &mut bitmask, sconce::mask_logits),
        kind => {
            let never = if kind == Kind::Float16 { NEVER_F16 } else { NEVER_BF16 };
            apply(py, &mut logits, &mut bitmask, |logits, mask| sconce::mask_half_logits(logits, never, mask))
        }
    }
    Ok(())
}
