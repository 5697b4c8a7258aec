//! Names the one condition under which memory can come from the heap.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(heap)");
    // Heap memory is reference-counted, which needs compare-and-swap.
    let atomics = env::var("CARGO_CFG_TARGET_HAS_ATOMIC").unwrap_or_default();
    if env::var_os("CARGO_FEATURE_ALLOC").is_some() && atomics.contains("ptr") {
        println!("cargo::rustc-cfg=heap");
    }
}
