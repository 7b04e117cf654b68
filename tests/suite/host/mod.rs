//! The module does no harm to the server that loads it.

mod differential;
mod io_threads;
mod loading;
mod memory;
mod panics;
