//! CUPTI's one subscription, through which it calls us on the program's own threads.
//!
//! While we hold it, a program's own profiler would silently get nothing. So we hand it over at the
//! moment when the program asks for it, unless counters, a capture or a replacement needs it.

mod redirect;

use std::cell::Cell;
use std::sync::OnceLock;
use std::{mem, ptr};

use foldhash::HashSet;
use gpulap_cuda::cupti::{Callback, MULTIPLE_SUBSCRIBERS, callback};
use gpulap_cuda::driver::Handle;
use gpulap_cuda::{Pointer, ask};
use gpulap_producer::guard;
use parking_lot::Mutex;

use self::redirect::Redirect;
use crate::{PROBE, Probe};

/// A domain, and a callback id in it.
pub type Event = (u32, u32);

/// `CUPTI_ERROR_UNKNOWN`.
const UNKNOWN_ERROR: u32 = 999;

const LOSS: &str = "has no stacks, labels or times of launch";

#[derive(Default)]
enum State {
    /// We do not hold it, and nobody else is known to.
    #[default]
    Free,
    Ours {
        handle: Handle,
        redirects: Vec<Redirect>,
    },
    Programs,
}

/// The counters, a capture, or the replacement of kernels.
struct Client {
    callback: Callback,
    events: HashSet<Event>,
}

#[derive(Default)]
pub struct Subscription {
    state: Mutex<State>,
    client: OnceLock<Client>,
}

thread_local! {
    /// The client's own calls to the driver are not the program's.
    static IS_IN_CLIENT: Cell<bool> = const { Cell::new(false) };
}

impl Subscription {
    /// Takes it for good, and passes these events to `callback`. There may be one such client.
    ///
    /// # Safety
    ///
    /// The callback understands those events.
    pub unsafe fn take_for(
        &self,
        probe: &Probe,
        callback: Callback,
        events: impl Iterator<Item = Event>,
    ) -> gpulap_cuda::Result<()> {
        let client = self.client.get_or_init(|| Client { callback, events: events.collect() });
        let handle = take(probe, &mut self.state.lock())?;
        let enable = |&(domain, id): &Event| {
            // SAFETY: the subscription is ours.
            unsafe { probe.cupti.cuptiEnableCallback(1, handle, domain, id) }
        };
        client.events.iter().try_for_each(enable)
    }

    /// Whether something has taken it for good.
    pub fn has_client(&self) -> bool {
        self.client.get().is_some()
    }

    /// Takes it until the program asks for it, unless a client has it already.
    pub fn borrow(&self, probe: &Probe) {
        let state = &mut *self.state.lock();
        let problem = match take(probe, state) {
            Ok(_) if self.client.get().is_some() => return,
            Ok(_) => match redirect_subscriptions(probe, state) {
                Ok(()) => return,
                Err(error) => {
                    release(probe, mem::take(state));
                    format!("CUPTI could not be made to tell us of a second client ({error})")
                }
            },
            Err(_) if matches!(state, State::Programs) => return warn_of_program(probe),
            Err(error) => error.to_string(),
        };
        probe.session.sink.warn(format!("CUDA work {LOSS}: {problem}."));
    }

    /// Whether the program has a subscription of its own, or has had one.
    pub fn is_programs(&self) -> bool {
        matches!(*self.state.lock(), State::Programs)
    }

    /// Switches the callbacks for these events on or off, except those that the client needs.
    pub fn enable(&self, probe: &Probe, events: impl Iterator<Item = Event>) {
        if let State::Ours { handle, .. } = *self.state.lock() {
            for (domain, id) in events.filter(|event| self.client_of(*event).is_none()) {
                // SAFETY: the subscription is ours. An id that this version lacks is only an error.
                let _ = unsafe { probe.cupti.cuptiEnableCallback(1, handle, domain, id) };
            }
        }
    }

    fn client_of(&self, event: Event) -> Option<&Client> {
        self.client.get().filter(|client| client.events.contains(&event))
    }
}

fn take(probe: &Probe, state: &mut State) -> gpulap_cuda::Result<Handle> {
    if let State::Ours { handle, .. } = *state {
        return Ok(handle);
    }
    // SAFETY: the callback is a plain function of a library that is never unloaded.
    let taken = ask(|out| unsafe { probe.cupti.cuptiSubscribe(out, on_event, ptr::null_mut()) });
    *state = match &taken {
        &Ok(handle) => State::Ours { handle, redirects: Vec::new() },
        Err(error) if error.code == Some(MULTIPLE_SUBSCRIBERS) => State::Programs,
        Err(_) => State::Free,
    };
    taken
}

fn redirect_subscriptions(probe: &Probe, state: &mut State) -> std::io::Result<()> {
    let State::Ours { redirects, .. } = state else { return Ok(()) };
    let ours = [subscribe as *const (), subscribe_v2 as *const ()];
    for (function, ours) in probe.cupti.subscribe_functions().into_iter().zip(ours) {
        // SAFETY: ours have the types of CUPTI's. A program subscribes from one thread at a time,
        // and not while it initializes the driver.
        redirects.extend(function.map(|it| unsafe { Redirect::new(it, ours.addr()) }).transpose()?);
    }
    Ok(())
}

/// Returns whether CUPTI's functions are as they were.
fn release(probe: &Probe, state: State) -> bool {
    let State::Ours { handle, redirects } = state else { return true };
    // A forked child must not call CUPTI.
    if Probe::get().is_some() {
        // SAFETY: the subscription is ours.
        let _ = unsafe { probe.cupti.cuptiUnsubscribe(handle) };
    }
    redirects.into_iter().all(|redirect| redirect.undo().is_ok())
}

fn warn_of_program(probe: &Probe) {
    let text = format!(
        "The program uses CUPTI itself, and CUPTI serves one client. From then on its CUDA work \
         {LOSS}, and any that is missing here went to the program."
    );
    probe.session.sink.warn_of("cupti", text);
}

/// Gives the subscription up, and then makes the program's call.
fn hand_over(call: impl FnOnce(&Probe) -> gpulap_cuda::Result<()>) -> u32 {
    let Some(probe) = PROBE.get() else { return UNKNOWN_ERROR };
    if !release(probe, mem::replace(&mut probe.subscription.state.lock(), State::Programs)) {
        return MULTIPLE_SUBSCRIBERS;
    }
    guard(|| Probe::get().map(warn_of_program));
    call(probe).map_or_else(|error| error.code.unwrap_or(UNKNOWN_ERROR), |()| 0)
}

unsafe extern "C" fn subscribe(handle: *mut Handle, callback: Callback, data: Pointer) -> u32 {
    // SAFETY: the arguments are the program's.
    hand_over(|probe| unsafe { probe.cupti.cuptiSubscribe(handle, callback, data) })
}

unsafe extern "C" fn subscribe_v2(
    handle: *mut Handle,
    callback: Callback,
    data: Pointer,
    options: Pointer,
) -> u32 {
    // SAFETY: the arguments are the program's.
    hand_over(|probe| unsafe { probe.cupti.cuptiSubscribe_v2(handle, callback, data, options) })
}

unsafe extern "C" fn on_event(own: Pointer, domain: u32, id: u32, data: Pointer) {
    let Some(probe) = Probe::get() else { return };
    if IS_IN_CLIENT.get() && domain == callback::DRIVER {
        return;
    }
    if !IS_IN_CLIENT.get() {
        // SAFETY: the data is that of this event.
        guard(|| unsafe { probe.calls.on_event(probe, (domain, id), data) });
    }
    if let Some(client) = probe.subscription.client_of((domain, id)) {
        let was_in_client = IS_IN_CLIENT.replace(true);
        // SAFETY: the client has asked for this event.
        unsafe { (client.callback)(own, domain, id, data) };
        IS_IN_CLIENT.set(was_in_client);
    }
}
