//! Interned C strings, which last as long as the process.

use std::ffi::CStr;

use foldhash::HashSet;
use parking_lot::Mutex;

const MAX_BYTES: usize = 32 << 20;

/// What keeping a text costs beyond its own bytes.
const OVERHEAD_BYTES: usize = 64;

#[derive(Default)]
struct Interned {
    all: HashSet<&'static CStr>,
    bytes: usize,
}

#[derive(Default)]
pub struct Interner(Mutex<Interned>);

impl Interner {
    /// Returns the interned copy of a text, or `None` if there is no room for another.
    pub fn intern(&self, text: &CStr) -> Option<&'static CStr> {
        let Interned { all, bytes } = &mut *self.0.lock();
        if !all.contains(text) && *bytes < MAX_BYTES {
            *bytes += text.count_bytes() + OVERHEAD_BYTES;
            all.insert(Box::leak(text.into()));
        }
        all.get(text).copied()
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;

    use super::*;

    #[test]
    fn once_it_is_full_only_known_texts_are_found() {
        let texts = Interner::default();
        let first = texts.intern(c"first").unwrap().as_ptr();
        assert!(texts.intern(&CString::new(vec![b'x'; MAX_BYTES]).unwrap()).is_some());
        assert_eq!(texts.intern(c"second"), None);
        assert_eq!(texts.intern(&CString::from(c"first")).map(CStr::as_ptr), Some(first));
    }
}
