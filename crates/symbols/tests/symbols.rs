//! Names of addresses in programs that the system's compiler builds.

#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use gpulap_symbols::{is_symbols_file, save_symbols, symbols};
use gpulap_synthetic::{Producer, process};
use gpulap_trace::read::Recording;
use gpulap_trace::record::Process;
use tempfile::TempDir;

/// It prints the address of the call on line 4.
const SOURCE: &str = r#"extern "C" int printf(const char*, ...);
__attribute__((noinline)) void launch() { printf("%lu", (long)__builtin_return_address(0) - 1); }
namespace net {
__attribute__((always_inline)) inline void layer() { launch(); }
void forward(int) {
    layer();
}
}
int main() { net::forward(1); }
"#;

const BUILD_ID: [u8; 4] = [0xab, 0xcd, 0x01, 0x23];
const WITH_ID: &str = "-Wl,--build-id=0xabcd0123";
const WITH_LINES: [&str; 2] = ["net::forward(int) app.cpp:6", "net::layer() app.cpp:4"];
const NOTHING: [&str; 0] = [];

struct Program {
    folder: TempDir,
    address: u64,
}

impl Program {
    fn built_with(flags: &str) -> Self {
        let mut program = Self { folder: tempfile::tempdir().unwrap(), address: 0 };
        fs::write(program.path("app.cpp"), SOURCE).unwrap();
        program.address = program.build(flags).parse().unwrap();
        program
    }

    fn build(&self, flags: &str) -> String {
        self.shell(&format!("c++ -no-pie {flags} app.cpp -o app && ./app"))
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        let output = shell.args(["-ec", script]).current_dir(&self.folder).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// Adds a stream to `run.lap`, of a process on this host that starts now.
    fn record(&self, pid: u32, file: &Path, build_id: &[u8]) -> PathBuf {
        let opened_unix_ns = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
        let process = Process { host: gpulap_os::host_name(), opened_unix_ns, ..process(pid) };
        let mut producer = Producer::new(&self.path("run.lap"), &process, &["kernel"]);
        producer.native_stack(0, file.as_os_str().as_bytes(), build_id, self.address);
        producer.close();
        self.path("run.lap")
    }

    fn names(&self, build_id: &[u8]) -> Vec<String> {
        names_in(&self.record(1, &self.path("app"), build_id))
    }
}

fn names_in(folder: &Path) -> Vec<String> {
    let recording = Recording::open(&[folder]).unwrap();
    let all = symbols(&recording).iter().flat_map(|functions| functions.iter());
    all.map(|symbol| match (&symbol.file, symbol.line) {
        (Some(file), Some(line)) => {
            format!("{} {}:{line}", symbol.function, file.rsplit('/').next().unwrap())
        }
        _ => symbol.function.clone(),
    })
    .collect()
}

fn saved_files(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_none_or(|extension| extension != "stream")).collect()
}

#[test]
fn each_source_of_names_is_used_in_turn() {
    let program = Program::built_with(&format!("-g -rdynamic {WITH_ID}"));
    assert_eq!(program.names(&BUILD_ID), WITH_LINES);
    program.shell(
        "objcopy --only-keep-debug --compress-debug-sections app app.debug
         objcopy --strip-debug --add-gnu-debuglink=app.debug app",
    );
    assert_eq!(program.names(&BUILD_ID), WITH_LINES);
    program.shell("rm app.debug");
    assert_eq!(program.names(&BUILD_ID), ["net::forward(int)"]);
    program.shell("strip app");
    assert_eq!(program.names(&BUILD_ID), ["net::forward(int)"]);
}

#[test]
fn a_stripped_function_does_not_take_its_neighbours_name() {
    let export = "-Wl,--export-dynamic-symbol=_Z6launchv";
    let program = Program::built_with(&format!("-s {export} {WITH_ID}"));
    assert!(program.shell("nm -D app").contains("T _Z6launchv"));
    assert_eq!(program.names(&BUILD_ID), NOTHING);
}

#[test]
fn another_build_is_never_used() {
    let program = Program::built_with(&format!("-g {WITH_ID}"));
    assert_eq!(program.names(&[0xab, 0xcd, 0x01, 0x24]), NOTHING);
    assert_eq!(program.names(&[]), NOTHING);

    program.shell("mv app app.debug");
    program.build("-Wl,--build-id=0x99");
    program.shell("objcopy --strip-all --add-gnu-debuglink=app.debug app");
    assert_eq!(program.names(&[0x99]), NOTHING);
}

#[test]
fn a_file_without_a_build_id_is_used_only_while_it_is_unchanged() {
    let program = Program::built_with("-g -Wl,--build-id=none");
    assert_eq!(program.names(&[]), WITH_LINES);
    assert_eq!(program.names(&BUILD_ID), NOTHING);

    let recording = program.record(1, &program.path("app"), &[]);
    let set_modified = |time| fs::File::open(program.path("app")).unwrap().set_modified(time);
    let later = SystemTime::now() + Duration::from_secs(60);
    set_modified(later).unwrap();
    save_symbols(&recording).unwrap();
    assert_eq!(names_in(&recording), NOTHING);

    set_modified(SystemTime::UNIX_EPOCH).unwrap();
    save_symbols(&recording).unwrap();
    set_modified(later).unwrap();
    // What was saved for the first process says nothing about the second.
    program.record(2, &program.path("app"), &[]);
    assert_eq!(names_in(&recording), WITH_LINES);
}

#[test]
fn names_that_ranks_save_at_once_survive_a_rebuild_and_a_move() {
    let program = Program::built_with(&format!("-g {WITH_ID}"));
    let recording = program.record(1, &program.path("app"), &BUILD_ID);
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| save_symbols(&recording).unwrap())));
    });
    save_symbols(&recording).unwrap();
    let [saved] = &saved_files(&recording)[..] else { panic!("there should be one file") };
    assert!(is_symbols_file(saved));
    let permissions = |path: &Path| path.metadata().unwrap().permissions();
    assert_eq!(permissions(saved), permissions(&recording.join("1.stream")));

    program.build("-g -O2 -Wl,--build-id=0x99");
    program.shell("mv run.lap moved.lap");
    assert_eq!(names_in(&program.path("moved.lap")), WITH_LINES);
}

#[test]
fn paths_and_saved_files_that_are_something_else_are_skipped() {
    let program = Program::built_with(&format!("-g {WITH_ID}"));
    program.shell(
        "mkdir run.lap; mkfifo fifo run.lap/0000000000000000.symbols; head -c 900 app > cut
         echo '{\"files\": [{' > run.lap/0000000000000001.symbols",
    );
    for (pid, name) in (2..).zip(["fifo", "run.lap", "cut", "app.cpp", "/dev/zero", "", "a\0b"]) {
        program.record(pid, &program.path(name), &BUILD_ID);
    }
    let recording = program.path("run.lap");
    save_symbols(&recording).unwrap();
    assert_eq!(saved_files(&recording).len(), 2);
    assert_eq!(program.names(&BUILD_ID), WITH_LINES);
}
