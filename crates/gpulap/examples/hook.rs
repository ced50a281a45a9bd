//! Watches a buffer change, dispatch by dispatch, without touching the code that submits them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use gpulap::{Buffer, Code, Commands, Device, Dispatch, Hook, Result};

const STEPS: u64 = 4;

const DOUBLE: &str = "
    @group(0) @binding(0) var<storage, read_write> value: u32;
    @compute @workgroup_size(1)
    fn double() { value *= 2; }";

struct Watch {
    /// The value of the kernel's argument after each dispatch.
    history: Buffer,
    log: Mutex<Vec<String>>,
}

impl Hook for Watch {
    fn after(&self, dispatch: &Dispatch, commands: &mut Commands) -> Result<()> {
        let value = &dispatch.arguments[0];
        let offset = dispatch.index * value.bytes();
        commands.copy(value, &self.history.slice(offset..offset + value.bytes())?)
    }

    fn completed(&self, dispatch: &Dispatch, time: Option<Duration>) {
        let time = time.map_or("an unknown time".into(), |time| format!("{time:?}"));
        let line = format!("{} #{} took {time}", dispatch.kernel.name(), dispatch.index);
        self.log.lock().unwrap().push(line);
    }
}

fn main() -> Result<()> {
    let device = Device::open("default")?;
    let double = device.kernel(Code::wgsl(DOUBLE)).build()?;
    let queue = device.queue();
    let value = queue.upload(&[3_u32])?;

    let history = device.buffer(STEPS * value.bytes())?;
    let watch = Arc::new(Watch { history, log: Mutex::default() });
    let _installed = device.add_hook(Arc::clone(&watch))?;
    for _ in 0..STEPS {
        queue.dispatch(&double, 1, &[&value], &()).submit()?;
    }

    assert_eq!(queue.read::<u32>(&watch.history)?, [6, 12, 24, 48]);
    let log = watch.log.lock().unwrap();
    assert_eq!(log.len() as u64, STEPS);
    println!("{}", log.join("\n"));
    Ok(())
}
