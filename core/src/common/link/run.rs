//! Runs a protocol and a fixed number of links in one task.

use core::future::{pending, poll_fn};
use core::pin::pin;

use embassy_futures::select::select_array;

use super::driver::Scheduler;
use super::socket::serve;
use super::{Buffers, Protocol, Transport};
use crate::Platform;
use crate::common::platform::BasicPlatform;

/// Runs `protocol` until it finishes, on one link.
pub(crate) fn run_one<'a>(
    protocol: &'a mut impl Protocol,
    platform: &'a (impl BasicPlatform + ?Sized),
    mut transport: impl Transport,
    buffers: &mut Buffers,
) -> impl Future<Output = ()> {
    let scheduler = Scheduler::new(protocol, platform, 1);
    async move {
        let mut link = pin!(serve(&scheduler.driver, &mut transport, 0, buffers));
        poll_fn(|cx| scheduler.poll(cx, |cx| _ = link.as_mut().poll(cx))).await;
    }
}

/// Runs `protocol` until it finishes, with a link on each transport for which there are buffers.
pub(crate) async fn run_fixed<const N: usize>(
    protocol: &mut impl Protocol,
    platform: &dyn Platform,
    transports: &mut [impl Transport; N],
    buffers: &mut [Buffers],
) {
    let scheduler = &Scheduler::new(protocol, platform, N.min(buffers.len()));
    let mut sockets = buffers.iter_mut().enumerate();
    let mut links = pin!(select_array(transports.each_mut().map(|transport| {
        let socket = sockets.next();
        async move {
            let Some((link, buffers)) = socket else { return pending().await };
            serve(&scheduler.driver, transport, link, buffers).await
        }
    })));
    poll_fn(|cx| scheduler.poll(cx, |cx| _ = links.as_mut().poll(cx))).await;
}
