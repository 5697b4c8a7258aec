//! A simulation as the clients of `batchling-std` see it.

use super::{Simulation, registry};
use batchling::{Platform, Transport};
use batchling_std::simulator::{Driver, Simulator};
use std::{pin::Pin, sync::Arc};

pub(super) struct Host<'a>(pub &'a Simulation);

impl Simulator for Host<'_> {
    fn platform(&self) -> Arc<impl Platform + 'static> {
        Arc::new(self.0.platform())
    }

    fn transport(&self) -> impl Transport + Clone + 'static {
        self.0.transport()
    }

    fn spawn(&self, task: impl Future<Output = ()> + 'static) {
        self.0.spawn(task);
    }

    fn driver(&self) -> Driver {
        // A client's platform holds the world, so no other simulation gets this address while the client lives.
        Driver { id: Arc::as_ptr(&self.0.world).addr(), block_on }
    }
}

fn block_on(id: usize, future: Pin<&mut dyn Future<Output = ()>>) {
    if let Some(simulation) = registry::find(id).filter(|simulation| !simulation.executor.is_polling()) {
        simulation.block_on(future);
    }
}
