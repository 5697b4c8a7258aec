//! Measures of this process.

use std::alloc::System;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use stats_alloc::{INSTRUMENTED_SYSTEM, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Allocations and reallocations so far, on every thread.
pub fn allocations() -> usize {
    let stats = ALLOCATOR.stats();
    stats.allocations + stats.reallocations
}

pub fn heap_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

/// Resident memory, but for the program's own code.
pub fn resident_bytes() -> usize {
    status(Path::new("/proc/self"), "RssAnon") * 1024
}

pub fn descriptors() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

pub fn threads() -> Vec<Thread> {
    fs::read_dir("/proc/self/task").unwrap().map(|entry| Thread(entry.unwrap().path())).collect()
}

pub fn main_thread_sleeps() -> bool {
    fs::read_to_string("/proc/self/status").unwrap().contains("State:\tS")
}

pub struct Thread(PathBuf);

impl Thread {
    pub fn current() -> Self {
        Self(fs::canonicalize("/proc/thread-self").unwrap())
    }

    /// The thread of the only producer.
    pub fn runner() -> Self {
        let is_runner = |thread: &Self| fs::read(thread.0.join("comm")).is_ok_and(|name| name == b"batchling\n");
        threads().into_iter().find(is_runner).unwrap()
    }

    pub fn cpu_time(&self) -> Duration {
        let schedule = fs::read_to_string(self.0.join("schedstat")).unwrap();
        Duration::from_nanos(schedule.split(' ').next().unwrap().parse().unwrap())
    }

    /// How often it has gone to sleep, which is how often it has been woken.
    pub fn wake_ups(&self) -> usize {
        status(&self.0, "voluntary_ctxt_switches")
    }
}

fn status(task: &Path, name: &str) -> usize {
    let status = fs::read_to_string(task.join("status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap();
    value.trim().trim_end_matches(" kB").parse().unwrap()
}
