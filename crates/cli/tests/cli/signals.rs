//! How `gpulap record` forwards signals to the program.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::{fs, thread};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::test_dir::TestDir;
use crate::{FAKE_PROBE, Ran, record, run};

const NONE_PENDING: &str = "ShdPnd:\t0000000000000000";

/// `gpulap record` in a process group of its own, as a shell would start it.
struct Job {
    child: Child,
    pid: Pid,
    stdout: BufReader<ChildStdout>,
    /// The path of the signal monitor's status file under `/proc`.
    monitor_status: String,
    _dir: TestDir,
}

impl Job {
    /// Returns once the program has run `setup` and the monitor exists; it then runs `rest`.
    fn start(setup: &str, rest: &str) -> Self {
        let dir = TestDir::with_recording(1);
        let find = "until monitor=$(grep -lsx 'signal-monitor' -z $(grep -ls \"^PPid:.$PPID$\" \
                    /proc/*/status | sed s/status/cmdline/)); do :; done";
        let script = format!("{FAKE_PROBE}; {setup}; {find}; echo $monitor; {rest}");
        let mut command = record(&dir, "", &script);
        command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        let mut found = String::new();
        stdout.read_line(&mut found).unwrap();
        let monitor_status = found.strip_suffix("cmdline\n").expect(&found).to_owned() + "status";
        let pid = Pid::from_raw(child.id() as i32);
        Self { child, pid, stdout, monitor_status, _dir: dir }
    }

    /// On a busy machine the monitor may take longer to start than gpulap would wait for it.
    fn wait_until_the_monitor_has_taken_its_signals(&self) {
        while !fs::read_to_string(&self.monitor_status).unwrap().contains(NONE_PENDING) {
            thread::yield_now();
        }
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line
    }

    #[track_caller]
    fn assert_table_and_status(mut self, status: i32) {
        // Closing it would end a program that waits in `read`.
        let _stdin = self.child.stdin.take();
        let ran = Ran::from(self.child.wait_with_output().unwrap());
        assert!(ran.status == status && ran.stderr.contains("saxpy"), "{ran:?}");
    }
}

#[test]
fn a_signal_ends_the_program_and_the_table_follows() {
    for signal in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT] {
        for send in [kill::<Signal>, killpg::<Signal>] {
            // The tests themselves may have been started with these signals ignored.
            let mut job = Job::start("true", "exec env --default-signal sh -c 'echo; read line'");
            job.line();
            send(job.pid, signal).unwrap();
            job.assert_table_and_status(128 + signal as i32);
        }
    }
}

#[test]
fn a_signal_arrives_once_whether_it_is_sent_to_us_or_to_the_group() {
    let traps = "trap 'echo usr1' USR1; trap 'echo term; exit 7' TERM";
    let mut job = Job::start(traps, "while :; do :; done");
    // While gpulap is stopped, it cannot forward a second copy so soon that the two merge.
    kill(job.pid, Signal::SIGSTOP).unwrap();
    killpg(job.pid, Signal::SIGUSR1).unwrap();
    assert_eq!(job.line(), "usr1\n");
    job.wait_until_the_monitor_has_taken_its_signals();
    kill(job.pid, Signal::SIGCONT).unwrap();
    kill(job.pid, Signal::SIGTERM).unwrap();
    assert_eq!(job.line(), "term\n");
    job.assert_table_and_status(7);
}

#[test]
fn a_child_that_outlives_the_program_does_not_hold_us_up() {
    let mut job = Job::start("exec 3<&0", "(read line <&3; echo orphan) 2>&- &");
    let stdin = job.child.stdin.take();
    assert!(job.child.wait().unwrap().success());
    drop(stdin);
    let mut rest = String::new();
    job.stdout.read_to_string(&mut rest).unwrap();
    assert_eq!(rest, "orphan\n");
}

#[test]
fn the_program_inherits_the_mask_and_dispositions_that_it_would_have_had() {
    let dir = TestDir::new();
    let show = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"];
    for setup in
        [&["--default-signal"][..], &["--ignore-signal=INT,PIPE,CHLD", "--block-signal=TERM"]]
    {
        let under = |wrapper: &[&str]| {
            let mut command = Command::new("env");
            command.current_dir(&dir).env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
            let ran = run(command.args(setup).args(wrapper).args(show));
            assert_eq!((ran.status, ran.stdout.lines().count()), (0, 2), "{ran:?}");
            ran.stdout
        };
        assert_eq!(under(&[env!("CARGO_BIN_EXE_gpulap"), "record", "--"]), under(&[]));
    }
}
