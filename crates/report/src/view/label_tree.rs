//! Follows each queue's open labels, and gives every path of labels a number.

use std::rc::Rc;

use foldhash::HashMap;
use gpulap_trace::read::{Execution, Work};

/// A label can hold a frame number, so there may be as many paths as submissions.
const MAX_PATHS: usize = 50_000;

/// New paths are also refused once all of them together are this long.
const MAX_TEXT_BYTES: usize = 32 << 20;

/// Stands for every path beyond the limits. Its parent is the root.
pub(crate) const OTHERS: usize = 1;

pub(crate) const ROOT: usize = 0;

pub(crate) struct Path {
    pub(crate) parent: usize,
    pub(crate) depth: usize,
    /// Its labels, outermost first, joined by ` > `.
    pub(crate) text: Rc<str>,
    /// Where in `text` the innermost label begins.
    name_at: usize,
    children: HashMap<Box<[u8]>, usize>,
}

impl Path {
    pub(crate) fn name(&self) -> &str {
        &self.text[self.name_at..]
    }
}

/// What happens along a queue.
pub(crate) enum Step<'a> {
    /// The innermost label of this path opens.
    Open(usize),
    /// The innermost open label closes.
    Close,
    /// The execution at this position in its work runs inside this path.
    Run { position: usize, execution: &'a Execution, path: &'a Path },
}

pub(crate) struct LabelTree {
    /// Parents come before their children.
    pub(crate) paths: Vec<Path>,
    text_bytes: usize,
    overflowed: bool,
    /// For each queue, the paths of its open labels.
    open: Vec<Vec<usize>>,
}

impl LabelTree {
    pub(crate) fn new(queues: usize) -> Self {
        let path = |text: &str, depth| Path {
            parent: ROOT,
            depth,
            text: text.into(),
            name_at: 0,
            children: HashMap::default(),
        };
        let paths = vec![path("", 0), path("(other labels)", 1)];
        Self { paths, text_bytes: 0, overflowed: false, open: vec![Vec::new(); queues] }
    }

    /// Calls `visit` with each step of `work`, in order.
    pub(crate) fn walk<E>(
        &mut self,
        work: &Work,
        mut visit: impl FnMut(Step<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut open = std::mem::take(&mut self.open[work.queue]);
        let innermost = |open: &[usize]| open.last().copied().unwrap_or(ROOT);

        // Labels may have closed between submissions, or opened in a block that was lost.
        let mut lasting = Vec::new();
        for label in work.open_labels() {
            lasting.push(self.child(innermost(&lasting), label));
        }
        let kept = open.iter().zip(&lasting).take_while(|(a, b)| a == b).count();
        open.drain(kept..).try_for_each(|_| visit(Step::Close))?;
        open.extend(&lasting[kept..]);
        lasting[kept..].iter().try_for_each(|&path| visit(Step::Open(path)))?;

        let mut marks = work.marks().peekable();
        for position in 0..=work.executions.len() {
            while let Some(mark) = marks.next_if(|mark| mark.position == position) {
                if let Some(label) = mark.opens {
                    open.push(self.child(innermost(&open), label));
                    visit(Step::Open(innermost(&open)))?;
                } else if open.pop().is_some() {
                    visit(Step::Close)?;
                }
            }
            if let Some(execution) = work.executions.get(position) {
                visit(Step::Run { position, execution, path: &self.paths[innermost(&open)] })?;
            }
        }
        self.open[work.queue] = open;
        Ok(())
    }

    /// A warning, if any path became [`OTHERS`].
    pub(crate) fn overflow(&self) -> Option<String> {
        self.overflowed.then(|| {
            format!(
                "There are too many different labels (at most {MAX_PATHS} are kept); the later \
                 ones share one name."
            )
        })
    }

    fn child(&mut self, parent: usize, label: &[u8]) -> usize {
        if let Some(&known) = self.paths[parent].children.get(label) {
            return known;
        }
        let kept = self.paths.len() - (OTHERS + 1);
        if kept >= MAX_PATHS || self.text_bytes >= MAX_TEXT_BYTES {
            self.overflowed = true;
            return OTHERS;
        }
        let number = self.paths.len();
        let outer = &mut self.paths[parent];
        outer.children.insert(label.into(), number);
        let prefix = if parent == ROOT { String::new() } else { format!("{} > ", outer.text) };
        let depth = outer.depth + 1;
        let name_at = prefix.len();
        let text: Rc<str> = (prefix + &String::from_utf8_lossy(label)).into();
        self.text_bytes += text.len();
        self.paths.push(Path { parent, depth, text, name_at, children: HashMap::default() });
        number
    }
}
