//! Object pools whose items return when they are dropped.

use std::ops::Deref;
use std::ptr;
use std::sync::Arc;

use ash::prelude::VkResult;
use parking_lot::Mutex;

use crate::prefetch::prefetch_for_writing;

/// Items that are free for reuse.
pub(crate) struct Pool<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Clone for Pool<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> Pool<T> {
    /// Removes a free item from the pool, if there is one.
    pub fn pop(&self) -> Option<T> {
        let mut free = self.0.lock();
        let item = free.pop();
        free.last().inspect(|&next| prefetch_for_writing(ptr::from_ref(next).cast()));
        item
    }

    pub fn push(&self, item: T) {
        self.0.lock().push(item);
    }

    /// Takes a free item. If there is none, `make` supplies one or more.
    pub fn take<I: IntoIterator<Item = T>>(
        &self,
        make: impl FnOnce() -> VkResult<I>,
    ) -> VkResult<Pooled<T>> {
        let mut item = self.pop();
        if item.is_none() {
            // The pool is not locked here, because the driver may take a while.
            let made = make()?;
            let mut free = self.0.lock();
            free.extend(made);
            item = free.pop();
        }
        let item = item.ok_or(ash::vk::Result::ERROR_OUT_OF_POOL_MEMORY)?;
        Ok(Pooled { item: Some(item), pool: Arc::clone(&self.0) })
    }
}

/// An item that returns to its pool when dropped. That calls no Vulkan function, so it may outlive
/// the device.
pub(crate) struct Pooled<T> {
    item: Option<T>,
    pool: Arc<Mutex<Vec<T>>>,
}

impl<T> Deref for Pooled<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.item.as_ref().expect("only `drop` takes the item")
    }
}

impl<T> Drop for Pooled<T> {
    fn drop(&mut self) {
        self.pool.lock().extend(self.item.take());
    }
}
