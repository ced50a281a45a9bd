//! Carries labels from the thread that submits a dispatch to the one that writes it.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use gpulap_probe_common::labels::{Labels, follow};
use gpulap_trace::write::BatchWriter;
use parking_lot::Mutex;

#[derive(Default)]
pub struct QueueLabels {
    /// The submissions at which the labels change, and that have not been written.
    changes: VecDeque<(u64, Labels)>,
    /// The labels of the last submission.
    submitted: Labels,
    /// The labels that are open in the recording.
    written: Labels,
}

#[derive(Default)]
pub struct LabelsByQueue(Mutex<HashMap<u64, Arc<Mutex<QueueLabels>>>>);

impl LabelsByQueue {
    pub fn of(&self, queue: u64) -> Arc<Mutex<QueueLabels>> {
        Arc::clone(self.0.lock().entry(queue).or_default())
    }

    pub fn remove(&self, queue: u64) {
        self.0.lock().remove(&queue);
    }
}

impl QueueLabels {
    /// Submissions come in the order of their numbers.
    pub fn submit(&mut self, submission: u64, labels: Labels) {
        let is_same = labels.iter().map(Arc::as_ptr).eq(self.submitted.iter().map(Arc::as_ptr));
        if !is_same {
            self.changes.push_back((submission, labels.clone()));
            self.submitted = labels;
        }
    }

    /// Opens the labels of a submission that is about to be written.
    pub fn write(&mut self, submission: u64, batches: &mut BatchWriter<'_>) {
        while let Some((_, labels)) = self.changes.pop_front_if(|change| change.0 <= submission) {
            follow(&mut self.written, &labels, batches);
        }
    }
}
