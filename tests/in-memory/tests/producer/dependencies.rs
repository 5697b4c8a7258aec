//! A default build takes cargo alone.

use std::process::Command;

#[test]
fn the_default_build_for_static_arm_linux_has_no_c_compiler_or_sys_crate() {
    let arguments = "tree --package batchling-std --edges normal,build --prefix none --format {p} --target";
    let tree = Command::new(env!("CARGO")).args(arguments.split(' ')).arg("armv7-unknown-linux-musleabihf").output();
    let tree = String::from_utf8(tree.unwrap().stdout).unwrap();
    let names: Vec<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(names.contains(&"batchling"), "{tree}");
    let needs_c = |name: &&str| name.ends_with("-sys") || ["cc", "cmake", "bindgen", "pkg-config"].contains(name);
    assert_eq!(names.into_iter().find(needs_c), None);
}
