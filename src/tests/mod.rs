//! The real proxy in one process, between a scripted host and scripted servers, on tokio's paused
//! clock. An hour passes in no time here, and two things can be made to happen in the same instant.

mod apps;
mod callers;
mod checks;
mod floods;
mod hand_over;
mod http_server;
mod long_results;
mod memory;
mod odd_servers;
mod on_demand;
mod order;
mod promotion;
mod remote_server;
mod removal;
mod rounds;
mod shares;
mod sign_in;
mod start_up;
mod store_faults;
mod support;
mod task_logs;
mod team;
mod time_outs;
