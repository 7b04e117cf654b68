use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub fn workspace_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn server_program() -> PathBuf {
    env::var_os("DQ_SERVER").map_or("redis-server".into(), PathBuf::from)
}

/// The `redis-cli` that came with the server.
pub fn cli_program() -> PathBuf {
    server_program().with_file_name("redis-cli")
}

pub fn module_path() -> &'static Path {
    static PATH: LazyLock<PathBuf> =
        LazyLock::new(|| env::var_os("DQ_MODULE").map_or_else(build_module, PathBuf::from));
    &PATH
}

/// Cargo in the workspace, without what the cargo that runs us has said of this package. Some build
/// scripts watch those variables, and the two would keep rebuilding each other's work.
pub fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            cargo.env_remove(name);
        }
    }
    cargo.current_dir(workspace_root());
    cargo
}

/// Cargo does not build a cdylib for another package's tests.
fn build_module() -> PathBuf {
    let target = workspace_root().join("target");
    let built = cargo()
        .args(["build", "--quiet", "--release", "-p", "redis-dq-module"])
        .arg("--target-dir")
        .arg(&target)
        .status();
    assert!(built.unwrap().success(), "the module does not build");
    target.join(format!("release/libdq{}", env::consts::DLL_SUFFIX))
}

/// The program `dq`, built on first use, and with none of the caller's settings for it.
pub fn dq() -> Command {
    static PATH: LazyLock<PathBuf> = LazyLock::new(|| {
        let target = workspace_root().join("target");
        // With the examples, features resolve as in `cargo test`, so no dependency is built again.
        let (directory, arguments): (_, &[_]) = match cfg!(debug_assertions) {
            true => ("debug", &["--workspace", "--bin", "dq", "--examples"]),
            false => ("release", &["--release", "-p", "redis-dq-cli"]),
        };
        let built = cargo()
            .args(["build", "--quiet"])
            .args(arguments)
            .arg("--target-dir")
            .arg(&target)
            .status();
        assert!(built.unwrap().success(), "dq does not build");
        target.join(directory).join("dq")
    });
    let mut dq = Command::new(&*PATH);
    dq.env_remove("REDIS_URL").env_remove("DQ_PASSWORD");
    dq
}
