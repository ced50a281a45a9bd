//! The one error type.

use std::sync::Arc;
use std::{error, fmt, io};

/// Makes an [`Error`] of a kind from a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::formatted($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns such an error unless a condition holds.
macro_rules! ensure {
    ($condition:expr, $kind:ident, $($message:tt)+) => {
        if !$condition {
            return Err(error!($kind, $($message)+));
        }
    };
}

/// The result type of this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A driver, device or layer is not on this machine.
    Unavailable,
    /// An argument is wrong. Nothing was submitted.
    InvalidArgument,
    /// The device lacks a feature, or one of its limits is exceeded.
    Unsupported,
    /// A kernel's code is malformed, or does not compile.
    InvalidKernel,
    /// There is not enough memory.
    OutOfMemory,
    /// The buffer is mapped or has work pending, or the device is being profiled already.
    Busy,
    /// The buffer has been freed or detached.
    Freed,
    /// A wait timed out. The work continues.
    TimedOut,
    /// The awaited signal or operation can no longer happen.
    Cancelled,
    /// The device has stopped working, and must be opened again.
    DeviceLost,
    /// A file could not be read or written.
    Io,
    /// The driver failed in another way.
    Driver,
    /// The caller's own code failed.
    Other,
}

/// Why something failed. It is cheap to clone, as every waiter of failed work gets the same one.
///
/// ```
/// use gpulap::{Error, ErrorKind};
///
/// let error = Error::new(ErrorKind::Unavailable, "there is no model").with_remedy("Download it");
/// let error = error.about("cannot start");
/// assert_eq!(error.kind(), ErrorKind::Unavailable);
/// assert_eq!(error.to_string(), "cannot start: there is no model. Download it");
/// # Ok::<(), gpulap::Error>(())
/// ```
#[derive(Clone)]
pub struct Error(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    message: String,
    remedy: Option<String>,
    source: Option<Arc<dyn error::Error + Send + Sync>>,
}

impl Error {
    /// An error with this message.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Arc::new(Details { kind, message: message.into(), remedy: None, source: None }))
    }

    /// Wraps one of the caller's errors, which [`Self::get_ref`] returns.
    pub fn other(cause: impl Into<Box<dyn error::Error + Send + Sync>>) -> Self {
        let cause = cause.into();
        Self::new(ErrorKind::Other, cause.to_string()).with_source(cause.into())
    }

    fn with_source(mut self, source: Arc<dyn error::Error + Send + Sync>) -> Self {
        Arc::make_mut(&mut self.0).source = Some(source);
        self
    }

    /// Adds a remedy, which says what to install or set.
    #[must_use]
    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).remedy = Some(remedy.into());
        self
    }

    /// Prefixes the message with `subject`. The kind, the remedy and the wrapped error stay.
    #[cold]
    #[must_use]
    pub fn about(mut self, subject: impl fmt::Display) -> Self {
        Arc::make_mut(&mut self.0).message = format!("{subject}: {}", self.reason());
        self
    }

    /// Returns the kind of error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The error's message, without the [remedy](Self::remedy).
    pub fn reason(&self) -> &str {
        &self.0.message
    }

    /// What to install or set, if the machine lacks something. The whole message ends with it.
    pub fn remedy(&self) -> Option<&str> {
        self.0.remedy.as_deref()
    }

    /// Returns the wrapped error, if any. The message already includes its text.
    pub fn get_ref(&self) -> Option<&(dyn error::Error + Send + Sync + 'static)> {
        self.0.source.as_deref()
    }

    #[cold]
    pub(crate) fn formatted(kind: ErrorKind, message: fmt::Arguments<'_>) -> Self {
        Self::new(kind, message.to_string())
    }

    /// An error for something that is missing from this machine.
    #[cold]
    pub(crate) fn missing(reason: impl Into<String>, remedy: &'static str) -> Self {
        Self::new(ErrorKind::Unavailable, reason).with_remedy(remedy)
    }

    /// An I/O error with the message "cannot `doing`: `cause`".
    #[cold]
    pub(crate) fn io(doing: impl fmt::Display, cause: io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("cannot {doing}: {cause}")).with_source(Arc::new(cause))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.reason())?;
        self.remedy().map_or(Ok(()), |remedy| write!(formatter, ". {remedy}"))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {self}", self.kind())
    }
}

impl error::Error for Error {}
