//! An executor that idles in WFI. Embassy's own uses WFE, on which QEMU spins a core of the host.

use core::sync::atomic::{AtomicBool, Ordering};

use embassy_executor::{Spawner, raw};

static HAS_WORK: AtomicBool = AtomicBool::new(false);

#[unsafe(export_name = "__pender")]
fn pend(_context: *mut ()) {
    HAS_WORK.store(true, Ordering::Release);
}

/// The executor to name in `#[embassy_executor::main]`.
pub struct Executor(raw::Executor);

impl Executor {
    /// An executor with no task.
    #[expect(clippy::new_without_default, reason = "only the `main` macro calls it")]
    pub fn new() -> Self {
        Self(raw::Executor::new(core::ptr::null_mut()))
    }

    /// Runs the tasks that `spawn` starts, for ever.
    pub fn run(&'static mut self, spawn: impl FnOnce(Spawner)) -> ! {
        split_stack();
        spawn(self.0.spawner());
        loop {
            // SAFETY: this loop is the only caller, so polls never nest.
            unsafe { self.0.poll() };
            // WFI ends on an interrupt even while they are masked, so no wake-up slips between.
            cortex_m::interrupt::free(|_| {
                if !HAS_WORK.swap(false, Ordering::Acquire) {
                    cortex_m::asm::wfi();
                }
            });
        }
    }
}

/// Gives interrupts a stack of their own, so that what they and the tasks use can be measured apart.
fn split_stack() {
    // SAFETY: this code goes on with the stack that it has, now as the process stack, and no interrupt is under way.
    unsafe {
        core::arch::asm!(
            "mrs {0}, msp",
            "msr psp, {0}",
            "movs {0}, #2",
            "msr control, {0}",
            "isb",
            "ldr {0}, =_interrupt_stack_start",
            "msr msp, {0}",
            out(reg) _,
        );
    }
}
