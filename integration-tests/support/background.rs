//! A thread that works beside a test or a chaos run until it is told to finish.

use std::{
    sync::mpsc::{self, Receiver, Sender, TryRecvError},
    thread::JoinHandle,
};

/// Dropping it asks the thread to finish too, but does not wait.
pub struct Background<T> {
    /// Nothing is ever sent: the thread finishes once this is dropped.
    keep_going: Sender<()>,
    thread: JoinHandle<T>,
}

/// How the thread learns that it is to finish.
pub struct Stop(Receiver<()>);

impl Stop {
    pub fn is_requested(&self) -> bool {
        self.0.try_recv() != Err(TryRecvError::Empty)
    }
}

impl<T: Send + 'static> Background<T> {
    pub fn start(work: impl FnOnce(Stop) -> T + Send + 'static) -> Self {
        let (keep_going, receiver) = mpsc::channel();
        Self { keep_going, thread: std::thread::spawn(move || work(Stop(receiver))) }
    }

    /// Whether the thread has ended unasked, as it does when it panics.
    pub fn has_ended(&self) -> bool {
        self.thread.is_finished()
    }

    /// Asks the thread to finish, and gives its result.
    pub fn finish(self) -> T {
        drop(self.keep_going);
        self.thread.join().unwrap()
    }
}
