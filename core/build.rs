//! Names the conditions that Cargo's features alone do not tell: `heap`, `all_features`, `for_speed` and `logs`.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(heap)");
    // Heap memory is reference-counted, which needs compare-and-swap.
    let atomics = env::var("CARGO_CFG_TARGET_HAS_ATOMIC").unwrap_or_default();
    if env::var_os("CARGO_FEATURE_ALLOC").is_some() && atomics.contains("ptr") {
        println!("cargo::rustc-cfg=heap");
    }

    println!("cargo::rustc-check-cfg=cfg(all_features)");
    let features = [
        "ADMIN",
        "AMQP",
        "CONSUMER",
        "INTERCEPTORS",
        "LOG",
        "LZ4",
        "METADATA",
        "METRICS",
        "PROVISIONING",
        "SCRAM",
        "SPOOL",
        "TLS",
        "TRANSACTIONS",
        "TYPED",
    ];
    if features.iter().all(|name| env::var_os(format!("CARGO_FEATURE_{name}")).is_some()) {
        println!("cargo::rustc-cfg=all_features");
    }

    // The hot path is inlined into each send, unless that would grow a build that is optimised for size.
    println!("cargo::rustc-check-cfg=cfg(for_speed)");
    if !matches!(env::var("OPT_LEVEL").as_deref(), Ok("s" | "z")) {
        println!("cargo::rustc-cfg=for_speed");
    }

    println!("cargo::rerun-if-env-changed=DEFMT_LOG");
    println!("cargo::rustc-check-cfg=cfg(logs)");
    // defmt compiles warnings out unless its filter has one of these levels, or a bare module path.
    let filter = env::var("DEFMT_LOG").unwrap_or_default();
    let defmt_warns = filter.split(',').any(|rule| !matches!(rule.rsplit('=').next(), Some("" | "off" | "error")));
    if env::var_os("CARGO_FEATURE_LOG").is_some() || env::var_os("CARGO_FEATURE_DEFMT").is_some() && defmt_warns {
        println!("cargo::rustc-cfg=logs");
    }
}
