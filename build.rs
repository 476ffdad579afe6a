//! Lets binaries find a prebuilt RocksDB at run time, when the build links one, and keeps checkouts apart.

fn main() {
    // Checkouts share one build cache, and cargo goes by the times of files. So it would take one's build for another's.
    println!("cargo::rerun-if-env-changed=TINE_CHECKOUT");
    println!("cargo::rerun-if-env-changed=ROCKSDB_LIB_DIR");
    // `scripts/fuzz` sets it.
    println!("cargo::rustc-check-cfg=cfg(fuzzing)");
    if let Ok(folder) = std::env::var("ROCKSDB_LIB_DIR") {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    }
}
