#![no_std]
#![no_main]
extern crate alloc;
mod crypto;
#[global_allocator]
static HEAP: embedded_alloc::LlffHeap = embedded_alloc::LlffHeap::empty();
#[embassy_executor::main(executor = "board::Executor", entry = "cortex_m_rt::entry")]
async fn main(spawner: embassy_executor::Spawner) { board::start(spawner); core::hint::black_box(crypto::provider()); }
