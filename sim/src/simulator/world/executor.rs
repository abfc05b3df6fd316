//! Tasks on one thread. The executor knows which are ready; which of them moves is decided elsewhere.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use crate::helpers::Lock;

/// Tasks in the order of their creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskNo(u64);

pub(crate) struct Executor<F> {
    tasks: BTreeMap<TaskNo, Spawned<F>>,
    woken: Arc<Lock<VecDeque<TaskNo>>>,
    created: u64,
}

struct Spawned<F> {
    future: F,
    alarm: Arc<Alarm>,
    waker: Waker,
}

struct Alarm {
    task: TaskNo,
    /// Raised while the task is in the queue, and for good once it has ended.
    rung: AtomicBool,
    woken: Arc<Lock<VecDeque<TaskNo>>>,
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.rung.swap(true, Ordering::Relaxed) {
            self.woken.lock().push_back(self.task);
        }
    }
}

impl<F: Future + Unpin> Executor<F> {
    pub(crate) fn new() -> Self {
        Self { tasks: BTreeMap::new(), woken: Arc::default(), created: 0 }
    }

    /// Adds a task, ready to run.
    pub(crate) fn spawn(&mut self, future: F) -> TaskNo {
        self.created += 1;
        let task = TaskNo(self.created);
        let alarm = Arc::new(Alarm { task, rung: AtomicBool::new(false), woken: self.woken.clone() });
        alarm.wake_by_ref();
        self.tasks.insert(task, Spawned { future, waker: alarm.clone().into(), alarm });
        task
    }

    /// The task that has been ready for longest.
    pub(crate) fn first_ready(&self) -> Option<TaskNo> {
        self.woken.lock().front().copied()
    }

    /// Shows the ready tasks, in the order in which they were woken.
    pub(crate) fn each_ready(&self, mut visit: impl FnMut(TaskNo, &F)) {
        self.woken.lock().iter().for_each(|task| visit(*task, &self.tasks[task].future));
    }

    pub(crate) fn get(&self, task: TaskNo) -> Option<&F> {
        self.tasks.get(&task).map(|task| &task.future)
    }

    pub(crate) fn alive(&self) -> impl Iterator<Item = (TaskNo, &F)> {
        self.tasks.iter().map(|(number, task)| (*number, &task.future))
    }

    /// Runs a task to its next suspension point. One that ends is dropped before this returns.
    pub(crate) fn poll(&mut self, number: TaskNo) -> Poll<F::Output> {
        let task = self.tasks.get_mut(&number).expect("only live tasks are polled");
        task.alarm.leave_queue();
        task.alarm.rung.store(false, Ordering::Relaxed);
        let result = Pin::new(&mut task.future).poll(&mut Context::from_waker(&task.waker));
        if result.is_ready() {
            self.remove(number);
        }
        result
    }

    /// Takes a task away at whatever suspension point it has reached.
    pub(crate) fn remove(&mut self, number: TaskNo) -> Option<F> {
        let task = self.tasks.remove(&number)?;
        task.alarm.leave_queue();
        Some(task.future)
    }
}

impl Alarm {
    fn leave_queue(&self) {
        if self.rung.swap(true, Ordering::Relaxed) {
            let mut woken = self.woken.lock();
            if let Some(place) = woken.iter().position(|task| *task == self.task) {
                woken.remove(place);
            }
        }
    }
}
