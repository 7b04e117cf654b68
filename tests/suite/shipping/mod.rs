//! What users are handed: the manual and its procedures, the examples in other languages, the
//! image, and their stored queues.

mod docker;
mod keeping;
mod kubernetes;
mod languages;
mod manual;
mod moving_over;
mod procedure;
mod recipes;
mod stored;
mod upgrading;
mod workers;
