//! The memory of a NumPy array or a torch tensor, as rows of numbers.

use pyo3::{
    buffer::{ElementType, PyUntypedBuffer},
    exceptions::{PyTypeError, PyValueError},
    intern,
    prelude::*,
    sync::PyOnceLock,
    types::PyTuple,
};
use std::ptr::NonNull;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Int32,
    Int64,
    Float32,
    Float16,
    BFloat16,
}

impl Kind {
    const ALL: [Self; 5] = [Self::Int32, Self::Int64, Self::Float32, Self::Float16, Self::BFloat16];

    fn name(self) -> &'static str {
        ["int32", "int64", "float32", "float16", "bfloat16"][self as usize]
    }

    fn bytes(self) -> usize {
        [4, 8, 4, 2, 2][self as usize]
    }
}

/// A number for which every pattern of bits is a value.
pub trait Number: Copy {}
impl Number for u16 {}
impl Number for u32 {}
impl Number for i64 {}
impl Number for f32 {}

/// A writable, contiguous and aligned array of one or two dimensions, in the CPU's memory.
pub struct Array<'a, 'py> {
    start: NonNull<u8>,
    pub kind: Kind,
    pub rows: usize,
    pub columns: usize,
    /// These keep the memory alive.
    _object: &'a Bound<'py, PyAny>,
    _buffer: Option<PyUntypedBuffer>,
}

/// What either library tells of an array.
struct Facts {
    start: *mut u8,
    kind: Option<Kind>,
    shape: Option<(usize, usize)>,
    is_plain: bool,
}

fn of_buffer(buffer: &PyUntypedBuffer) -> Facts {
    let is_native = matches!(buffer.format().to_bytes(), [_] | [b'@' | b'=', _]);
    let kind = match (ElementType::from_format(buffer.format()), buffer.item_size()) {
        (ElementType::SignedInteger { .. }, 4) => Some(Kind::Int32),
        (ElementType::SignedInteger { .. }, 8) => Some(Kind::Int64),
        (ElementType::Float { .. }, 4) => Some(Kind::Float32),
        _ => (buffer.format() == c"e").then_some(Kind::Float16),
    };
    let shape = match *buffer.shape() {
        [columns] => Some((1, columns)),
        [rows, columns] => Some((rows, columns)),
        _ => None,
    };
    let is_plain = buffer.is_c_contiguous() && !buffer.readonly();
    Facts { start: buffer.buf_ptr().cast(), kind: kind.filter(|_| is_native), shape, is_plain }
}

/// torch's `Tensor`, and its types of numbers. They are looked up when the first tensor comes.
static TORCH: PyOnceLock<(Py<PyAny>, Vec<Py<PyAny>>)> = PyOnceLock::new();

/// Those types, if `object` is a tensor.
fn torch(object: &Bound<PyAny>) -> PyResult<Option<&'static [Py<PyAny>]>> {
    let py = object.py();
    if !object.hasattr(intern!(py, "data_ptr"))? {
        return Ok(None);
    }
    let (tensor, kinds) = TORCH.get_or_try_init(py, || {
        let named = |name| py.import("torch")?.getattr(name).map(Bound::unbind);
        Ok::<_, PyErr>((
            named("Tensor")?,
            Kind::ALL.map(|kind| named(kind.name())).into_iter().collect::<PyResult<_>>()?,
        ))
    })?;
    Ok(object.get_type().is_subclass(tensor.bind(py))?.then_some(kinds))
}

/// Asking a tensor for these takes half the time of making a NumPy array of it.
fn of_tensor(tensor: &Bound<PyAny>, kinds: &[Py<PyAny>]) -> PyResult<Facts> {
    let py = tensor.py();
    let (dtype, sizes) = (tensor.getattr(intern!(py, "dtype"))?, tensor.getattr(intern!(py, "shape"))?);
    let shape = match sizes.cast::<PyTuple>()?.len() {
        1 => Some((1, sizes.get_item(0)?.extract()?)),
        2 => Some(sizes.extract()?),
        _ => None,
    };
    let is_plain = tensor.getattr(intern!(py, "is_cpu"))?.is_truthy()?
        && tensor.call_method0(intern!(py, "is_contiguous"))?.is_truthy()?;
    let start = if is_plain { tensor.call_method0(intern!(py, "data_ptr"))?.extract()? } else { 0 };
    let kind = kinds.iter().position(|kind| dtype.is(kind)).map(|index| Kind::ALL[index]);
    Ok(Facts { start: std::ptr::with_exposed_provenance_mut(start), kind, shape, is_plain })
}

impl<'a, 'py> Array<'a, 'py> {
    /// `name` is what errors call it.
    pub fn new(object: &'a Bound<'py, PyAny>, name: &str, kinds: &[Kind]) -> PyResult<Self> {
        let wrong_type = |given: String| {
            let kinds = Vec::from_iter(kinds.iter().map(|kind| kind.name())).join(" or ");
            PyTypeError::new_err(format!("{name} must be a NumPy array or a torch tensor of {kinds}, not {given}"))
        };
        let known = TORCH.get(object.py()).filter(|torch| object.get_type().is(&torch.0));
        let buffer = known.is_none().then(|| PyUntypedBuffer::get(object).ok()).flatten();
        let facts = match (&buffer, known) {
            (Some(buffer), _) => of_buffer(buffer),
            (None, Some((_, kinds))) => of_tensor(object, kinds)?,
            (None, None) => {
                of_tensor(object, torch(object)?.ok_or_else(|| wrong_type(object.get_type().to_string()))?)?
            }
        };
        let told = |attribute| object.getattr(attribute).unwrap_or(object.get_type().into_any()).to_string();
        let kind = facts.kind.filter(|kind| kinds.contains(kind)).ok_or_else(|| wrong_type(told("dtype")))?;
        let (rows, columns) = facts.shape.filter(|shape| shape.1 > 0).ok_or_else(|| {
            PyValueError::new_err(format!("{name} must be a row or a matrix, not of the shape {}", told("shape")))
        })?;
        let start = if rows == 0 { Some(NonNull::<i64>::dangling().cast()) } else { NonNull::new(facts.start) };
        let start = start.filter(|start| facts.is_plain && start.addr().get() % kind.bytes() == 0);
        let start = start
            .ok_or_else(|| PyValueError::new_err(format!("{name} must be contiguous, writable and on the CPU")))?;
        Ok(Self { start, kind, rows, columns, _object: object, _buffer: buffer })
    }

    /// A bitmask.
    pub fn of_masks(object: &'a Bound<'py, PyAny>) -> PyResult<Self> {
        Self::new(object, "the bitmask", &[Kind::Int32])
    }

    /// Fails unless its rows are masks of this vocabulary.
    pub fn check_width(&self, vocabulary: &sconce::Vocabulary) -> PyResult<()> {
        let (columns, width, words) = (self.columns, vocabulary.width(), vocabulary.mask_words());
        (columns == words).then_some(()).ok_or_else(|| {
            PyValueError::new_err(format!(
                "the bitmask has rows of {columns} words, and the vocabulary's width of {width} needs {words}"
            ))
        })
    }

    pub fn check_rows(&self, rows: usize) -> PyResult<()> {
        let fault = || PyValueError::new_err(format!("the bitmask has {} rows, and {rows} are needed", self.rows));
        (self.rows == rows).then_some(()).ok_or_else(fault)
    }

    /// Fails if the two share memory.
    pub fn check_apart(&self, other: &Array) -> PyResult<()> {
        let end = |array: &Array| array.start.addr().get() + array.rows * array.columns * array.kind.bytes();
        let is_apart = end(self) <= other.start.addr().get() || end(other) <= self.start.addr().get();
        is_apart.then_some(()).ok_or_else(|| PyValueError::new_err("the two arrays must not share memory"))
    }

    /// Its rows. `T` must have the size of its numbers.
    #[allow(unsafe_code)]
    pub fn rows<T: Number>(&mut self) -> std::slice::ChunksExactMut<'_, T> {
        assert_eq!(size_of::<T>(), self.kind.bytes());
        // SAFETY: `new` checked that so many aligned numbers lie there, and their owner outlives the borrow. As with any
        // of NumPy's own functions, the caller keeps other threads from using the array during the call.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast().as_ptr(), self.rows * self.columns) }
            .chunks_exact_mut(self.columns)
    }
}

pub fn no_such_row(row: usize, rows: usize) -> PyErr {
    PyValueError::new_err(format!(
        "row {row} is {}",
        if row < rows { "named twice".into() } else { format!("beyond the bitmask's {rows} rows") }
    ))
}
