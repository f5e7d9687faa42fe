mod config;
mod downstream;
mod os;
mod protocol;
mod proxy;
mod task;
mod upstream;
