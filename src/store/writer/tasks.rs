//! Writes that run in the background, within a memory bound. None starts far ahead of one that is stuck.

use std::collections::VecDeque;

use tokio_util::task::AbortOnDropHandle;

use crate::store::Result;

pub(super) struct Tasks {
    /// Oldest first, each with the bytes that it holds.
    running: VecDeque<(AbortOnDropHandle<Result<()>>, usize)>,
    max_count: usize,
    max_bytes: usize,
}

impl Tasks {
    /// One task is always allowed.
    pub(super) fn new(max_count: usize, max_bytes: usize) -> Self {
        Self { running: VecDeque::new(), max_count, max_bytes }
    }

    /// Starts `task`, which holds `bytes`, once there is room.
    pub(super) async fn spawn(
        &mut self,
        bytes: usize,
        task: impl Future<Output = Result<()>> + Send + 'static,
    ) -> Result<()> {
        self.join_while(|tasks| {
            let held: usize = tasks.running.iter().map(|(_, bytes)| bytes).sum();
            tasks.running.len() >= tasks.max_count || held + bytes > tasks.max_bytes
        })
        .await?;
        self.running.push_back((AbortOnDropHandle::new(tokio::spawn(task)), bytes));
        Ok(())
    }

    /// Fails if a task has, and waits for none.
    pub(super) async fn check(&mut self) -> Result<()> {
        self.join_while(|tasks| tasks.running.front().is_some_and(|(task, _)| task.is_finished())).await
    }

    pub(super) async fn join(&mut self) -> Result<()> {
        self.join_while(|_| true).await
    }

    /// Hands over the tasks that are running.
    pub(super) fn split_off(&mut self) -> Self {
        Self { running: std::mem::take(&mut self.running), ..*self }
    }

    async fn join_while(&mut self, must_wait: impl Fn(&Self) -> bool) -> Result<()> {
        while must_wait(self)
            && let Some((task, _)) = self.running.front_mut()
        {
            let outcome = task.await;
            self.running.pop_front();
            outcome??;
        }
        Ok(())
    }
}
