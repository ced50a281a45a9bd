//! Where a Metal capture goes.

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A `.gputrace` file.
    Document,
    Xcode,
}

impl Destination {
    /// Returns this destination if Metal `supports` it, or else Xcode, which can export a document.
    pub fn or_fallback(self, supports: impl Fn(Self) -> bool) -> Result<Self, Error> {
        if let Some(found) = [self, Self::Xcode].into_iter().find(|&it| supports(it)) {
            return Ok(found);
        }
        let (reason, remedy) = if supports(Self::Document) {
            ("Xcode is not attached", "Run the program from Xcode, or capture to a .gputrace file")
        } else {
            (
                "Metal's captures are not enabled in this process",
                "Start the program with MTL_CAPTURE_ENABLED=1, or from Xcode",
            )
        };
        Err(Error::Absent { reason, remedy })
    }
}

#[cfg(test)]
mod tests {
    use super::Destination::{self, Document, Xcode};

    fn choose(wanted: Destination, supported: &[Destination]) -> Result<Destination, String> {
        wanted.or_fallback(|it| supported.contains(&it)).map_err(|error| error.to_string())
    }

    #[test]
    fn xcode_replaces_only_a_document_that_cannot_be_written() {
        assert_eq!(choose(Document, &[Document, Xcode]), Ok(Document));
        assert_eq!(choose(Document, &[Document]), Ok(Document));
        assert_eq!(choose(Document, &[Xcode]), Ok(Xcode));
        assert_eq!(choose(Xcode, &[Document, Xcode]), Ok(Xcode));
    }

    #[test]
    fn a_refusal_names_what_is_missing() {
        assert!(choose(Xcode, &[Document]).unwrap_err().contains("Xcode is not attached"));
        for wanted in [Document, Xcode] {
            assert!(choose(wanted, &[]).unwrap_err().contains("MTL_CAPTURE_ENABLED=1"));
        }
    }
}
